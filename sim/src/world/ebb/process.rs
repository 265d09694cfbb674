//! One replica of ebb: the real core, and all that can happen to the process around it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName, Outcome, Request, RequestId, Response};
use ebb_core::recording::Recorder;
use ebb_core::{Answer, Call, CallId, Command, Core, Input, Notice, ReplicaConfig, Time};

use super::{Caller, callers, perform_for_leases, replicas};
use crate::model::Scope;
use crate::model::fact::{Fact, Writer, election, leader};
use crate::scenario::{Crash, Partition};
use crate::world::kubernetes::network::{self, Exchange};
use crate::world::{self, Context, EPOCH, gateway};

/// With no fault, a process has listed the cluster this soon.
pub(in crate::world) const STARTING: Duration = Duration::from_secs(1);
/// A process that resumes distrusts its view for a second, and its last report takes two to time out.
const RESUMPTION: Duration = Duration::from_secs(3);
/// The lease clock stands for two seconds after a client is turned away.
const OVERLOAD_EFFECT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Process {
    pub(in crate::world) replica: usize,
    /// This number changes with each start and stop, so that what was meant for one process reaches no other.
    pub(in crate::world) life: u32,
    core: Option<Core>,
    /// By how many thousandths its clock runs slow.
    drift: u32,
    clock_error: i64,
    is_stopping: bool,
    /// This process, or an earlier one of its replica, has said that it is ready.
    pub(in crate::world) has_been_ready: bool,
    timer: Option<Time>,
    paused_until: Time,
    /// Until this time it has no room for the connections of lease clients.
    pub(in crate::world) overloaded_until: Time,
    /// What has arrived during a pause.
    inbox: Vec<(Input, Option<Rc<Request>>)>,
    open_requests: BTreeSet<RequestId>,
    /// The address of its pod, which outlasts a crash but not a rollout.
    pub(super) address: Option<IpAddr>,
    /// The ports on which it listens for Services, each with whether it speaks HTTP.
    pub(in crate::world) ports: BTreeMap<u16, bool>,
    callers: BTreeMap<CallId, Caller>,
    crash: Option<Crash>,
    down_after_exit: Duration,
    /// The recorder comes with the index of its recording.
    recorder: Option<(Recorder, usize)>,
}

pub(in crate::world) enum Event {
    Start,
    Timer,
    Resume,
    HangUp(CallId),
}

impl Process {
    pub(super) fn new(replica: usize) -> Self {
        Self { replica, ..Self::default() }
    }

    pub(super) fn is_running(&self) -> bool {
        self.core.is_some()
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    pub(in crate::world) fn on_event(&mut self, cx: &mut Context<'_>, event: Event) {
        match event {
            Event::Start if self.core.is_none() => self.start(cx),
            Event::Timer if self.timer.is_some_and(|timer| timer <= cx.model.now) => {
                self.timer = None;
                self.tell(cx, Input::Timeout);
            }
            Event::Resume if self.paused_until <= cx.model.now => {
                let life = self.life;
                for (input, request) in std::mem::take(&mut self.inbox) {
                    if self.life == life {
                        self.take_input(cx, input, request);
                    }
                }
            }
            Event::HangUp(id) => {
                if let Some(caller) = self.callers.remove(&id) {
                    self.tell(cx, Input::HangUp(id));
                    cx.after(Duration::ZERO, callers::Event::GaveUp(caller));
                }
            }
            Event::Start | Event::Timer | Event::Resume => {}
        }
    }

    pub(crate) fn start(&mut self, cx: &mut Context<'_>) {
        let now = cx.model.now;
        let mut config = cx.model.config.clone();
        self.life = cx.next_life();
        self.is_stopping = false;
        config.seed = cx.random.u64(..);
        if cx.model.replicated {
            config.replica =
                Some(ReplicaConfig::new(election(), format!("{}/{}", self.replica, self.life)));
        }
        if let Some(services) = &mut config.services {
            services.addresses =
                vec![*self.address.get_or_insert(Ipv4Addr::from(0x0a01_0000 + self.life).into())];
        }
        self.drift =
            if cx.model.replicated && cx.scenario.world.jitter { cx.random.u32(0..=10) } else { 0 };
        let own_time = self.own_time(now);
        if let Some(recordings) = &mut cx.recordings {
            let (recorder, header) = Recorder::new(own_time, &config, [7; 32], u64::MAX);
            self.recorder = Some((recorder, recordings.len()));
            recordings.push(header);
        }
        self.core = Some(Core::new(own_time, config));
        cx.running.insert(self.life, self.replica);
        cx.model.troubles.add(Scope::Process(self.life), now + STARTING);
        // A partition or a freeze is a fault of the node, and goes on for the next process there.
        self.note_partition(cx);
        if now < self.paused_until {
            self.note_absence(cx, self.paused_until - now);
        }
        cx.observe(Fact::Started(self.life));
        self.jump_clock(cx, 0);
    }

    /// Requests that have already left still arrive.
    pub(crate) fn stop(&mut self, cx: &mut Context<'_>, crashed: bool) {
        let life = std::mem::replace(&mut self.life, cx.next_life());
        cx.running.remove(&life);
        self.core = None;
        self.timer = None;
        self.paused_until = Time::ZERO;
        self.inbox.clear();
        self.open_requests.clear();
        self.ports.clear();
        if !crashed && cx.model.replicated {
            self.address = None;
        }
        for caller in std::mem::take(&mut self.callers).into_values() {
            cx.after(Duration::ZERO, callers::Event::Answered(caller, None));
        }
        network::disconnect(cx, life);
        cx.observe(Fact::Stopped { process: life, crashed });
    }

    pub(in crate::world) fn arm_crash(&mut self, cx: &mut Context<'_>, crash: &Crash) {
        self.crash = Some(crash.clone());
        self.crash_if_due(cx);
    }

    pub(in crate::world) fn disarm_crash(&mut self) {
        self.crash = None;
    }

    /// Sends it SIGTERM. It is started again once it has been `down` for so long.
    pub(in crate::world) fn terminate(&mut self, cx: &mut Context<'_>, down: Duration) {
        self.down_after_exit = down;
        self.is_stopping = true;
        self.note_loss_of_leases(cx, cx.model.config.drain_timeout);
        self.tell(cx, Input::Shutdown);
    }

    pub(in crate::world) fn pause(&mut self, cx: &mut Context<'_>, span: Duration) {
        let span = span.min(cx.scenario_time_left());
        self.note_absence(cx, span);
        // A list that a fault has swallowed is found to have failed only after the pause, and its backoff begins then.
        if cx.model.troubles.end([Scope::Api, Scope::Functions]) > cx.model.now {
            cx.trouble_for(Scope::Process(self.life), span);
        }
        self.paused_until = self.paused_until.max(cx.model.now + span);
        self.remind(cx, cx.model.now + span, Event::Resume);
    }

    pub(in crate::world) fn overload(&mut self, cx: &Context<'_>, span: Duration) {
        self.overloaded_until =
            self.overloaded_until.max(cx.model.now + span.min(cx.scenario_time_left()));
    }

    pub(in crate::world) fn partition(&mut self, cx: &mut Context<'_>, partition: &Partition) {
        let until = cx.model.now + partition.r#for.0.min(cx.scenario_time_left());
        let partitioned = &mut cx.faults.partitions[self.replica];
        if !partition.from_api_only {
            partitioned.from_peers_until = until.max(partitioned.from_peers_until);
        }
        if partition.from_api_too || partition.from_api_only {
            partitioned.from_api_until = until.max(partitioned.from_api_until);
            for watch in network::disconnect(cx, self.life) {
                let end = Response::Done(Outcome::Unknown("connection reset".into()));
                cx.after_about(6, network::Event::Deliver(watch, end));
            }
        }
        self.note_partition(cx);
    }

    pub(in crate::world) fn jump_clock(&mut self, cx: &mut Context<'_>, seconds: i32) {
        self.clock_error += i64::from(seconds);
        self.tell(
            cx,
            Input::WallClock(
                (EPOCH + self.clock_error).saturating_add_unsigned(cx.model.api.clock),
            ),
        );
    }

    /// Names the function as a router would, by the UID that it has now.
    pub(crate) fn ask_address(
        &mut self,
        cx: &mut Context<'_>,
        function: &ObjectName,
        caller: Caller,
        patience: Option<Duration>,
    ) {
        let uid = cx
            .model
            .api
            .get(Kind::Function, function)
            .map(|function| function.metadata.uid.clone());
        let id =
            self.call(cx, Call::Address { function: function.clone(), uid, trace: None }, caller);
        if let Some(patience) = patience {
            self.hang_up_after(cx, id, patience);
        }
    }

    pub(crate) fn call(&mut self, cx: &mut Context<'_>, call: Call, caller: Caller) -> CallId {
        let id = cx.next_call();
        self.call_as(cx, id, call, caller);
        id
    }

    pub(in crate::world) fn call_as(
        &mut self,
        cx: &mut Context<'_>,
        id: CallId,
        call: Call,
        caller: Caller,
    ) {
        if self.core.is_some() {
            self.callers.insert(id, caller);
            self.tell(cx, Input::Call { id, call });
        } else {
            cx.after(Duration::ZERO, callers::Event::Answered(caller, None));
        }
    }

    pub(in crate::world) fn hang_up_after(
        &self,
        cx: &mut Context<'_>,
        id: CallId,
        patience: Duration,
    ) {
        if self.callers.contains_key(&id) {
            self.remind(cx, cx.model.now + patience, Event::HangUp(id));
        }
    }

    /// The open call that another replica has relayed with this request.
    pub(super) fn relayed_call(&self, from: (u32, RequestId)) -> Option<CallId> {
        let mut callers = self.callers.iter();
        callers
            .find(|(_, caller)| matches!(caller, Caller::Peer(relayed) if relayed.from == from))
            .map(|(&id, _)| id)
    }

    pub(super) fn hang_up(&mut self, cx: &mut Context<'_>, id: CallId) {
        self.callers.remove(&id);
        self.tell(cx, Input::HangUp(id));
    }

    pub(in crate::world) fn on_response(
        &mut self,
        cx: &mut Context<'_>,
        exchange: Exchange,
        response: Response,
    ) {
        self.take_input(
            cx,
            Input::Response { request: exchange.id, response },
            Some(exchange.request),
        );
    }

    pub(in crate::world) fn tell(&mut self, cx: &mut Context<'_>, input: Input) {
        self.take_input(cx, input, None);
    }

    /// Gives the core one input, and performs its commands. A response comes with its `request`.
    fn take_input(&mut self, cx: &mut Context<'_>, mut input: Input, request: Option<Rc<Request>>) {
        if self.core.is_none() {
            return;
        }
        if cx.model.now < self.paused_until || !self.inbox.is_empty() {
            return self.inbox.push((input, request));
        }
        if let Input::Response { request: id, response } = &input {
            let is_open = match response {
                Response::Done(_) => self.open_requests.remove(id),
                _ => self.open_requests.contains(id),
            };
            if !is_open {
                return;
            }
        }
        let life = self.life;
        let own_time = self.own_time(cx.model.now);
        let is_from_leader = matches!(input, Input::Relayed { .. });
        note_overload(cx, &input);
        cx.observe(Fact::Told(life, &input, request.as_deref()));
        self.core.as_ref().expect("it is running").screen(&mut input);
        self.record(cx, |recorder| recorder.input(own_time, &input));
        self.core.as_mut().expect("it is running").handle(own_time, input);
        while let Some(command) = self.core.as_mut().and_then(Core::poll_command) {
            self.record(cx, |recorder| recorder.command(&command));
            cx.observe(Fact::Commanded(life, &command));
            self.perform(cx, command, is_from_leader);
        }
        if self.life == life {
            self.count_down_to_crash(cx, |crash| &mut crash.after_inputs);
        }
        if let Some(deadline) =
            self.core.as_ref().and_then(Core::poll_timeout).map(|at| self.true_time(at))
            && self.timer.is_none_or(|timer| deadline < timer)
        {
            self.timer = Some(deadline);
            self.remind(cx, deadline, Event::Timer);
        }
    }

    fn perform(&mut self, cx: &mut Context<'_>, command: Command, is_from_leader: bool) {
        match command {
            Command::Request { id, request } => {
                let is_write = request.is_write();
                self.open_requests.insert(id);
                network::send(
                    cx,
                    self.replica,
                    Exchange { life: self.life, id, request: request.into() },
                );
                if is_write {
                    self.count_down_to_crash(cx, |crash| &mut crash.after_writes);
                }
            }
            Command::Cancel(id) => network::cancel_watch(cx, self.life, id),
            Command::Answer { call, answer } => {
                self.deliver_answer(cx, call, answer, is_from_leader)
            }
            Command::Relay { id, to, call } => replicas::relay(cx, self, id, &to, call),
            Command::EndRelay(id) => replicas::end_relay(cx, self, id),
            Command::Report(Notice::NamespaceJoined(name) | Notice::NamespaceLeft(name)) => {
                network::forget_watches(cx, self.life, &name)
            }
            Command::Report(Notice::Ready) => self.has_been_ready = true,
            Command::Dial { id, address, .. } => {
                cx.after_about(1, gateway::Event::Dial { life: self.life, request: id, address })
            }
            Command::Probe { id, address, .. } => {
                cx.after_about(1, gateway::Event::Probe { life: self.life, request: id, address })
            }
            Command::Listen { port, http, .. } => {
                self.ports.insert(port, http);
                cx.after(
                    Duration::ZERO,
                    world::Event::Input(
                        Writer::Ebb(self.life),
                        Input::Listening { port, error: None },
                    ),
                );
            }
            Command::StopListening(port) => _ = self.ports.remove(&port),
            Command::Exit { .. } => self.go_down(cx, false, self.down_after_exit),
            other => perform_for_leases(cx, Writer::Ebb(self.life), other),
        }
    }

    fn deliver_answer(
        &mut self,
        cx: &mut Context<'_>,
        call: CallId,
        answer: Answer,
        is_from_leader: bool,
    ) {
        match (self.callers.remove(&call), &answer) {
            (None | Some(Caller::Direct), _) | (Some(Caller::Taps { .. }), Answer::Done) => {}
            // An answer that is only passed on was judged when the leader gave it.
            (Some(Caller::Client(call)), _) if is_from_leader => call.answer(cx, None, answer),
            (Some(Caller::Client(call)), _) => {
                call.answer(cx, Some(Writer::Ebb(self.life)), answer)
            }
            (Some(Caller::Peer(relayed)), _) => relayed.answer(cx, Some(answer)),
            (Some(caller), _) => {
                cx.after(Duration::ZERO, callers::Event::Answered(caller, Some(answer)))
            }
        }
    }

    fn own_time(&self, now: Time) -> Time {
        Time::ZERO + (now - Time::ZERO) * (1000 - self.drift) / 1000
    }

    fn true_time(&self, own: Time) -> Time {
        let rounding = Duration::from_nanos(self.drift.into()) * 2;
        Time::ZERO + (own - Time::ZERO) * 1000 / (1000 - self.drift) + rounding
    }

    fn remind(&self, cx: &mut Context<'_>, at: Time, event: Event) {
        cx.agenda.add(at, world::Event::Process(self.replica, event));
    }

    fn count_down_to_crash(&mut self, cx: &mut Context<'_>, counter: fn(&mut Crash) -> &mut u32) {
        if let Some(count) = self.crash.as_mut().map(counter) {
            *count = count.saturating_sub(1);
            self.crash_if_due(cx);
        }
    }

    fn crash_if_due(&mut self, cx: &mut Context<'_>) {
        if let Some(crash) =
            self.crash.take_if(|crash| crash.after_writes == 0 && crash.after_inputs == 0)
            && self.core.is_some()
        {
            self.go_down(cx, true, crash.down.0);
        }
    }

    fn go_down(&mut self, cx: &mut Context<'_>, crashed: bool, down: Duration) {
        let down = down.min(cx.scenario_time_left());
        self.note_absence(cx, if cx.model.replicated { Duration::ZERO } else { down });
        self.stop(cx, crashed);
        self.remind(cx, cx.model.now + down, Event::Start);
    }

    fn note_partition(&self, cx: &mut Context<'_>) {
        let now = cx.model.now;
        let partitioned = cx.faults.partitions[self.replica];
        if now < partitioned.from_peers_until {
            self.note_absence(cx, partitioned.from_peers_until - now);
        }
        if now < partitioned.from_api_until {
            cx.trouble_for(Scope::Process(self.life), partitioned.from_api_until - now);
        }
    }

    /// Tells the checker that this process is out of action for so long. It has no backoff to wait out afterwards.
    fn note_absence(&self, cx: &mut Context<'_>, span: Duration) {
        cx.model.troubles.add(Scope::Process(self.life), cx.model.now + span + RESUMPTION);
        self.note_loss_of_leases(cx, span);
    }

    /// If this process has the leases, they must be taken over again after so long.
    fn note_loss_of_leases(&self, cx: &mut Context<'_>, span: Duration) {
        if !cx.model.replicated || leader(&cx.model) == Some(self.life) {
            cx.trouble_for(Scope::Leases, span);
        }
    }

    fn record(&mut self, cx: &mut Context<'_>, line: impl FnOnce(&mut Recorder) -> Option<String>) {
        if let (Some(recordings), Some((recorder, index))) =
            (&mut cx.recordings, &mut self.recorder)
        {
            recordings[*index].extend(line(recorder));
        }
    }
}

/// Tells the checker when the lease clock may stand. A follower's report of an overload can reach the
/// leader long after the overload itself.
fn note_overload(cx: &mut Context<'_>, input: &Input) {
    let stops_the_clock = match input {
        Input::Call { call: Call::Traffic(report), .. } => {
            cx.model.overloaded_until > Time::ZERO
                && serde_json::json!(report)["overloaded"] == true
        }
        other => *other == Input::Overloaded,
    };
    if stops_the_clock {
        cx.model.overloaded_until = cx.model.now + OVERLOAD_EFFECT;
        cx.model.troubles.add(Scope::Leases, cx.model.overloaded_until);
    }
}
