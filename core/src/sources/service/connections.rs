//! The connections and HTTP requests that arrive on ebb's ports. Most count as use of their Service's
//! workload. The waiting and the choice of a pod are left to [`routing`](crate::routing).

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::deadlines::Deadlines;
use super::ports::{Port, Ports};
use super::table::Table;
use super::way::Way;
use super::workload::Demand;
use crate::api::Name;
use crate::base::Key;
use crate::context::Context;
use crate::routing::{Finished, Requests, Terms};
use crate::sources::arrival::Arrival;
use crate::sources::pauses::Pauses;
use crate::{Answer, CallId, Cause, Client, Command, Reason, ServicesConfig, Time};

pub(super) struct Connections {
    /// By ebb's port. A connection leaves this table when it first falls silent.
    requests: Requests<u16>,
    /// The workload of each connection that is not silent.
    open: BTreeMap<CallId, (Key, Arrival)>,
    /// The same for those that are.
    silent: BTreeMap<CallId, (Key, Arrival)>,
    silent_by_workload: BTreeSet<(Key, CallId)>,
    capacity: usize,
}

impl Connections {
    pub(super) fn new(config: &ServicesConfig) -> Self {
        Self {
            requests: Requests::default(),
            open: BTreeMap::new(),
            silent: BTreeMap::new(),
            silent_by_workload: BTreeSet::new(),
            capacity: config.connections_max,
        }
    }

    pub(super) fn contains(&self, id: CallId) -> bool {
        self.open.contains_key(&id) || self.silent.contains_key(&id)
    }

    pub(super) fn is_any_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The workloads that are in use.
    pub(super) fn workloads(&self) -> BTreeSet<Key> {
        self.open.values().filter(|(_, arrival)| arrival.is_use()).map(|&(key, _)| key).collect()
    }

    /// The workloads that have any connection, whether or not that is use.
    pub(super) fn all_workloads(&self) -> BTreeSet<Key> {
        self.open.values().map(|&(key, _)| key).collect()
    }

    pub(super) fn leads_to(&self, workload: Key) -> bool {
        self.open.values().any(|&(key, _)| key == workload)
    }

    /// Handles a new connection.
    pub(super) fn add(
        &mut self,
        cx: &mut Context,
        (table, ports, pauses): (&mut Table, &mut Ports, &mut Pauses),
        id: CallId,
        number: u16,
        client: Client,
        trace: Option<Name>,
    ) -> Result<(), Cause> {
        if self.contains(id) {
            return Err(Cause::new(Reason::BadCall, "the call's id is in use"));
        }
        let port = ports.get_mut(number).ok_or_else(leads_nowhere)?;
        let way = Way::of(table, port).ok_or_else(leads_nowhere)?;
        self.requests.check_room(id, &port.backend, self.capacity)?;
        if let Some(cause) = way.workload.switched_off() {
            return Err(cause);
        }
        let has_pods = way.workload.replicas() > 0;
        let arrival = Arrival::new(cx, &client, &way.workload.name, has_pods);
        let route = way.route(cx, port, arrival.is_internal());
        let timeout = arrival.patience(way.service.settings.start_timeout);
        let demand =
            Demand::Connection { service: way.service_name.clone(), port: way.port.number };
        let key = way.workload_key;
        let is_governed = cx.count_request(&way.workload.name, 1);
        let room = cx.concurrency.room_for_probes(&way.workload.name);
        let is_sent = self.requests.add(
            &mut cx.env,
            id,
            (number, &mut port.backend),
            (route.as_ref(), room),
            timeout,
            Terms { other_port: None, is_ignored: arrival.is_ignored(), is_scaled: is_governed },
        );
        self.open.insert(id, (key, arrival));
        let workload = &mut table.workloads[key];
        let mut has_news = !is_sent && !arrival.is_ignored();
        if has_news {
            workload.ports_with_waiting.insert(number);
        }
        if arrival.is_use() {
            workload.open += 1;
            pauses.note_client(cx, &workload.name, &client);
            if cx.role.writes() {
                workload.on_client(cx.env.now, client);
                cx.env.note_use(&workload.name);
                has_news |= workload.on_demand(&mut cx.env, demand, trace);
            }
            if !is_sent && !workload.has_ready_pod() {
                pauses.note_wait(cx, table, key);
            }
        }
        if has_news || is_governed {
            table.mark_workload(key);
        }
        Ok(())
    }

    /// Follows a change to the groups or to their pods, and returns the workloads that are now in use by
    /// a connection that has not counted until now.
    pub(super) fn reconsider_origins(&mut self, cx: &Context, table: &mut Table) -> Vec<Key> {
        let mut used = Vec::new();
        for (key, arrival) in self.open.values_mut() {
            if arrival.reconsider(&cx.groups, &table.workloads[*key].name) {
                let workload = table.change_workload(*key);
                workload.open =
                    if arrival.is_use() { workload.open + 1 } else { workload.open - 1 };
                used.extend(arrival.is_use().then_some(*key));
            }
        }
        used
    }

    /// The pod has refused the connection, so it waits again.
    pub(super) fn on_refused(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        id: CallId,
    ) -> Result<(), Cause> {
        let (Some(((key, arrival), number, port)), true) =
            (self.find(ports, id), self.requests.is_in_flight(id))
        else {
            return Err(Cause::new(Reason::BadCall, "no request of that id has a target"));
        };
        let way = Way::of(table, port);
        let timeout = way.as_ref().map_or(Duration::ZERO, |way| way.service.settings.start_timeout);
        self.requests.on_refused(&mut cx.env, id, &mut port.backend, arrival.patience(timeout));
        match way.filter(|way| way.is_dead(cx.env.now, port)).map(|way| way.not_listening()) {
            Some(cause) => port
                .backend
                .waiting_calls()
                .into_iter()
                .for_each(|id| self.fail(cx, table, ports, id, &cause)),
            None => _ = table.change_workload(key).ports_with_waiting.insert(number),
        }
        Ok(())
    }

    pub(super) fn on_connected(&self, table: &mut Table, ports: &mut Ports, id: CallId) {
        if let Some(((key, _), _, port)) = self.find(ports, id) {
            self.requests.on_connected(id, &mut port.backend);
            table.mark_workload(key);
        }
    }

    /// Ends a connection. If it counted as use until now, this returns its workload.
    pub(super) fn finish(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        id: CallId,
    ) -> Option<Key> {
        if let Some((key, _)) = self.silent.remove(&id) {
            self.silent_by_workload.remove(&(key, id));
        }
        let finished = self
            .find(ports, id)
            .and_then(|(.., port)| self.requests.finish(&mut cx.env, id, &mut port.backend));
        let (key, arrival) = self.open.remove(&id)?;
        if cx.count_request(&table.workloads[key].name, -1) {
            table.mark_workload(key);
        }
        if !arrival.is_use() {
            // A workload that has been deleted is remembered until its last connection ends.
            if table.workloads[key].object.is_none() {
                table.mark_workload(key);
            }
            return None;
        }
        let workload = &mut table.workloads[key];
        workload.open -= 1;
        let was_waiting = finished == Some(Finished::Waiting);
        // Most connections end without a reconcile, because the workload's timer is set for the earliest
        // sleep that can follow, and that timer will find the later use.
        let is_routine = !was_waiting && workload.scaler.is_use_routine(workload.replicas());
        if !was_waiting && workload.replicas() > 0 {
            workload.scaler.on_use(cx.env.now);
        }
        if !is_routine {
            table.mark_workload(key);
        }
        Some(key)
    }

    /// The connection stays open, but no longer counts as use. If it did, this returns its workload.
    pub(super) fn on_silence(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        id: CallId,
    ) -> Option<Key> {
        let is_waiting = self.requests.workload_of(id).is_some() && !self.requests.is_in_flight(id);
        if is_waiting {
            return None;
        }
        let (key, arrival) = *self.open.get(&id)?;
        let used = self.finish(cx, table, ports, id);
        self.silent.insert(id, (key, arrival));
        self.silent_by_workload.insert((key, id));
        used
    }

    /// A silent connection is tied to its pod, so it cannot wait for another.
    pub(super) fn resume(
        &mut self,
        cx: &Context,
        table: &mut Table,
        id: CallId,
    ) -> Result<(), Cause> {
        let (key, mut arrival) = self.silent.remove(&id).ok_or_else(asleep)?;
        self.silent_by_workload.remove(&(key, id));
        let workload = table.workloads.get_mut(key).ok_or_else(asleep)?;
        arrival.reconsider(&cx.groups, &workload.name);
        workload.pod_filter(cx, arrival.is_internal()).ok_or_else(asleep)?;
        self.open.insert(id, (key, arrival));
        if arrival.is_use() {
            workload.open += 1;
            workload.scaler.on_use(cx.env.now);
            if !workload.scaler.is_use_routine(workload.replicas())
                || cx.concurrency.governs(&workload.name)
            {
                table.mark_workload(key);
            }
        }
        Ok(())
    }

    pub(super) fn time_out(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        id: CallId,
    ) {
        let Some(((key, arrival), _, port)) = self.find(ports, id) else { return };
        let start = Way::of(table, port).map(|way| way.start(cx));
        if let Some(answer) = start.and_then(|it| arrival.answer_in_place_of_pod(&cx.groups, &it)) {
            self.finish(cx, table, ports, id);
            return cx.env.answer(id, answer);
        }
        let workload = &table.workloads[key];
        let cause = match Way::of(table, port) {
            Some(way) if port.backend.endpoints.is_any_refusing() => way.not_listening(),
            _ => cx
                .concurrency
                .why_queued(&workload.name)
                .or_else(|| workload.pod_fault(Time::NEVER))
                .unwrap_or_else(|| {
                    Cause::new(
                        Reason::StartTimedOut,
                        format!("no pod of {} became ready in time", workload.name.name),
                    )
                }),
        };
        self.fail(cx, table, ports, id, &cause);
    }

    pub(super) fn fail_all_waiting(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        cause: &Cause,
    ) {
        self.requests
            .all_waiting()
            .into_iter()
            .for_each(|id| self.fail(cx, table, ports, id, cause));
    }

    /// Sends on the workload's waiting connections that can go, and fails those that have no hope.
    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        key: Key,
        deadlines: &mut Deadlines,
    ) {
        self.send_waiting(cx, table, ports, key);
        let mut waiting = 0;
        for number in std::mem::take(&mut table.workloads[key].ports_with_waiting) {
            let Some(port) = ports.get_mut(number) else { continue };
            let way = Way::of(table, port);
            if let Some(other) =
                way.as_ref().map(|way| way.workload_key).filter(|&other| other != key)
            {
                self.move_waiting(table, (number, port), other);
                continue;
            }
            let calls = port.backend.waiting_calls();
            match way.map_or(Some(leads_nowhere()), |way| way.hopeless(cx, port)) {
                _ if calls.is_empty() => {}
                Some(cause) => {
                    calls.into_iter().for_each(|id| self.fail(cx, table, ports, id, &cause))
                }
                None => {
                    deadlines.wake_at(port.backend.next_retry(cx.env.now));
                    table.workloads[key].ports_with_waiting.insert(number);
                    waiting += self.uses_among(&calls);
                }
            }
        }
        table.workloads[key].waiting = waiting;
        if table.workloads[key].replicas() == 0 {
            for (_, id) in self
                .silent_by_workload
                .extract_if((key, CallId(0))..=(key, CallId(u64::MAX)), |_| true)
            {
                self.silent.remove(&id);
                cx.env.outbox.push_back(Command::Close(id));
            }
        }
    }

    /// The ports of a workload share the room of its pods, so the oldest connection on any of them goes first.
    fn send_waiting(&mut self, cx: &mut Context, table: &Table, ports: &mut Ports, key: Key) {
        let workload = &table.workloads[key];
        let mut room = cx.concurrency.room(cx.env.now, &workload.name);
        let first_in_line = |&number: &u16| {
            let port = ports.get_mut(number)?;
            let way = Way::of(table, port).filter(|way| way.workload_key == key)?;
            let are_all_internal = self.uses_among(&port.backend.waiting_calls()) == 0;
            Some((port.backend.oldest_waiting()?, (number, way.route(cx, port, are_all_internal)?)))
        };
        let mut queue =
            BTreeMap::from_iter(workload.ports_with_waiting.iter().filter_map(first_in_line));
        while let Some((_, (number, route))) = queue.pop_first() {
            let Some(Port { backend, .. }) = ports.get_mut(number) else { continue };
            if self.requests.send_oldest(&mut cx.env, backend, &route, &mut room) {
                queue.extend(backend.oldest_waiting().map(|next| (next, (number, route))));
            }
        }
    }

    fn uses_among(&self, calls: &[CallId]) -> usize {
        calls.iter().filter_map(|id| self.open.get(id)).filter(|(_, it)| it.is_use()).count()
    }

    /// The Service now selects another workload, as in a blue-green switch. Connections in flight stay where they are.
    fn move_waiting(&mut self, table: &mut Table, (number, port): (u16, &Port), to: Key) {
        for id in port.backend.waiting_calls() {
            let Some((key, arrival)) = self.open.get_mut(&id) else { continue };
            let from = std::mem::replace(key, to);
            if arrival.is_use() {
                table.workloads[from].open -= 1;
                table.workloads[to].open += 1;
            }
        }
        table.change_workload(to).ports_with_waiting.insert(number);
    }

    fn fail(
        &mut self,
        cx: &mut Context,
        table: &mut Table,
        ports: &mut Ports,
        id: CallId,
        cause: &Cause,
    ) {
        let answer = match self.find(ports, id) {
            Some(((_, arrival), _, port)) => {
                let start = Way::of(table, port).map(|way| way.start(cx));
                arrival.failure(&cx.groups, start, cause.clone())
            }
            None => Answer::Failed(cause.clone()),
        };
        self.finish(cx, table, ports, id);
        cx.env.answer(id, answer);
    }

    /// The workload and the port of a connection that is waiting or in flight.
    fn find<'a>(
        &self,
        ports: &'a mut Ports,
        id: CallId,
    ) -> Option<((Key, Arrival), u16, &'a mut Port)> {
        let number = self.requests.workload_of(id)?;
        Some((*self.open.get(&id)?, number, ports.get_mut(number)?))
    }
}

fn leads_nowhere() -> Cause {
    Cause::new(Reason::NotFound, "that port leads to no workload")
}

fn asleep() -> Cause {
    Cause::new(Reason::Unavailable, "the workload has gone to sleep")
}
