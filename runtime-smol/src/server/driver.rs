//! Gives the core its inputs and the time, and carries out its commands.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use async_channel::{Receiver, Sender};
use ebb_core::api::{Name, ObjectName, Request, RequestId, Response};
use ebb_core::{
    Answer, Call, CallId, Check, Command, Config, Core, Dialled, Input, SavingsReport, Time, etcd,
};
use smol::future::{FutureExt, yield_now};
use smol::{LocalExecutor, Task};
use tracing::Instrument;

use crate::clients::etcd::Etcd;
use crate::clients::frontend::Frontend;
use crate::clients::kubernetes::Kubernetes;
use crate::clients::peers::Peers;
use crate::clients::probe;
use crate::net::dial::{DialError, dial};
use crate::server::recording::Recording;
use crate::telemetry::{Metrics, NoticeLog, Spans};

/// Tasks call the core directly, so there is no queue in front of it to fill up.
pub(crate) struct Driver {
    core: RefCell<Core>,
    recording: Option<RefCell<Recording>>,
    origin: Instant,
    /// The wall time at the origin, in Unix seconds, as the core was last told.
    wall_origin: Cell<Option<i64>>,
    callers: RefCell<BTreeMap<CallId, Sender<Answer>>>,
    /// Most calls are answered in their own turn, and need no channel.
    asking: Cell<Option<CallId>>,
    prompt_answer: Cell<Option<Answer>>,
    calls: Cell<u64>,
    /// The open requests to etcd and to the leader. Dropping one cancels it.
    cancellable: RefCell<HashMap<RequestId, Task<()>>>,
    /// The open requests to the API server. Their ids are a separate sequence.
    api_requests: RefCell<HashMap<RequestId, Task<()>>>,
    log: NoticeLog,
    /// The deadline that `run` is waiting for.
    armed: Cell<Option<Time>>,
    rearm: (Sender<()>, Receiver<()>),
    exit: (Sender<Option<String>>, Receiver<Option<String>>),
    stopping: Cell<bool>,
    /// Performs the commands about the Services' ports. It must not call the driver before it returns.
    ports: OnceCell<Box<dyn Fn(Command)>>,
    servers: Servers,
    metrics: Rc<Metrics>,
    executor: Rc<LocalExecutor<'static>>,
}

/// The clients of other servers. Each is present only if the settings call for it.
pub(crate) struct Servers {
    pub(crate) kubernetes: Option<Kubernetes>,
    pub(crate) etcd: Option<Etcd>,
    pub(crate) frontend: Option<Frontend>,
    pub(crate) peers: Option<Peers>,
    pub(crate) spans: Option<Spans>,
}

impl Driver {
    pub(crate) fn start(
        config: Config,
        recording: Option<Recording>,
        servers: Servers,
        metrics: Rc<Metrics>,
        executor: Rc<LocalExecutor<'static>>,
    ) -> Rc<Self> {
        let driver = Rc::new(Self {
            core: RefCell::new(Core::new(Time::ZERO, config)),
            recording: recording.map(RefCell::new),
            origin: Instant::now(),
            wall_origin: Cell::new(None),
            callers: RefCell::default(),
            asking: Cell::new(None),
            prompt_answer: Cell::new(None),
            calls: Cell::new(0),
            cancellable: RefCell::default(),
            api_requests: RefCell::default(),
            log: NoticeLog::default(),
            armed: Cell::new(None),
            rearm: async_channel::bounded(1),
            exit: async_channel::bounded(1),
            stopping: Cell::new(false),
            ports: OnceCell::new(),
            servers,
            metrics,
            executor,
        });
        driver.handle(Input::Timeout);
        driver
    }

    /// Keeps the core's one timer, until the core exits. Returns its error, if it gives one.
    pub(crate) async fn run(self: Rc<Self>) -> Option<String> {
        let timing = async {
            loop {
                let deadline = self.core.borrow().poll_timeout();
                self.armed.set(deadline);
                let timer = deadline.map_or_else(smol::Timer::never, |at| {
                    smol::Timer::at(self.origin + (at - Time::ZERO))
                });
                let expired = async {
                    timer.await;
                    self.handle(Input::Timeout);
                };
                expired.or(async { _ = self.rearm.1.recv().await }).await;
                yield_now().await;
            }
        };
        async { self.exit.1.recv().await.ok().flatten() }.or(timing).await
    }

    /// Asks the core. Dropping the future hangs up.
    pub(crate) async fn call(self: &Rc<Self>, call: Call) -> Answer {
        self.open_call().ask(call).await
    }

    pub(crate) fn savings(
        &self,
        after: Option<&ObjectName>,
        limit: usize,
    ) -> Vec<(ObjectName, SavingsReport)> {
        self.core.borrow().savings(Time::ZERO + self.origin.elapsed(), after, limit)
    }

    pub(crate) fn delegate_ports(&self, perform: impl Fn(Command) + 'static) {
        self.ports.get_or_init(|| Box::new(perform));
    }

    pub(crate) fn spans(&self) -> Option<&Spans> {
        self.servers.spans.as_ref()
    }

    pub(crate) fn peers(&self) -> Option<&Peers> {
        self.servers.peers.as_ref()
    }

    pub(crate) fn stop(self: &Rc<Self>) {
        self.stopping.set(true);
        self.handle(Input::Shutdown);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    pub(crate) fn open_call(self: &Rc<Self>) -> OpenCall {
        let id = CallId(self.calls.replace(self.calls.get() + 1));
        OpenCall { driver: self.clone(), id, open: Cell::new(false) }
    }

    pub(crate) fn handle(self: &Rc<Self>, input: Input) {
        let elapsed = self.origin.elapsed();
        let now = Time::ZERO + elapsed;
        let wall = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs()
            .cast_signed();
        let wall_origin = wall - elapsed.as_secs().cast_signed();
        if self.wall_origin.get().is_none_or(|told| told.abs_diff(wall_origin) > 1) {
            self.wall_origin.set(Some(wall_origin));
            self.turn(now, Input::WallClock(wall));
        }
        self.turn(now, input);
    }

    fn turn(self: &Rc<Self>, now: Time, mut input: Input) {
        let mut core = self.core.borrow_mut();
        let mut recording = self.recording.as_ref().map(RefCell::borrow_mut);
        if let Some(recording) = &mut recording {
            core.screen(&mut input);
            recording.input(now, &input);
        }
        core.handle(now, input);
        while let Some(command) = core.poll_command() {
            if let Some(recording) = &mut recording {
                recording.command(&command);
            }
            self.perform(&core, command);
        }
        if core
            .poll_timeout()
            .is_some_and(|deadline| self.armed.get().is_none_or(|armed| deadline < armed))
        {
            // A full channel already holds the same news.
            _ = self.rearm.0.try_send(());
        }
    }

    fn perform(self: &Rc<Self>, core: &Core, command: Command) {
        match command {
            Command::Request { id, request } => {
                let expiry = core.expiry_of(&request);
                let span = write_span(&request);
                let exchange = self
                    .executor
                    .spawn(self.clone().exchange(id, request, expiry).instrument(span));
                self.api_requests.borrow_mut().insert(id, exchange);
            }
            Command::Cancel(id) => drop(self.api_requests.borrow_mut().remove(&id)),
            Command::Etcd { id, request } => {
                let exchange = self.executor.spawn(self.clone().ask_etcd(id, request));
                self.cancellable.borrow_mut().insert(id, exchange);
            }
            Command::Relay { id, to, call } => {
                let relay = self.executor.spawn(self.clone().relay(id, to, call));
                self.cancellable.borrow_mut().insert(id, relay);
            }
            Command::EndWatch(id) | Command::EndRelay(id) => {
                drop(self.cancellable.borrow_mut().remove(&id))
            }
            Command::Kill { id, job, trace, timeout } => {
                let driver = self.clone();
                let kill = async move {
                    let frontend =
                        driver.servers.frontend.as_ref().expect("the core serves a frontend");
                    let error = frontend.kill(&job, trace.as_deref(), timeout).await;
                    driver.handle(Input::Killed { request: id, error });
                };
                self.executor.spawn(kill).detach();
            }
            Command::Dial { id, address, timeout } => {
                self.executor.spawn(self.clone().dial(id, address, timeout)).detach()
            }
            Command::Probe { id, address, check, timeout } => {
                self.executor.spawn(self.clone().probe(id, address, check, timeout)).detach()
            }
            command @ (Command::Listen { .. } | Command::StopListening(_)) => {
                self.ports.get().expect("the core manages Services")(command)
            }
            Command::Close(call) => _ = self.callers.borrow_mut().remove(&call),
            Command::Answer { call, answer } => match self.callers.borrow_mut().remove(&call) {
                Some(caller) => _ = caller.try_send(answer),
                None if self.asking.get() == Some(call) => self.prompt_answer.set(Some(answer)),
                None => {}
            },
            Command::Report(notice) => {
                self.log.write(&notice);
                self.metrics.count(&notice);
                self.spans().inspect(|spans| spans.on_notice(&notice));
            }
            Command::Exit { error } => _ = self.exit.0.try_send(error),
            other => unreachable!(
                "this runtime is built with its core, and knows every command: {other:?}"
            ),
        }
    }

    async fn dial(self: Rc<Self>, id: RequestId, address: Name, timeout: Duration) {
        let outcome = match dial(&address, timeout).await {
            Ok(_) => Dialled::Accepted,
            Err(DialError::Refused) => Dialled::Refused,
            Err(_) => Dialled::Unknown,
        };
        self.handle(Input::Dialled { request: id, outcome });
    }

    async fn probe(self: Rc<Self>, id: RequestId, address: Name, check: Check, timeout: Duration) {
        let passed = probe::passes(&address, &check, timeout).await;
        self.handle(Input::Probed { request: id, passed });
    }

    async fn ask_etcd(self: Rc<Self>, id: RequestId, request: etcd::Request) {
        let deliver = |reply| self.handle(Input::Etcd { request: id, reply });
        let etcd = self.servers.etcd.as_ref().expect("the core keeps leases");
        deliver(etcd.exchange(request, deliver).await);
        self.cancellable.borrow_mut().remove(&id);
    }

    async fn relay(self: Rc<Self>, id: RequestId, to: Name, call: Call) {
        let answer = self.peers().expect("the core is a replica").relay(&to, &call).await;
        self.handle(Input::Relayed { request: id, answer });
        self.cancellable.borrow_mut().remove(&id);
    }

    async fn exchange(self: Rc<Self>, id: RequestId, request: Request, expiry: Option<Time>) {
        let deliver = |response| self.handle(Input::Response { request: id, response });
        let kubernetes = self.servers.kubernetes.as_ref().expect("the core watches a namespace");
        let expiry = expiry.map(|expiry| self.origin + (expiry - Time::ZERO));
        let outcome = kubernetes.exchange(&request, expiry, deliver).await;
        self.metrics.count_request(&request, &outcome);
        deliver(Response::Done(outcome));
        self.api_requests.borrow_mut().remove(&id);
    }
}

fn write_span(request: &Request) -> tracing::Span {
    if !request.is_write() {
        return tracing::Span::none();
    }
    let (verb, resource) = request.permission();
    tracing::debug_span!(parent: None, "write", verb, resource, namespace = request.namespace.as_deref(), name = request.name())
}

/// One call to the core. Dropping it tells the core that the caller has left, or that the request has ended.
pub(crate) struct OpenCall {
    driver: Rc<Driver>,
    id: CallId,
    /// The core still counts this call as open.
    open: Cell<bool>,
}

impl OpenCall {
    pub(crate) async fn ask(&self, call: Call) -> Answer {
        let resumes = call == Call::Resume;
        if resumes {
            self.driver.callers.borrow_mut().remove(&self.id);
        }
        self.open.set(true);
        self.driver.asking.set(Some(self.id));
        self.driver.handle(Input::Call { id: self.id, call });
        self.driver.asking.set(None);
        let answer = match self.driver.prompt_answer.take() {
            Some(answer) => answer,
            None => {
                let (sender, answer) = async_channel::bounded(1);
                self.driver.callers.borrow_mut().insert(self.id, sender);
                answer.recv().await.expect("the sender is kept until it has sent")
            }
        };
        self.open.set(matches!(answer, Answer::Target(_)) || (resumes && answer == Answer::Done));
        answer
    }

    /// Tells the core that the connection is silent. This returns when the core wants it closed.
    pub(crate) async fn fall_silent(&self) {
        let (sender, closed) = async_channel::bounded(1);
        self.driver.callers.borrow_mut().insert(self.id, sender);
        self.driver.handle(Input::Silent(self.id));
        _ = closed.recv().await;
    }

    pub(crate) fn report_connection(&self) {
        self.driver.handle(Input::Connected(self.id));
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if self.open.get() {
            self.driver.callers.borrow_mut().remove(&self.id);
            self.driver.handle(Input::HangUp(self.id));
        }
    }
}
