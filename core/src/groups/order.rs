//! Resolves the names in `ebb/needs` to members, and finds the names that lead nowhere or in a cycle.

use std::collections::VecDeque;

use super::{Member, short_name};
use crate::api::Name;

/// Members are known by their index in the list that [`Order::new`] was given.
#[derive(Default)]
pub(super) struct Order {
    needs: Vec<Vec<usize>>,
    mistakes: Vec<Option<Name>>,
}

impl Order {
    pub(super) fn new(members: &[(&Name, &Member)]) -> Self {
        let mut order = Self::default();
        for (_, member) in members {
            let mut needs = Vec::new();
            let mut mistake = None;
            for need in &member.needs {
                let before = needs.len();
                needs.extend((0..members.len()).filter(|&it| is_called(members[it].1, need)));
                if needs.len() == before {
                    let group = &member.group;
                    mistake =
                        Some(format!("it needs {need}, which is not in its group {group}").into());
                }
            }
            order.needs.push(needs);
            order.mistakes.push(mistake);
        }
        let cycles = Vec::from_iter((0..members.len()).filter_map(|it| order.cycle_through(it)));
        for cycle in cycles {
            let names = Vec::from_iter(cycle.iter().map(|&index| &**members[index].0));
            let message =
                format!("its annotation ebb/needs makes a cycle: {}", names.join(" needs "));
            order.mistakes[cycle[0]] = Some(message.into());
            // Otherwise none of them would ever start.
            order.needs[cycle[0]].clear();
        }
        order
    }

    pub(super) fn needs_of(&self, member: usize) -> &[usize] {
        self.needs.get(member).map_or(&[], Vec::as_slice)
    }

    pub(super) fn mistake_of(&self, member: usize) -> Option<&Name> {
        self.mistakes.get(member)?.as_ref()
    }

    /// The shortest way from a member back to itself, with that member at both ends.
    fn cycle_through(&self, start: usize) -> Option<Vec<usize>> {
        let mut needed_by = vec![None; self.needs.len()];
        let mut queue = VecDeque::from([start]);
        while needed_by[start].is_none() {
            let member = queue.pop_front()?;
            for &need in &self.needs[member] {
                if needed_by[need].is_none() {
                    needed_by[need] = Some(member);
                    queue.push_back(need);
                }
            }
        }
        let mut cycle = vec![start];
        while cycle.len() == 1 || cycle[0] != start {
            cycle.insert(0, needed_by[cycle[0]]?);
        }
        Some(cycle)
    }
}

fn is_called(member: &Member, name: &str) -> bool {
    member.aliases.iter().any(|alias| **alias == *name || short_name(alias) == name)
}
