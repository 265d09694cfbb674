//! F7: once faults stop, the cluster matches the Functions and ebb falls silent.

use ebb_core::Reason;
use ebb_core::api::{Kind, Labels, Object, ObjectName, Verb};
use serde_json::{Value, json};

use super::PATIENCE_MAX;
use super::case::{Policy, is_visible};
use super::deletion::is_fissions;
use super::history::target;
use super::updates::{has_failed_update, runs_earlier_revision};
use super::{Case, History, Moment, Verdict, require};
use crate::model::Model;
use crate::model::fact::{Stage, replicas};

const KINDS: [Kind; 3] = [Kind::Service, Kind::Deployment, Kind::HorizontalPodAutoscaler];

pub(super) fn matches_the_functions(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    if !matches!(moment, Moment::Stage(Stage::Quiet | Stage::Over)) {
        return Ok(());
    }
    require(history.processes.values().all(|process| process.problems == 0), || {
        "ebb has logged a problem, and not that it is over".to_owned()
    })?;
    let mut functions =
        model.api.all(Kind::Function).filter(|it| model.watches(&it.metadata.namespace));
    let stuck = functions.find(|it| {
        it.metadata.deletion_timestamp.is_some() && it.metadata.finalizers.iter().any(is_fissions)
    });
    stuck.map_or(Ok(()), |it| {
        Err(format!("the deletion of {} waits for Fission's finalizer", it.name()))
    })?;
    let watched = |case: &&Case| model.watches(&case.function.namespace);
    history.cases.all.iter().filter(watched).try_for_each(|case| {
        let verdict = match model.api.get(Kind::Function, &case.function) {
            Some(function) if case.truth.ours_since.is_some() => {
                is_built(history, model, case, function)
            }
            _ => is_swept(model, case),
        };
        verdict.map_err(|what| format!("{case} has not converged: {what}"))
    })
}

pub(super) fn falls_silent(history: &History, model: &Model, moment: &Moment<'_>) -> Verdict {
    let (&Moment::Writing(by, request, case), Some(stage @ (Stage::Quiet | Stage::Restarted))) =
        (moment, history.stage)
    else {
        return Ok(());
    };
    // Deadlines that fall due are not counted, and a restart tries once more what was refused.
    let scales = request.permission().1 == "deployments/scale";
    let may_fall_due = |case: &Case| {
        let count = model.api.get(Kind::Deployment, &case.workload).map(replicas);
        let is_above = |min: u64| min > 0 && (!scales || count > Some(min));
        outlasts_patience(by.told(case).policy) || by.told(case).applied_min.is_some_and(is_above)
    };
    // A status or an Event follows such a scaling. A restart can also correct the phase of a faulty Function.
    let shows_phase = model.config.shows_phases
        && matches!(request.kind, Kind::Function | Kind::Event)
        && history.cases.all.iter().any(|case| {
            may_fall_due(case) || (stage == Stage::Restarted && case.truth.reason.is_some())
        });
    let due = shows_phase || (scales && case.is_some_and(may_fall_due));
    let was_refused =
        case.is_some_and(|case| case.truth.refused.contains(&request.kind)) && !scales;
    let reports =
        history.gave_up_conditions && matches!(request.kind, Kind::Function | Kind::Event);
    let retries = stage == Stage::Restarted && (was_refused || reports);
    let (verb, resource) = request.permission();
    let when = if stage == Stage::Quiet { "with nothing happening" } else { "after a restart" };
    // Each leader says once what is wrong with an annotation.
    let names_mistake = stage == Stage::Restarted
        && matches!(&request.verb, Verb::Create { object } if object["reason"] == "Misconfigured");
    require(due || retries || names_mistake || has_hours(model), || {
        format!("{when}, ebb sent {verb} {resource} for {}", target(request))
    })
}

pub(super) fn restarts_no_pod_needlessly(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Landed(_, change, Some(case)) = moment else { return Ok(()) };
    if !change.rolls() {
        return Ok(());
    }
    // In a fault, ebb may only now be learning of a Secret's change, or acting on an old spec.
    let uses_references =
        |it: &Object| it.spec["template"]["spec"]["containers"][0].to_string().contains("Ref\"");
    let has_references = change.before.iter().chain(&change.after).any(uses_references);
    let catching_up = has_references
        && history
            .leader()
            .is_none_or(|it| model.now < history.faults_end_at(model, it, Some(case)));
    let falls_back = || change.after.as_ref().is_some_and(has_failed_update);
    require(case.truth.rollouts_owed > 0 || catching_up || falls_back(), || {
        format!("the pods of {case} were restarted, and no edit called for it")
    })
}

/// Hours can begin or end at any time.
fn has_hours(model: &Model) -> bool {
    let kinds =
        [Kind::Namespace, Kind::Function, Kind::Service, Kind::Deployment, Kind::StatefulSet];
    let annotations = kinds.into_iter().flat_map(|kind| model.api.all(kind));
    annotations
        .flat_map(|it| it.metadata.annotations.keys())
        .any(|key| key.starts_with("ebb/awake"))
}

fn outlasts_patience(policy: Option<Policy>) -> bool {
    policy.is_some_and(|policy| policy.idle.max(policy.start_timeout) > PATIENCE_MAX)
}

/// An object whose labels someone has edited cannot be known for an orphan.
fn is_swept(model: &Model, case: &Case) -> Verdict {
    let identity = [
        ("executorType", "container"),
        ("functionName", &case.function.name),
        ("functionNamespace", &case.function.namespace),
        ("functionUid", &case.uid),
    ];
    let labelled = |object: &Object| {
        identity
            .iter()
            .all(|(key, value)| object.metadata.labels.get(*key).is_some_and(|it| it == value))
    };
    let left = KINDS.into_iter().find(|&kind| {
        model
            .api
            .get(kind, &case.workload)
            .is_some_and(|it| labelled(it) && it.metadata.deletion_timestamp.is_none())
    });
    left.map_or(Ok(()), |kind| Err(format!("its {kind} outlives it")))
}

/// ebb may not see a Deployment that has lost its label, and does not mend that of an undecodable Function.
fn shows_its_count(model: &Model, case: &Case, function: &Object) -> Verdict {
    let deployment = model.api.get(Kind::Deployment, &case.workload);
    let is_unseen = deployment.is_none_or(|it| !it.metadata.labels.contains_key("executorType"));
    let (shown, count) = (&function.status["replicas"], deployment.map_or(0, replicas));
    require(*shown == count || (is_unseen && *shown == 0), || {
        format!("its status shows {shown} replicas, and it has {count}")
    })
}

fn is_built(history: &History, model: &Model, case: &Case, function: &Object) -> Verdict {
    let shown = &function.status["conditions"][0];
    let reason = case.truth.reason.map_or(json!("Available"), |reason| json!(reason));
    let lingering = KINDS
        .iter()
        .filter_map(|&kind| model.api.get(kind, &case.workload))
        .any(|it| it.metadata.deletion_timestamp.is_some());
    let current =
        shown["reason"] == reason && shown["observedGeneration"] == function.metadata.generation;
    require(current || lingering || history.gave_up_conditions, || {
        format!("its condition is {shown}, and its state {reason}")
    })?;
    if model.config.shows_phases && !lingering && !history.gave_up_conditions {
        shows_its_count(model, case, function)?;
    }
    let sum = reference_sum(model, function);
    // Which Functions are invalid is the one thing that the checker takes from ebb.
    if lingering || matches!(case.truth.reason, Some(Reason::InvalidSpec | Reason::Undecodable)) {
        return Ok(());
    }
    let deployment = model.api.get(Kind::Deployment, &case.workload);
    let missing = case.truth.reason == Some(Reason::MissingReference);
    let of_a_volume = shown["message"].as_str().is_some_and(|it| it.contains("MountVolume"));
    require(
        missing == sum.is_none() || (missing && (of_a_volume || history.gave_up_conditions)),
        || format!("its state is {reason}, which does not fit its Secrets and ConfigMaps"),
    )?;
    let policy = Policy::read(&function.spec);
    let (Some(sum), Some(Policy { min: Some(min), .. })) = (sum, policy) else {
        return Ok(());
    };
    let service = model.api.get(Kind::Service, &case.workload).ok_or("it has no Service")?;
    let deployment = deployment.ok_or("it has no Deployment")?;
    let labels = inherited_labels(function);
    for kind in KINDS {
        let Some(object) = model.api.get(kind, &case.workload) else { continue };
        let missing =
            labels.iter().find(|&(key, value)| object.metadata.labels.get(key) != Some(value));
        missing.map_or(Ok(()), |(key, _)| Err(format!("its {kind} lacks the label {key}")))?;
    }
    let falls_back = runs_earlier_revision(deployment, function);
    if !falls_back {
        has_the_podspec(case, function, deployment, sum)?;
    }
    let max = function.spec["InvokeStrategy"]["ExecutionStrategy"]["MaxScale"]
        .as_u64()
        .unwrap_or(0)
        .max(min)
        .max(1);
    has_the_autoscaler(model, case, min.max(1), max)?;
    let may_be_up = min > 0 || outlasts_patience(policy) || case.is_in_environment;
    let allowed = if may_be_up { min..=max } else { 0..=0 };
    require(allowed.contains(&replicas(deployment)), || {
        format!("it has {} replicas", replicas(deployment))
    })?;
    require(service.spec["selector"] == deployment.spec["selector"]["matchLabels"], || {
        "its Service selects other pods".into()
    })?;
    let port = &deployment.spec["template"]["spec"]["containers"][0]["ports"][0]["containerPort"];
    require(service.spec["ports"][0]["targetPort"] == *port || !case.truth.settled, || {
        "its Service leads to another port".into()
    })?;
    match falls_back {
        true => require(case.truth.reason.is_some(), || {
            "it runs an earlier revision, and shows no fault".into()
        }),
        false => shows_the_state_of_its_pods(case, policy, replicas(deployment)),
    }
}

fn has_the_autoscaler(model: &Model, case: &Case, min: u64, max: u64) -> Verdict {
    let autoscaler = model.api.get(Kind::HorizontalPodAutoscaler, &case.workload);
    if model.scaled(&case.workload).is_some() && !model.config.gateway_via_service {
        return require(!autoscaler.is_some_and(is_visible), || {
            "it has an HPA, although ebb scales it on its requests".into()
        });
    }
    if min == max {
        return require(!autoscaler.is_some_and(is_visible), || {
            "it has an HPA that can do nothing".into()
        });
    }
    let autoscaler = autoscaler.ok_or("it has no HPA")?;
    let bounds = json!({"minReplicas": min, "maxReplicas": max});
    require(contains(&autoscaler.spec, &bounds), || format!("its HPA lacks {bounds}"))
}

fn shows_the_state_of_its_pods(case: &Case, policy: Option<Policy>, replicas: u64) -> Verdict {
    match (case.truth.settled, case.truth.reason) {
        (true, Some(reason)) if replicas > 0 => Err(format!("it serves, and shows {reason:?}")),
        (false, None) if !outlasts_patience(policy) => {
            Err("it is stuck, and shows no fault".into())
        }
        _ => Ok(()),
    }
}

fn has_the_podspec(case: &Case, function: &Object, deployment: &Object, sum: u64) -> Verdict {
    let mut pod = function.spec["podspec"].clone();
    let container = &mut pod["containers"][0];
    let mut resources = function.spec["resources"].clone();
    json_patch::merge(&mut resources, container.get("resources").unwrap_or(&json!({})));
    container["resources"] = resources;
    let mut own = container["env"].as_array().cloned().unwrap_or_default();
    for variable in function.spec["env"].as_array().into_iter().flatten() {
        own.retain(|own| own["name"] != variable["name"]);
        own.push(variable.clone());
    }
    container["env"] = own
        .into_iter()
        .chain([json!({"name": "RESOURCE_VERSION_COUNT", "value": sum.to_string()})])
        .collect();
    let wanted = json!({"metadata": {"labels": inherited_labels(function)}, "spec": {"template": {"spec": pod}}});
    let built = json!(deployment);
    require(contains(&built, &wanted), || {
        "its Deployment lacks something that it asks for".into()
    })?;

    // The server gives these a default, or ebb does.
    let defaulted = [
        "/lifecycle",
        "Policy",
        "Seconds",
        "/securityContext",
        "/schedulerName",
        "Path",
        "/name",
        "/envFrom",
    ];
    let mut dropped = case.truth.ever_set.iter().filter(|path| {
        wanted.pointer(path).is_none() && !defaulted.iter().any(|end| path.ends_with(end))
    });
    let left = dropped.find(|path| built.pointer(path).is_some());
    left.map_or(Ok(()), |path| Err(format!("its Deployment still has {path}")))
}

fn inherited_labels(function: &Object) -> Labels {
    let ebbs = |key: &str| {
        key.starts_with("fission.io/") || key.starts_with("executor") || key.starts_with("function")
    };
    function
        .metadata
        .labels
        .iter()
        .filter(|(key, _)| !ebbs(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn reference_sum(model: &Model, function: &Object) -> Option<u64> {
    let versions = [Kind::Secret, Kind::ConfigMap].into_iter().flat_map(|kind| {
        function.spec[kind.plural()].as_array().into_iter().flatten().map(move |reference| {
            let name =
                ObjectName::new(function.metadata.namespace.clone(), reference["name"].as_str()?);
            Some(model.api.get(kind, &name)?.metadata.resource_version.0)
        })
    });
    let listed = |name: &Value| {
        function.spec["secrets"]
            .as_array()
            .is_some_and(|all| all.iter().any(|it| it["name"] == *name))
    };
    let keys = function.spec["env"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|variable| &variable["valueFrom"]["secretKeyRef"]);
    let of_variables = keys.filter(|key| key.is_object() && !listed(&key["name"])).map(|key| {
        let name = ObjectName::new(function.metadata.namespace.clone(), key["name"].as_str()?);
        let version = model.api.get(Kind::Secret, &name).map(|it| it.metadata.resource_version.0);
        version.or((key["optional"] == true).then_some(0))
    });
    versions.chain(of_variables).sum()
}

/// Whether everything in `wanted` is in `actual`, empty and negative values aside.
fn contains(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, wanted)| {
            let false_counts = ["allowPrivilegeEscalation", "automountServiceAccountToken"]
                .contains(&key.as_str());
            contains(&actual[key], wanted)
                && (!false_counts || wanted.is_null() || actual[key] == *wanted)
        }),
        Value::Array(items) => items.iter().all(|wanted| {
            contains(&Value::Null, wanted)
                || actual
                    .as_array()
                    .is_some_and(|actual| actual.iter().any(|item| contains(item, wanted)))
        }),
        _ => {
            actual == wanted
                || wanted.is_null()
                || *wanted == ""
                || (*wanted == false && actual.is_null())
                || wanted.as_i64().is_some_and(i64::is_negative)
        }
    }
}
