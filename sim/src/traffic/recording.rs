//! Finds the uses in a recording of `ebb serve --record`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ebb_core::api::{Name, ObjectName};
use ebb_core::recording::{FORMAT, Line};
use ebb_core::{Answer, Call, CallId, Command, Input, Reason, Time};

use super::collector::{Collector, unreadable};

/// ebb itself has room for a fraction of this.
const ENTRIES_MAX: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Reader {
    now: Time,
    /// The Unix milliseconds at [`Time::ZERO`], so that the recordings of several replicas line up.
    origin: Option<i64>,
    /// The Service behind each of ebb's ports, and the function at each address.
    ports: BTreeMap<u16, ObjectName>,
    addresses: BTreeMap<Name, ObjectName>,
    open: BTreeMap<CallId, Use>,
}

struct Use {
    workload: ObjectName,
    arrived: Time,
    /// When it got a pod. Its wait until then belongs to the idle time that was in force, and does not count.
    served: Option<Time>,
}

impl Reader {
    pub(super) fn read(&mut self, line: &str, collector: &mut Collector<'_>) -> Result<()> {
        let Ok(line) = serde_json::from_str(line) else { bail!(unreadable("the line is damaged")) };
        let entries = self.open.len().max(self.addresses.len());
        ensure!(entries < ENTRIES_MAX, "over {ENTRIES_MAX} calls are open at once");
        match line {
            Line::Header { format, .. } => {
                ensure!(
                    format == FORMAT,
                    "this ebb-sim reads recordings of format {FORMAT}, not {format}"
                );
                std::mem::take(self).finish(collector)
            }
            Line::Input(now, input) => {
                self.now = now;
                self.on_input(input, collector)?;
                let millis = self.unix_millis(now);
                self.origin.map_or(Ok(()), |_| collector.cover(millis..=millis))
            }
            Line::Command(Command::Listen { port, service, .. }) => {
                self.ports.insert(
                    port,
                    ObjectName::new(service.namespace, service.name.trim_start_matches("service/")),
                );
                Ok(())
            }
            Line::Command(Command::Answer { call, answer }) => {
                self.on_answer(call, answer, collector)
            }
            _ => Ok(()),
        }
    }

    /// What is still open lasts until the end of the recording.
    pub(super) fn finish(mut self, collector: &mut Collector<'_>) -> Result<()> {
        Vec::from_iter(self.open.keys().copied())
            .into_iter()
            .try_for_each(|id| self.close(id, collector))
    }

    fn on_input(&mut self, input: Input, collector: &mut Collector<'_>) -> Result<()> {
        let (id, call) = match input {
            Input::WallClock(seconds) if self.origin.is_none() => {
                self.origin = Some(seconds.clamp(0, 1 << 36) * 1000 - self.unix_millis(self.now));
                return Ok(());
            }
            Input::HangUp(id) => return self.close(id, collector),
            Input::Call { id, call } => (id, call),
            _ => return Ok(()),
        };
        let workload = match call {
            Call::Forward { function, .. }
            | Call::ForwardFrom { function, .. }
            | Call::Address { function, .. } => Some(function),
            Call::Connect { port, .. } => self.ports.get(&port).cloned(),
            Call::Tap(addresses) => {
                for function in addresses.iter().filter_map(|it| self.addresses.get(it)) {
                    let workload = collector.workload(&function.to_string())?;
                    collector.add(workload, self.unix_millis(self.now), None)?;
                }
                None
            }
            _ => None,
        };
        self.open.extend(
            workload.map(|workload| (id, Use { workload, arrived: self.now, served: None })),
        );
        Ok(())
    }

    fn on_answer(
        &mut self,
        id: CallId,
        answer: Answer,
        collector: &mut Collector<'_>,
    ) -> Result<()> {
        let Some(open) = self.open.get_mut(&id) else { return Ok(()) };
        match answer {
            Answer::Target(destination) if !destination.is_ignored => open.served = Some(self.now),
            Answer::Done => {}
            Answer::Target(_) | Answer::Ignored { .. } => {
                self.open.remove(&id);
                collector.ignored += 1;
            }
            Answer::Failed(cause)
                if matches!(
                    cause.reason,
                    Reason::NotFound | Reason::Unauthorized | Reason::BadCall
                ) =>
            {
                self.open.remove(&id);
                collector.ignored += 1;
            }
            Answer::Address(address) => {
                self.addresses.insert(address, open.workload.clone());
                self.close(id, collector)?;
            }
            _ => self.close(id, collector)?,
        }
        Ok(())
    }

    fn close(&mut self, id: CallId, collector: &mut Collector<'_>) -> Result<()> {
        let Some(Use { workload, arrived, served }) = self.open.remove(&id) else { return Ok(()) };
        let workload = collector.workload(&workload.to_string())?;
        let lasting = served.map_or(Duration::ZERO, |served| self.now - served);
        collector.add(workload, self.unix_millis(arrived), Some(lasting))
    }

    fn unix_millis(&self, time: Time) -> i64 {
        self.origin.unwrap_or(0) + (time - Time::ZERO).as_millis() as i64
    }
}
