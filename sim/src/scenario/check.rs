//! The mistakes in a scenario that its types let through.

use std::collections::BTreeSet;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName};

use serde_json::Value;

use super::{Action, Client, LeaseStore, Manifest, Ref, Scenario, Span, Step, Target};

const REPEATS_MAX: u128 = 1_000_000_000;
const LISTED_WITHIN: Duration = Duration::from_secs(240);
const REPEAT_SHORTEST: Duration = Duration::from_millis(1);

impl Scenario {
    /// The objects that exist at the start, or that a step applies.
    pub(super) fn defined(&self) -> BTreeSet<(Kind, Ref)> {
        let applied = self.steps.iter().filter_map(|step| match &step.action {
            Action::Apply(manifest) => Some(manifest),
            _ => None,
        });
        self.manifests.iter().chain(applied).map(|it| (it.kind, Ref(it.name()))).collect()
    }

    /// An error has the index of the step.
    pub(crate) fn check_steps(&self) -> Result<(), (usize, String)> {
        let known = self.defined();
        let mut repeats = 0;
        for (index, step) in self.steps.iter().enumerate() {
            check_timing(step, self.duration)
                .and_then(|()| check_action(&step.action, &known, self.ebb.services))
                .map_err(|message| (index, message))?;
            if let Some(setting) = step.action.lacks(&self.ebb) {
                return Err((index, format!("this step needs `ebb: {{{setting}}}`")));
            }
            if self.ebb.replicas.is_some() && matches!(step.action, Action::Rival(_)) {
                return Err((index, "this step is not modelled with `replicas`".into()));
            }
            if (self.ebb.yuanrong || self.ebb.pats) && matches!(step.action, Action::RestoreEtcd(_))
            {
                return Err((index, "this step is not modelled with `yuanrong` or `pats`".into()));
            }
            if self.ebb.lease_store == LeaseStore::Kubernetes && !step.action.fits_any_lease_store()
            {
                return Err((index, "this step needs `leaseStore: etcd`".into()));
            }
            let span = step.until.unwrap_or(self.duration).min(self.duration).0 - step.at.0;
            repeats += step.every.map_or(1, |every| span.as_nanos() / every.0.as_nanos());
            if repeats > REPEATS_MAX {
                return Err((
                    index,
                    format!("the steps up to here happen more than {REPEATS_MAX} times"),
                ));
            }
        }
        Ok(())
    }
}

fn check_timing(step: &Step, duration: Span) -> Result<(), String> {
    match (step.every, step.until) {
        _ if step.at > duration => {
            Err(format!("`at` is {}, after the scenario's duration of {duration}", step.at))
        }
        (None, _) if step.random || step.until.is_some() => {
            Err("`random` and `until` need `every`".into())
        }
        (Some(every), _) if every.0 < REPEAT_SHORTEST => Err("`every` must be 1ms or more".into()),
        (_, Some(until)) if until < step.at => Err(format!("`until` is {until}, before `at`")),
        _ => Ok(()),
    }
}

fn defined(known: &BTreeSet<(Kind, Ref)>, kind: Kind, name: &Ref) -> Result<(), String> {
    match known.contains(&(kind, name.clone())) {
        true => Ok(()),
        false => Err(format!("no manifest defines the {kind} `{name}`")),
    }
}

/// With `services`, some steps can name an object of the user's in place of a function.
fn check_subject(
    action: &Action,
    known: &BTreeSet<(Kind, Ref)>,
    has_services: bool,
) -> Result<(), String> {
    let Some(name) = action.function() else { return Ok(()) };
    let other_kinds = match *action {
        // ebb makes the Service of a Function that asks for one.
        Action::Connect(_) if known.contains(&(Kind::Function, name.clone())) => return Ok(()),
        Action::Connect(_) => return defined(known, Kind::Service, name),
        Action::RunJob { .. } => return defined(known, Kind::CronJob, name),
        _ if !has_services => Vec::new(),
        Action::Patch { kind, .. } | Action::Delete(Target { kind, .. }) => vec![kind],
        Action::KillPod(_) => vec![Kind::Deployment, Kind::StatefulSet],
        Action::Load { .. } => vec![Kind::Deployment],
        Action::Sleep(_) => vec![Kind::Service],
        _ => Vec::new(),
    };
    if other_kinds.into_iter().any(|kind| defined(known, kind, name).is_ok()) {
        Ok(())
    } else {
        defined(known, Kind::Function, name)
    }
}

fn check_client(client: &Client, known: &BTreeSet<(Kind, Ref)>) -> Result<(), String> {
    let Some(name) = &client.pod_of else { return Ok(()) };
    let is = |kind| defined(known, kind, name);
    is(Kind::Function).or(is(Kind::StatefulSet)).or(is(Kind::Deployment))
}

fn check_action(
    action: &Action,
    known: &BTreeSet<(Kind, Ref)>,
    has_services: bool,
) -> Result<(), String> {
    check_subject(action, known, has_services)?;
    if let Action::Patch { merge, .. } = action {
        check_merge(merge)?;
    }
    match action {
        Action::Apply(manifest) => check_manifest(manifest),
Action::Connect(connection) => check_client(&connection.client, known),
Action::Gateway(request) => check_client(&request.client, known),
        Action::Hold(holding)
            if holding.term.is_some_and(|term| term.0.is_zero() || term.0.subsec_nanos() > 0) =>
        {
            Err("`term` is whole seconds, 1s or more".into())
        }
        Action::Api(trouble)
            if trouble.namespace.as_ref().is_some_and(|namespace| {
                !known.iter().any(|(_, name)| name.0.namespace == *namespace)
            }) =>
        {
            Err("no manifest is in that namespace".into())
        }
        Action::Patch { kind, name, .. } | Action::Delete(Target { kind, name, .. }) => {
            match action.function() {
                None if matches!(kind, Kind::Pat | Kind::EndpointSlice) => Ok(()),
                None if *kind == Kind::Namespace => {
let name = &name.0.name;
defined(known, *kind, &Ref(ObjectName::new(name.clone(), name.clone())))
}
None => defined(known, *kind, name),
                Some(_) => check_kind(*kind),
            }
        }
        Action::Api(trouble) if trouble.percent.is_some_and(|percent| percent > 100) => {
            Err("`percent` is above 100".into())
        }
        Action::Etcd(trouble) if trouble.percent.is_some_and(|percent| percent > 100) => {
            Err("`percent` is above 100".into())
        }
        Action::Instance(instance) if instance.listed_after.0 > LISTED_WITHIN => {
            Err("`listedAfter` is at most 4m, since ebb reserves pods for 5m".into())
        }
        Action::Follower(action) => match **action {
            Action::Crash(_)
            | Action::Restart(_)
            | Action::Pause(_)
            | Action::ClockJump(_)
            | Action::Partition(_)
            | Action::Overload(_)
            | Action::Call(_)
            | Action::Gateway(_) => check_action(action, known, has_services),
            _ => {
                Err("`follower` takes crash, restart, pause, clockJump, partition, overload, call or gateway"
                    .into())
            }
        },
        Action::Api(trouble) => check_permission(&trouble.only),
        _ => Ok(()),
    }
}

fn check_merge(merge: &Value) -> Result<(), String> {
    let keys = merge.as_object().ok_or("`merge` must be a mapping")?.keys();
    if keys.into_iter().any(|key| key != "spec" && key != "metadata") {
        Err("`merge` begins with `spec` or `metadata`".into())
    } else if ["name", "namespace"].iter().any(|key| merge["metadata"].get(key).is_some()) {
        Err("a name or a namespace cannot be changed".into())
    } else {
        Ok(())
    }
}

fn check_permission(only: &str) -> Result<(), String> {
    const VERBS: &str = "get list watch create patch delete";
    const RESOURCES: &str = "functions functions/status services deployments deployments/scale \
        horizontalpodautoscalers pods secrets configmaps events pats leases \
        statefulsets statefulsets/scale endpointslices networkpolicies ingresses cronjobs namespaces fissiontenants";
    let is = |known: &str, word: &str| known.split(' ').any(|known| known == word);
    let fits = match only.split_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [word] => is(VERBS, word) || is(RESOURCES, word),
        [verb, resource] => is(VERBS, verb) && is(RESOURCES, resource),
        _ => false,
    };
    if fits {
        Ok(())
    } else {
        Err(format!("`only` is a verb ({VERBS}), a resource ({RESOURCES}), or one of each"))
    }
}

pub(super) fn check_manifest(manifest: &Manifest) -> Result<(), String> {
    Ref::parse(&manifest.name().to_string())?;
    check_kind(manifest.kind)?;
    let needs_spec = !matches!(manifest.kind, Kind::Secret | Kind::ConfigMap | Kind::Namespace);
    if needs_spec && !manifest.spec.is_object() {
        Err(format!("a {} needs a `spec`", manifest.kind))
    } else {
        Ok(())
    }
}

fn check_kind(kind: Kind) -> Result<(), String> {
    if matches!(
        kind,
        Kind::Pod
            | Kind::Event
            | Kind::Lease
            | Kind::EndpointSlice
            | Kind::Discovered
            | Kind::LeaseFence
            | Kind::LeaseTable
    ) {
        Err(format!("only the model writes a {kind}"))
    } else {
        Ok(())
    }
}
