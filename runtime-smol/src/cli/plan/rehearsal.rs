//! A runtime in which time stands still, watches are silent, and writes go to a copy of the cluster.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use ebb_core::api::{
    Kind, Object, ObjectName, Outcome, Refusal, Request, Response, Subresource, Verb, Version,
};
use ebb_core::{
    Answer, Call, CallId, Command, Config, Core, FunctionReport, Input, Notice, ServiceReport, Time,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use serde_json::{Value, json};

use super::change::{Write, changes};
use crate::cli::cluster::{Cluster, try_wait};

const FUNCTION_CRD: &str = "functions.fission.io";
/// Above any that a real server has given out.
const FIRST_VERSION: u64 = 1 << 62;

pub(super) struct Rehearsal<'a> {
    core: Core,
    cluster: &'a Cluster,
    validate: bool,
    keeps_status: bool,
    copy: BTreeMap<(Kind, ObjectName), Object>,
    writes: Vec<Write>,
}

/// The writes, and the state of each function and each labelled Service after them.
pub(super) struct Plan {
    pub(super) writes: Vec<Write>,
    pub(super) functions: Vec<FunctionReport>,
    pub(super) services: Vec<ServiceReport>,
}

impl<'a> Rehearsal<'a> {
    pub(super) fn run(cluster: &'a Cluster, mut config: Config, validate: bool) -> Result<Plan> {
        config.leases = None;
        let has_services = config.services.is_some();
        config
            .services
            .iter_mut()
            .for_each(|services| services.proxy_lag = std::time::Duration::ZERO);
        config.api_rate = u32::MAX;
        // With time standing still, this keeps even an idle time of 0 from running out.
        config.router_address_ttl =
            config.router_address_ttl.max(std::time::Duration::from_secs(1));
        let crd = try_wait(
            Api::<CustomResourceDefinition>::all(cluster.client.clone()).get(FUNCTION_CRD),
        )?
        .ok();
        let fields = crd.and_then(|crd| {
            crd.spec.versions.into_iter().next()?.schema?.open_api_v3_schema?.properties
        });
        let keeps_status = fields.is_none_or(|fields| fields.contains_key("status"));
        let core = Core::new(Time::ZERO, config);
        let mut rehearsal = Self {
            core,
            cluster,
            validate,
            keeps_status,
            copy: BTreeMap::new(),
            writes: Vec::new(),
        };
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        rehearsal.play(Input::WallClock(now.as_secs().cast_signed()))?;

        let mut plan = Plan { writes: Vec::new(), functions: Vec::new(), services: Vec::new() };
        let limit = 1000;
        rehearsal.list(&mut plan, |after| Call::List { namespace: None, after, limit })?;
        if has_services {
            rehearsal.list(&mut plan, |after| Call::ListServices {
                namespace: None,
                after,
                limit,
            })?;
        }
        plan.writes = rehearsal.writes;
        plan.writes.sort_by_key(|write| (write.namespace.clone(), write.name.clone()));
        Ok(plan)
    }

    fn list(
        &mut self,
        plan: &mut Plan,
        page_after: impl Fn(Option<ObjectName>) -> Call,
    ) -> Result<()> {
        let mut after = None;
        loop {
            after = match self.play(Input::Call { id: CallId(0), call: page_after(after) })? {
                Some(Answer::Functions(page)) => {
                    plan.functions.extend(page.items);
                    page.next
                }
                Some(Answer::Services { items, next }) => {
                    plan.services.extend(items);
                    next
                }
                other => bail!("the cluster could not be listed: {other:?}"),
            };
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// Goes on until the core has nothing to do without time passing.
    fn play(&mut self, input: Input) -> Result<Option<Answer>> {
        self.core.handle(Time::ZERO, input);
        let mut answered = None;
        loop {
            match self.core.poll_command() {
                Some(Command::Request { id, request }) => {
                    for response in self.serve(&request)? {
                        self.core.handle(Time::ZERO, Input::Response { request: id, response });
                    }
                }
                Some(Command::Listen { port, .. }) => {
                    self.core.handle(Time::ZERO, Input::Listening { port, error: None })
                }
                Some(Command::Answer { answer, .. }) => answered = Some(answer),
                Some(
                    Command::Report(Notice::Problem(error)) | Command::Exit { error: Some(error) },
                ) => bail!(error),
                Some(_) => {}
                None if self.core.poll_timeout() == Some(Time::ZERO) => {
                    self.core.handle(Time::ZERO, Input::Timeout)
                }
                None => return Ok(answered),
            }
        }
    }

    fn serve(&mut self, request: &Request) -> Result<Vec<Response>> {
        if matches!(request.verb, Verb::Watch { .. }) {
            return Ok(vec![Response::Watching]);
        } else if request.is_write() {
            return Ok(vec![Response::Done(self.write(request)?)]);
        }
        let name = ObjectName::new(
            request.namespace.clone().unwrap_or_default(),
            request.name().unwrap_or_default(),
        );
        if let Some(written) = self
            .copy
            .get(&(request.kind, name))
            .filter(|it| it.metadata.resource_version.0 > FIRST_VERSION)
        {
            return Ok(vec![Response::Done(Outcome::Applied(Some(written.clone())))]);
        }
        let responses = self.cluster.ask(request, "")?;
        for response in &responses {
            match response {
                Response::Present(object) | Response::Done(Outcome::Applied(Some(object))) => {
                    self.copy.insert((request.kind, object.name()), object.clone());
                }
                // A plan of half a cluster would mislead.
                Response::Done(Outcome::Unknown(error)) => {
                    bail!("cannot read {}: {error}", request.kind.plural())
                }
                Response::Done(Outcome::Rejected(it))
                    if matches!(it.refusal, Refusal::Throttled(_) | Refusal::Expired) =>
                {
                    bail!("cannot read {}: {}", request.kind.plural(), it.message)
                }
                _ => {}
            }
        }
        Ok(responses)
    }

    fn write(&mut self, request: &Request) -> Result<Outcome> {
        let name = match &request.verb {
            Verb::Create { object } if request.kind == Kind::Event => {
                object["involvedObject"]["name"].as_str()
            }
            _ => request.name(),
        };
        let name = ObjectName::new(
            request.namespace.clone().unwrap_or_default(),
            name.unwrap_or_default(),
        );
        let key = (request.kind, name.clone());
        let held = self.copy.get(&key).cloned();
        let before = json!(held);
        let mut after = match &request.verb {
            Verb::Patch { subresource: Some(Subresource::Status), .. } if !self.keeps_status => {
                return Ok(Outcome::Applied(held));
            }
            Verb::Create { object } => request.kind.with_spec(object.clone()),
            Verb::Patch { patch, .. } => {
                let mut after = before.clone();
                json_patch::merge(&mut after, &request.kind.with_spec(patch.clone()));
                after
            }
            _ => Value::Null,
        };
        match self.dry_run(request)? {
            Some(refusal @ Outcome::Rejected(_)) => return Ok(refusal),
            Some(Outcome::Applied(Some(stored)))
                if matches!(request.verb, Verb::Patch { subresource: None, .. }) =>
            {
                after = json!(stored)
            }
            _ => {}
        }
        let rolls = before["spec"]["template"] != after["spec"]["template"];
        let ends_pods = match held {
            Some(deployment) if rolls => self.pods_of(&deployment),
            _ => Vec::new(),
        };
        let mut changes = if after.is_null() { Vec::new() } else { changes("", &before, &after) };
        changes.retain(|change| {
            !["/metadata/generation", "/metadata/manager"].contains(&change.path.as_str())
        });
        let verb = request.permission().0;
        let kind = request.kind;
        let ObjectName { namespace, name, .. } = name;
        self.writes.push(Write { verb, kind, namespace, name, changes, ends_pods });
        if after.is_null() || kind == Kind::Event {
            return Ok(Outcome::Applied(None));
        }
        after["metadata"]["namespace"] = json!(key.1.namespace);
        after["metadata"]["resourceVersion"] =
            json!(Version(FIRST_VERSION + self.writes.len() as u64));
        let after: Object =
            serde_json::from_value(after).context("ebb built an ill-formed object")?;
        self.copy.insert(key, after.clone());
        Ok(Outcome::Applied(Some(after)))
    }

    /// A conflict with the copy's own versions says nothing.
    fn dry_run(&self, request: &Request) -> Result<Option<Outcome>> {
        if !self.validate || matches!(request.verb, Verb::Delete { .. }) {
            return Ok(None);
        }
        Ok(match self.cluster.ask(request, "&dryRun=All")?.pop() {
            Some(Response::Done(Outcome::Rejected(it))) if it.refusal == Refusal::Forbidden => {
                bail!("--validate needs the right to write: {}", it.message)
            }
            Some(Response::Done(Outcome::Rejected(it)))
                if matches!(it.refusal, Refusal::Invalid | Refusal::Denied) =>
            {
                Some(Outcome::Rejected(it))
            }
            Some(Response::Done(applied @ Outcome::Applied(_))) => Some(applied),
            _ => None,
        })
    }

    fn pods_of(&self, deployment: &Object) -> Vec<String> {
        let uid = |object: &Object| object.metadata.labels.get("functionUid").cloned();
        let first = ObjectName::new(deployment.metadata.namespace.clone(), "");
        let pods = self.copy.range((Kind::Pod, first.clone())..).take_while(|((kind, name), _)| {
            *kind == Kind::Pod && name.namespace == first.namespace
        });
        let running = pods.filter(|(_, pod)| {
            uid(pod) == uid(deployment) && pod.metadata.deletion_timestamp.is_none()
        });
        running.map(|((_, name), _)| name.to_string()).collect()
    }
}
