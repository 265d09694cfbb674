//! Each check fails when it should. A test runs a real world for a time, in which every promise holds,
//! and then gives the checker the facts of an ebb that misbehaves.

mod answers;
mod concurrency;
mod convergence;
mod deletion;
mod election;
mod environments;
mod jobs;
mod leases;
mod pats;
mod probes;
mod scaling;
mod services;
mod updates;

use std::net::Ipv6Addr;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName, Request, RequestId, Subresource, Verb};
use ebb_core::{Answer, Call, CallId, Command, Input};
use serde_json::{Value, json};

use crate::Scenario;
use crate::model::POD_NETWORK;
use crate::model::fact::{Actor, Fact, Stage, Visit, Writer};
use crate::report::Journal;
use crate::world::World;

/// It is ready at 2 s, and sleeps at 65 s, when no router can have its address any more.
const HELLO: &str = "{kind: Function, metadata: {name: hello, annotations: {ebb/expose: 'true'}},
    spec: {idletimeout: 60, InvokeStrategy: {ExecutionStrategy: {ExecutorType: container, MaxScale: 5}},
           podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}}}";
const NO_IDLE_TIME: &str = "{patch: {name: hello, merge: {spec: {idletimeout: 0}}}}";
const MINIMUM_OF_ONE: &str =
    "{patch: {name: hello, merge: {spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}}}}";
const CALL: CallId = CallId(u64::MAX);
const REQUEST: RequestId = RequestId(u64::MAX);

struct Rig {
    world: World<'static>,
    workload: ObjectName,
    /// The process that the forged facts are of. At first it is the leader.
    process: u32,
}

fn hello() -> ObjectName {
    ObjectName::new("default", "hello")
}

fn failed(reason: &str) -> Answer {
    Answer::Failed(serde_json::from_value(json!({"reason": reason, "message": ""})).unwrap())
}

fn target(address: &str) -> Answer {
    let timeout = Duration::from_secs(1);
    let target = json!({"address": address, "h2c": false, "guarded": false, "scout": false,
        "connectTimeout": timeout, "responseTimeout": timeout});
    Answer::Target(serde_json::from_value(target).unwrap())
}

fn forward(function: ObjectName) -> Call {
    Call::ForwardFrom { function, token: None, trace: None, client: Default::default() }
}

impl Rig {
    /// Runs the real ebb for so many seconds, with these settings and steps.
    fn after(seconds: u64, ebb: &str, steps: &[&str]) -> Self {
        let steps = steps.join(", ");
        let yaml = format!(
            "{{version: 1, duration: 1h, ebb: {{{ebb}}}, manifests: [{HELLO}], steps: [{steps}]}}"
        );
        Self::running(seconds, &yaml)
    }

    fn running(seconds: u64, yaml: &str) -> Self {
        let scenario: &Scenario = Box::leak(Box::new(yaml.parse().unwrap()));
        let mut world = World::new(scenario, Journal::default());
        world.begin();
        world.run_for(Duration::from_secs(seconds));
        let history = &world.cx.checker.history;
        let workload = history.cases.all[0].workload.clone();
        let process = history.leader().unwrap().id;
        Self { world, workload, process }
    }

    fn awake() -> Self {
        Self::after(30, "", &[])
    }

    fn asleep() -> Self {
        Self::after(200, "", &[])
    }

    /// Only the last fact may break a promise.
    fn observe(&mut self, fact: Fact<'_>) -> &mut Self {
        assert_eq!(self.world.cx.checker.broken, None);
        self.world.cx.observe(fact);
        self
    }

    #[track_caller]
    fn breaks(&self, promise: &str, words: &str) {
        let broken = self.world.cx.checker.broken.as_ref();
        assert!(broken.is_some_and(|it| it.0 == promise && it.1.contains(words)), "{broken:?}");
    }

    /// Turns to the other of two replicas.
    fn other(&mut self) -> &mut Self {
        let mut all = self.world.cx.checker.history.processes.keys();
        self.process = *all.find(|&&id| id != self.process).unwrap();
        self
    }

    /// Time passes in which ebb does nothing.
    fn waits(&mut self, seconds: u64) -> &mut Self {
        self.world.cx.model.now = self.world.cx.model.now + Duration::from_secs(seconds);
        self
    }

    fn hangs(&mut self, seconds: u64) -> &mut Self {
        self.waits(seconds).observe(Fact::Tick)
    }

    fn falls_quiet(&mut self) -> &mut Self {
        self.observe(Fact::Stage(Stage::Quiet))
    }

    fn is_told(&mut self, input: &Input) -> &mut Self {
        self.observe(Fact::Told(self.process, input, None))
    }

    fn commands(&mut self, command: &Command) -> &mut Self {
        self.observe(Fact::Commanded(self.process, command))
    }

    fn takes(&mut self, call: Call) -> &mut Self {
        self.is_told(&Input::Call { id: CALL, call })
    }

    fn gets_a_request(&mut self) -> &mut Self {
        let (entrance, client) = (&hello(), &Default::default());
        let visit = Visit { call: CALL, entrance, client, is_http: true, pod_of: None };
        self.observe(Fact::Visit(&visit)).takes(forward(hello()))
    }

    /// Its address, with the port.
    fn first_pod(&self) -> String {
        let id = self.world.cx.model.fleets[&self.workload].pods[0].id;
        format!("[{}]:80", Ipv6Addr::from(POD_NETWORK | u128::from(id)))
    }

    fn is_asked_for_the_address(&mut self) -> &mut Self {
        let uid = Some(self.world.cx.checker.history.cases.all[0].uid.clone());
        self.takes(Call::Address { function: hello(), uid, trace: None })
    }

    fn answers(&mut self, answer: Answer) -> &mut Self {
        self.commands(&Command::Answer { call: CALL, answer })
    }

    fn address(&self) -> String {
        format!("{}.{}", self.workload.name, self.workload.namespace)
    }

    fn gives_the_address(&mut self) -> &mut Self {
        self.answers(Answer::Address(self.address().into()))
    }

    fn sends(&mut self, write: Write) -> &mut Self {
        self.commands(&Command::Request { id: REQUEST, request: self.request(write) })
    }

    /// A write of ebb's takes effect.
    fn lands(&mut self, write: Write) -> &mut Self {
        self.observe(Fact::Arrives(self.process, REQUEST));
        self.world.cx.serve_as(Actor::Ebb, &self.request(write));
        self
    }

    /// Someone else writes, and ebb does nothing about it.
    fn ignores(&mut self, write: Write) -> &mut Self {
        self.world.cx.serve_as(Actor::User, &self.request(write));
        self
    }

    /// Stores a lease. A null record deletes it.
    fn stores(&mut self, id: &str, record: &Value) -> &mut Self {
        let value = (!record.is_null()).then(|| record.to_string().into());
        let writes = [(format!("/ebb/leases/{id}").into(), value)];
        self.observe(Fact::Committed(Writer::Ebb(self.process), &writes))
    }

    /// A transaction that only renews its hold on the leases.
    fn beats(&mut self) -> &mut Self {
        self.observe(Fact::Committed(Writer::Ebb(self.process), &[]))
    }

    fn request(&self, write: Write) -> Request {
        let (kind, name) = match &write {
            Write::Raw(request) => return request.clone(),
            Write::Scale(_) => (Kind::Deployment, self.workload.clone()),
            Write::Status(_) => (Kind::Function, hello()),
            Write::Patch(kind, _) | Write::Delete(kind) => match kind {
                Kind::Function | Kind::Pat | Kind::Lease => {
                    (*kind, self.world.cx.model.api.all(*kind).next().unwrap().name())
                }
                _ => (*kind, self.workload.clone()),
            },
        };
        let held = self.world.cx.model.api.get(kind, &name).map(|it| it.metadata.clone());
        let (uid, version) = held.map(|it| (it.uid, it.resource_version)).unwrap_or_default();
        let patch = |subresource, mut patch: Value| {
            patch["metadata"]["resourceVersion"] = json!(version);
            Verb::Patch { name: name.name.clone(), subresource, patch }
        };
        let verb = match write {
            Write::Scale(count) => {
                patch(Some(Subresource::Scale), json!({"spec": {"replicas": count}}))
            }
            Write::Status(status) => patch(Some(Subresource::Status), json!({"status": status})),
            Write::Patch(_, merge) => patch(None, merge),
            _ => Verb::Delete { name: name.name.clone(), uid, version: Some(version) },
        };
        Request::new(kind, Some(name.namespace), verb)
    }
}

/// A write to the function's object of a kind, or to the world's one Pat or Lease, at its present version.
enum Write {
    Scale(u64),
    Patch(Kind, Value),
    /// Of the Function.
    Status(Value),
    Delete(Kind),
    Raw(Request),
}

impl Write {
    fn raw(kind: Kind, verb: Verb) -> Self {
        Self::Raw(Request::new(kind, Some("default".into()), verb))
    }

    fn unguarded_delete(kind: Kind, name: &str) -> Self {
        Self::raw(kind, Verb::Delete { name: name.into(), uid: "".into(), version: None })
    }
}
