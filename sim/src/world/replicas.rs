//! Several processes of ebb's, and the way between them.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Name, Outcome, RequestId, Response};
use ebb_core::{Answer, Call, CallId, Input, ReplicaConfig, Time};

use super::process::Process;
use super::{Caller, Scope, World, network};
use crate::fact::{Fact, Writer, election, leader};
use crate::scenario::Partition;

const ONE_WAY_MILLIS: u64 = 1;

pub(super) struct Replicas {
    /// The place of the one that the world is dealing with is empty.
    others: Vec<Process>,
    pub(super) current: usize,
    /// Until when each is cut off from the others, and from the API server.
    cut: Vec<(Time, Time)>,
    /// The process and the call that each relay has become.
    relays: BTreeMap<(u32, RequestId), (u32, CallId)>,
    lives: u32,
    pub(super) calls: u64,
}

pub(crate) struct Relayed {
    from: (u32, RequestId),
    /// The replica that took it.
    by: (usize, u32),
    /// If it is about a lease, also its number among such calls.
    lease: Option<(u64, Name)>,
}

pub(super) enum Event {
    Arrive { from: (u32, RequestId), to: usize, call: Call },
    Answer((u32, RequestId), Option<Answer>),
    HangUp((u32, RequestId)),
}

impl Replicas {
    pub(super) fn new(count: u8) -> Self {
        let others = (0..count).map(|_| Process::default()).collect();
        Self {
            others,
            current: 0,
            cut: vec![Default::default(); count.into()],
            relays: BTreeMap::new(),
            lives: 0,
            calls: 0,
        }
    }

    pub(super) fn next_life(&mut self) -> u32 {
        self.lives += 1;
        self.lives
    }

    /// For the process that is about to start. Its address is its replica's number and its own.
    pub(super) fn config(&self) -> ReplicaConfig {
        ReplicaConfig::new(election(), format!("{}/{}", self.current, self.lives + 1))
    }
}

impl World<'_> {
    pub(super) fn focus(&mut self, replica: usize) {
        if replica != self.replicas.current {
            let recordings = self.process.recordings.take();
            std::mem::swap(&mut self.process, &mut self.replicas.others[self.replicas.current]);
            std::mem::swap(&mut self.process, &mut self.replicas.others[replica]);
            (self.replicas.current, self.process.recordings) = (replica, recordings);
        }
    }

    /// Returns false if that process no longer runs.
    pub(super) fn focus_life(&mut self, life: u32) -> bool {
        self.replica_of(life).map(|replica| self.focus(replica)).is_some()
    }

    pub(crate) fn focus_leader(&mut self) {
        if let Some(life) = leader(&self.scene) {
            self.focus_life(life);
        }
    }

    pub(super) fn focus_follower(&mut self) {
        let leader = leader(&self.scene);
        self.focus_among(|process| Some(process.life) != leader);
    }

    /// As a Service would.
    pub(crate) fn focus_any(&mut self) {
        self.focus_among(|process| !process.stopping);
    }

    pub(crate) fn on_each_replica(&mut self, mut act: impl FnMut(&mut Self)) {
        for replica in 0..self.replicas.others.len() {
            self.focus(replica);
            act(self);
        }
    }

    pub(super) fn replica_of(&self, life: u32) -> Option<usize> {
        (0..self.replicas.others.len()).find(|&replica| self.replica(replica).life == life)
    }

    pub(super) fn partition(&mut self, partition: &Partition) {
        let span = partition.r#for.0.min(self.storm_left());
        let (until, (peers, api)) =
            (self.scene.now + span, &mut self.replicas.cut[self.replicas.current]);
        if !partition.from_api_only {
            *peers = until.max(*peers);
        }
        if partition.from_api_too || partition.from_api_only {
            *api = until.max(*api);
            for watch in self.disconnect(self.process.life) {
                let end = Response::Done(Outcome::Unknown("connection reset".into()));
                self.after_about(6, network::Event::Deliver(watch, end));
            }
        }
        self.note_partition();
    }

    pub(super) fn note_partition(&mut self) {
        let (now, (peers, api)) = (self.scene.now, self.replicas.cut[self.replicas.current]);
        if now < peers {
            self.trouble_process_for(peers - now);
        }
        if now < api {
            self.trouble_for(Scope::Process(self.process.life), api - now);
        }
    }

    pub(super) fn is_cut_from_api(&self) -> bool {
        self.scene.now < self.replicas.cut[self.replicas.current].1
    }

    pub(super) fn relay(&mut self, id: RequestId, address: &str, call: Call) {
        let from = (self.process.life, id);
        match address.split('/').next().and_then(|replica| replica.parse().ok()) {
            Some(to) if self.can_speak(self.replicas.current, to) => {
                self.after_about(ONE_WAY_MILLIS, Event::Arrive { from, to, call })
            }
            _ => self.after(Duration::from_secs(1), Event::Answer(from, None)),
        }
    }

    pub(super) fn end_relay(&mut self, id: RequestId) {
        self.after_about(ONE_WAY_MILLIS * 4, Event::HangUp((self.process.life, id)));
    }

    /// With no answer, the process has died.
    pub(super) fn answer_peer(&mut self, relayed: &Relayed, answer: Option<Answer>) {
        let Relayed { from, by: (replica, life), lease } = relayed;
        self.replicas.relays.remove(from);
        if let Some((call, lease)) = lease {
            let answer = answer.as_ref().map(|answer| (Writer::Ebb(*life), answer));
            self.observe(Fact::LeaseAnswered { call: *call, lease, answer });
        }
        let heard = self.replica_of(from.0).is_some_and(|to| self.can_speak(*replica, to));
        self.after_about(
            if heard { ONE_WAY_MILLIS } else { 1000 },
            Event::Answer(*from, answer.filter(|_| heard)),
        );
    }

    pub(super) fn on_replica(&mut self, event: Event) {
        match event {
            Event::Arrive { from, to, call } => {
                self.focus(to);
                let lease = match &call {
                    Call::Relayed(call) => match &**call {
                        Call::Lease { id, operation, .. } => {
                            Some((self.ask_of_lease(id, *operation), id.clone()))
                        }
                        _ => None,
                    },
                    _ => None,
                };
                let (id, life) = (self.next_call(), self.process.life);
                self.replicas.relays.insert(from, (life, id));
                if matches!(call, Call::Traffic(_)) {
                    self.observe(Fact::ReportArrives { from: from.0, to: life, call: id });
                }
                self.call_as(id, call, Caller::Peer(Relayed { from, by: (to, life), lease }));
            }
            Event::Answer((life, request), answer) => {
                self.tell_writer(Writer::Ebb(life), Input::Relayed { request, answer })
            }
            Event::HangUp(from) => {
                if let Some((life, id)) = self.replicas.relays.remove(&from)
                    && self.focus_life(life)
                    && self.process.callers.remove(&id).is_some()
                {
                    self.tell(Input::HangUp(id), None);
                }
            }
        }
    }

    fn can_speak(&self, from: usize, to: usize) -> bool {
        [from, to].iter().all(|&replica| {
            self.replicas.cut.get(replica).is_some_and(|cut| cut.0 <= self.scene.now)
        })
    }

    fn replica(&self, replica: usize) -> &Process {
        if replica == self.replicas.current {
            &self.process
        } else {
            &self.replicas.others[replica]
        }
    }

    fn focus_among(&mut self, fits: impl Fn(&Process) -> bool) {
        if self.replicas.others.len() > 1 {
            let all = 0..self.replicas.others.len();
            let running: Vec<_> = all
                .filter(|&it| self.replica(it).core.is_some() && fits(self.replica(it)))
                .collect();
            if let Some(replica) = self.random.choice(running) {
                self.focus(replica);
            }
        }
    }
}
