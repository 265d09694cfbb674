//! ebb's process: the real core, and what can happen to a process.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName, Request, RequestId, Response};
use ebb_core::recording::Recorder;
use ebb_core::{Answer, Call, CallId, Command, Core, Input, Notice, Time};

use super::network::Exchange;
use super::{Caller, EPOCH, Scope, World, callers};
use crate::fact::{Fact, Writer};
use crate::scenario::Crash;

/// With no fault, a process has listed the cluster this soon.
pub(super) const STARTING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Process {
    /// Boxed, since each turn to another replica moves the whole process.
    pub(super) core: Option<Box<Core>>,
    /// Changes with each start and stop, so that what was meant for one process reaches no other.
    pub(super) life: u32,
    /// By how many thousandths its clock runs slow.
    drift: u32,
    pub(super) stopping: bool,
    /// It, or an earlier process of its replica, has said that it is ready.
    pub(super) has_been_ready: bool,
    armed: Option<Time>,
    paused_until: Time,
    /// Until then it has no room for the connections of lease clients.
    pub(super) overloaded_until: Time,
    /// What has arrived during a pause.
    inbox: Vec<(Input, Option<Rc<Request>>)>,
    open: BTreeSet<RequestId>,
    pub(super) callers: BTreeMap<CallId, Caller>,
    clock_error: i64,
    pub(super) crash: Option<Crash>,
    down_after_exit: Duration,
    /// If present, it gets a recording of each process.
    pub(crate) recordings: Option<Vec<String>>,
    /// With the index of its recording.
    recorder: Option<(Recorder, usize)>,
}

pub(super) enum Event {
    Start,
    Timer,
    Resume,
    HangUp(CallId),
}

impl World<'_> {
    pub(super) fn on_process(&mut self, event: Event) {
        match event {
            Event::Start if self.process.core.is_none() => self.start_ebb(),
            Event::Timer if self.process.armed.is_some_and(|armed| armed <= self.scene.now) => {
                self.process.armed = None;
                self.tell(Input::Timeout, None);
            }
            Event::Resume if self.process.paused_until <= self.scene.now => {
                let (life, inbox) = (self.process.life, std::mem::take(&mut self.process.inbox));
                for (input, request) in inbox {
                    if self.process.life == life {
                        self.tell(input, request);
                    }
                }
            }
            Event::HangUp(id) => {
                if let Some(caller) = self.process.callers.remove(&id) {
                    self.tell(Input::HangUp(id), None);
                    self.after(Duration::ZERO, callers::Event::GaveUp(caller));
                }
            }
            Event::Start | Event::Timer | Event::Resume => {}
        }
    }

    pub(crate) fn start_ebb(&mut self) {
        let (now, mut config) = (self.scene.now, self.scene.config.clone());
        config.seed = self.random.u64(..);
        config.replica = self.scene.replicated.then(|| self.replicas.config());
        let drifts = self.scene.replicated && self.scenario.world.jitter;
        (self.process.drift, self.process.stopping) =
            (if drifts { self.random.u32(0..=10) } else { 0 }, false);
        let own_time = self.own_time();
        if let Some(recordings) = &mut self.process.recordings {
            let (recorder, header) = Recorder::new(own_time, &config, [7; 32], u64::MAX);
            self.process.recorder = Some((recorder, recordings.len()));
            recordings.push(header);
        }
        self.process.life = self.replicas.next_life();
        self.process.core = Some(Core::new(own_time, config).into());
        self.scene.troubles.add(Scope::Process(self.process.life), now + STARTING);
        // A partition or a freeze is the node's, and goes on for the next process there.
        self.note_partition();
        if now < self.process.paused_until {
            self.trouble_process_for(self.process.paused_until - now);
        }
        self.observe(Fact::Started(self.process.life));
        self.jump_clock(0);
    }

    /// Requests that have left still arrive.
    pub(crate) fn stop_ebb(&mut self, crashed: bool) {
        let process = &mut self.process;
        (process.core, process.armed, process.paused_until) = (None, None, Time::ZERO);
        let life = std::mem::replace(&mut process.life, self.replicas.next_life());
        process.inbox.clear();
        process.open.clear();
        for caller in std::mem::take(&mut process.callers).into_values() {
            self.after(Duration::ZERO, callers::Event::Answered(caller, None));
        }
        self.disconnect(life);
        self.observe(Fact::Stopped { process: life, crashed });
    }

    pub(super) fn arm_crash(&mut self, crash: &Crash) {
        self.process.crash = Some(crash.clone());
        self.crash_if_due();
    }

    pub(super) fn terminate(&mut self, down: Duration) {
        (self.process.down_after_exit, self.process.stopping) = (down, true);
        self.trouble_its_leases_for(self.scene.config.drain_timeout);
        self.tell(Input::Shutdown, None);
    }

    pub(super) fn pause(&mut self, span: Duration) {
        let span = span.min(self.storm_left());
        self.trouble_process_for(span);
        self.process.paused_until = self.process.paused_until.max(self.scene.now + span);
        self.remind(self.scene.now + span, Event::Resume);
    }

    pub(super) fn overload(&mut self, span: Duration) {
        let until = self.scene.now + span.min(self.storm_left());
        self.process.overloaded_until = self.process.overloaded_until.max(until);
    }

    pub(super) fn jump_clock(&mut self, seconds: i32) {
        self.process.clock_error += i64::from(seconds);
        self.tell(
            Input::WallClock(
                (EPOCH + self.process.clock_error).saturating_add_unsigned(self.scene.api.clock),
            ),
            None,
        );
    }

    /// Names the function as its router would: by the UID that it has now.
    pub(crate) fn ask_address(
        &mut self,
        function: &ObjectName,
        caller: Caller,
        patience: Option<Duration>,
    ) {
        let uid = self
            .scene
            .api
            .get(Kind::Function, function)
            .map(|function| function.metadata.uid.clone());
        let id = self.call(Call::Address { function: function.clone(), uid, trace: None }, caller);
        if let Some(patience) = patience {
            self.hang_up_after(id, patience);
        }
    }

    pub(super) fn hang_up_after(&mut self, id: CallId, patience: Duration) {
        if self.process.callers.contains_key(&id) {
            self.remind(self.scene.now + patience, Event::HangUp(id));
        }
    }

    pub(crate) fn call(&mut self, call: Call, caller: Caller) -> CallId {
        let id = self.next_call();
        self.call_as(id, call, caller);
        id
    }

    pub(super) fn next_call(&mut self) -> CallId {
        self.replicas.calls += 1;
        CallId(self.replicas.calls)
    }

    pub(super) fn call_as(&mut self, id: CallId, call: Call, caller: Caller) {
        if self.process.core.is_some() {
            self.process.callers.insert(id, caller);
            self.tell(Input::Call { id, call }, None);
        } else {
            self.after(Duration::ZERO, callers::Event::Answered(caller, None));
        }
    }

    pub(super) fn tell(&mut self, input: Input, request: Option<Rc<Request>>) {
        let (now, life) = (self.scene.now, self.process.life);
        if self.process.core.is_none() {
            return;
        } else if now < self.process.paused_until || !self.process.inbox.is_empty() {
            return self.process.inbox.push((input, request));
        }
        if let Input::Response { request: id, response } = &input {
            let open = if matches!(response, Response::Done(_)) {
                self.process.open.remove(id)
            } else {
                self.process.open.contains(id)
            };
            if !open {
                return;
            }
        }
        self.note_overload(&input);
        self.observe(Fact::Told(life, &input, request.as_deref()));
        let (own_time, relays) = (self.own_time(), matches!(input, Input::Relayed { .. }));
        self.record(|recorder| recorder.input(own_time, &input));
        self.process.core.as_mut().expect("it is running").handle(own_time, input);
        while let Some(command) = self.process.core.as_deref_mut().and_then(Core::poll_command) {
            self.record(|recorder| recorder.command(&command));
            self.observe(Fact::Commanded(life, &command));
            self.perform(command, relays);
        }
        if self.process.life == life {
            self.count_down(|crash| &mut crash.after_inputs);
        }
        let deadline =
            self.process.core.as_deref().and_then(Core::poll_timeout).map(|at| self.true_time(at));
        if let Some(deadline) =
            deadline.filter(|&deadline| self.process.armed.is_none_or(|armed| deadline < armed))
        {
            self.process.armed = Some(deadline);
            self.remind(deadline, Event::Timer);
        }
    }

    fn own_time(&self) -> Time {
        Time::ZERO + (self.scene.now - Time::ZERO) * (1000 - self.process.drift) / 1000
    }

    fn true_time(&self, own: Time) -> Time {
        let rounding = Duration::from_nanos(self.process.drift.into()) * 2;
        Time::ZERO + (own - Time::ZERO) * 1000 / (1000 - self.process.drift) + rounding
    }

    fn remind(&mut self, at: Time, event: Event) {
        self.agenda.add(at, super::Event::Process(self.replicas.current, event));
    }

    /// With `relays`, an answer is only passed on from the leader.
    fn perform(&mut self, command: Command, relays: bool) {
        match command {
            Command::Request { id, request } => {
                let writes = request.is_write();
                self.process.open.insert(id);
                self.send(Exchange { life: self.process.life, id, request: request.into() });
                if writes {
                    self.count_down(|crash| &mut crash.after_writes);
                }
            }
            Command::Answer { call, answer } => self.deliver_answer(call, answer, relays),
            Command::Relay { id, to, call } => self.relay(id, &to, call),
            Command::Report(Notice::Ready) => self.process.has_been_ready = true,
            Command::EndRelay(id) => self.end_relay(id),
            Command::Dial { id, address, .. } => self.dial_for_ebb(id, address),
            Command::Exit { .. } => self.go_down(false, self.process.down_after_exit),
            other => self.perform_for_leases(Writer::Ebb(self.process.life), other),
        }
    }

    /// The commands that the rival gives too.
    pub(super) fn perform_for_leases(&mut self, by: Writer, command: Command) {
        match command {
            Command::Etcd { id, request } => self.send_to_etcd(by, id, request),
            Command::EndWatch(id) => self.end_watch(by, id),
            Command::Kill { id, job, timeout, .. } => self.kill_job(by, id, &job, timeout),
            _ => {}
        }
    }

    /// Tells a process, if it still runs.
    pub(super) fn tell_writer(&mut self, to: Writer, input: Input) {
        match to {
            _ if !self.runs(to) => {}
            Writer::Ebb(life) => {
                self.focus_life(life);
                self.tell(input, None);
            }
            Writer::Rival(_) => self.tell_rival(input),
        }
    }

    pub(super) fn runs(&self, process: Writer) -> bool {
        match process {
            Writer::Ebb(life) => self.replica_of(life).is_some(),
            Writer::Rival(life) => life == self.rival.life,
        }
    }

    fn deliver_answer(&mut self, call: CallId, answer: Answer, relays: bool) {
        match (self.process.callers.remove(&call), &answer) {
            (None | Some(Caller::Direct), _) | (Some(Caller::Taps { .. }), Answer::Done) => {}
            (Some(Caller::Client(ticket)), _) => self.on_lease_answer(
                ticket,
                Some((Writer::Ebb(self.process.life), &answer)),
                relays,
            ),
            (Some(Caller::Peer(relayed)), _) => self.answer_peer(&relayed, Some(answer)),
            (Some(caller), _) => {
                self.after(Duration::ZERO, callers::Event::Answered(caller, Some(answer)))
            }
        }
    }

    fn count_down(&mut self, counter: fn(&mut Crash) -> &mut u32) {
        if let Some(count) = self.process.crash.as_mut().map(counter) {
            *count = count.saturating_sub(1);
            self.crash_if_due();
        }
    }

    fn crash_if_due(&mut self) {
        let due =
            self.process.crash.take_if(|crash| crash.after_writes == 0 && crash.after_inputs == 0);
        if let Some(crash) = due.filter(|_| self.process.core.is_some()) {
            self.go_down(true, crash.down.0);
        }
    }

    fn go_down(&mut self, crashed: bool, down: Duration) {
        let down = down.min(self.storm_left());
        self.trouble_process_for(if self.scene.replicated { Duration::ZERO } else { down });
        self.stop_ebb(crashed);
        self.remind(self.scene.now + down, Event::Start);
    }

    fn record(&mut self, line: impl FnOnce(&mut Recorder) -> Option<String>) {
        if let Some((recordings, (recorder, index))) =
            self.process.recordings.as_mut().zip(self.process.recorder.as_mut())
        {
            recordings[*index].extend(line(recorder));
        }
    }
}
