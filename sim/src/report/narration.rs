//! Puts facts into words.

use std::collections::BTreeMap;
use std::time::Duration;

use ebb_core::api::{Kind, ObjectName, Outcome, Refusal, Request, Verb};
use ebb_core::{Answer, Call, CallId, Command, Input, Notice, Time};
use serde_json::{Value, json};

use super::lease_narration::LeaseNarrator;
use super::{owner, service_narration};
use crate::model::Model;
use crate::model::fact::{Actor, Change, Fact, Stage, record, replicas};
use crate::scenario::{Action, Ref, Step};

/// A line, and the function that it is about.
pub(super) type Said = Option<(Option<ObjectName>, String)>;

#[derive(Default)]
pub(super) struct Narrator {
    calls: BTreeMap<CallId, (ObjectName, Time)>,
    /// The last step was a call, whose answer is told even if it comes at once.
    direct: bool,
    leases: LeaseNarrator,
}

impl Narrator {
    pub(super) fn tell(&mut self, model: &Model, fact: &Fact<'_>) -> Said {
        if let Some(text) = self.leases.tell(fact) {
            return Some((None, text));
        }
        if let Some(said) =
            fact.is_for_leases_alone().then_some(None).or_else(|| service_narration::tell(fact))
        {
            return said;
        }
        let general = |text: &str| Some((None, text.to_owned()));
        match *fact {
            Fact::Step { step, first } => {
                self.direct = first && matches!(step.action, Action::Call(_));
                first.then(|| describe_step(step))
            }
            Fact::StepRefused(why) => general(&format!("the API server refuses that: {why}")),
            Fact::Stage(Stage::Healing) => general("the scenario ends, and its faults with it"),
            Fact::Stage(Stage::Quiet) => general("all should have converged"),
            Fact::Stage(Stage::Probing) => general("each function is called once"),
            Fact::Started(_) => general("ebb starts"),
            Fact::Stopped { crashed, .. } => {
                general(if crashed { "ebb is killed" } else { "ebb exits" })
            }
            Fact::Told(_, Input::Call { id, call: Call::Address { function, .. } }, _) => {
                self.calls.insert(*id, (function.clone(), model.now));
                None
            }
            Fact::Told(_, Input::HangUp(id), _) => {
                Some((Some(self.calls.remove(id)?.0), "a caller hangs up".into()))
            }
            Fact::Commanded(_, Command::Answer { call, answer }) => {
                self.describe_answer(model.now, *call, answer)
            }
            Fact::Commanded(
                _,
                Command::Report(
                    notice @ (Notice::Problem(_)
                    | Notice::Mended(_)
                    | Notice::NamespaceJoined(_)
                    | Notice::NamespaceLeaving(_)
                    | Notice::NamespaceLeft(_)
                    | Notice::UnknownLease { .. }
                    | Notice::Contested { .. }),
                ),
            ) => Some((notice.function().cloned(), format!("ebb logs: {notice}"))),
            Fact::Hit(fault, request) if request.is_write() => Some(describe_request(
                model,
                request,
                &format!("meets the fault {}", <&str>::from(fault)),
            )),
            Fact::Served(request, Outcome::Rejected(rejection))
                if request.is_write() && request.kind != Kind::Lease =>
            {
                let why = if rejection.refusal == Refusal::Invalid {
                    rejection.message.clone()
                } else {
                    format!("{:?}", rejection.refusal)
                };
                Some(describe_request(model, request, &format!("is refused: {why}")))
            }
            Fact::Commanded(_, Command::Report(Notice::Leading(leads))) => {
                general(if *leads { "a replica begins to lead" } else { "the leader steps down" })
            }
            Fact::Changed(change, by) if !matches!(change.kind, Kind::Pat | Kind::Lease) => {
                describe_change(change, by).map(|text| (owner(change), text))
            }
            Fact::RequestEnded { function, waited, failure, cold } => {
                describe_visit(waited, failure, cold).map(|text| (Some(function.clone()), text))
            }
            _ => None,
        }
    }

    fn describe_answer(&mut self, now: Time, call: CallId, answer: &Answer) -> Said {
        let (function, arrived) = self.calls.remove(&call)?;
        let text = match answer {
            Answer::Failed(cause) => format!("ebb answers {cause}"),
            _ if arrived < now => "ebb gives the address".to_owned(),
            _ if std::mem::take(&mut self.direct) => "ebb gives the address at once".to_owned(),
            _ => return None,
        };
        Some((Some(function), text))
    }
}

fn describe_visit(waited: Duration, failure: Option<&str>, cold: bool) -> Option<String> {
    let seconds = waited.as_secs_f64();
    match failure {
        Some(why) => Some(format!("a request fails after {seconds:.2}s: {why}")),
        None => cold.then(|| format!("a request reaches a pod after {seconds:.2}s")),
    }
}

/// Quotes the step, much as it was written.
fn describe_step(step: &Step) -> (Option<ObjectName>, String) {
    let (function, detail) = match &step.action {
        Action::Apply(manifest) if manifest.kind == Kind::Function => {
            (Some(manifest.name()), String::new())
        }
        Action::Apply(manifest) => (None, format!(" {} {}", manifest.kind, Ref(manifest.name()))),
        action => {
            let mut detail = json!(action)[<&str>::from(action)].take();
            if let (Some(fields), Some(_)) = (detail.as_object_mut(), action.function()) {
                fields.retain(|key, _| !["function", "service", "name"].contains(&key.as_str()));
            }
            let text =
                detail.to_string().replace("\":", ": ").replace(",\"", ", ").replace('"', "");
            let text =
                text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(&text);
            let bare = text.is_empty() || (detail.is_string() && action.function().is_some());
            (
                action.function().map(|function| function.0.clone()),
                if bare { String::new() } else { format!(" {text}") },
            )
        }
    };
    let about = if step.random { "about " } else { "" };
    let repeats = step.every.map(|every| format!(", {about}every {every}")).unwrap_or_default();
    let until = step.until.map(|until| format!(" until {until}")).unwrap_or_default();
    (function, format!("> {}{detail}{repeats}{until}", <&str>::from(&step.action)))
}

fn describe_request(model: &Model, request: &Request, what: &str) -> (Option<ObjectName>, String) {
    let is_its = |function: &&ebb_core::api::Object| match request.kind {
        Kind::Function => {
            request.name() == Some(&function.metadata.name)
                && request.namespace.as_ref() == Some(&function.metadata.namespace)
        }
        _ => request.name() == Some(&model.workload_of(function).name),
    };
    let (verb, resource) = request.permission();
    let write = match &request.verb {
        Verb::Patch { patch, .. } if resource == "deployments/scale" => {
            format!("scaling to {}", patch["spec"]["replicas"])
        }
        _ => format!("{verb} of {resource}"),
    };
    (
        model.api.all(Kind::Function).find(is_its).map(|function| function.name()),
        format!("ebb's {write} {what}"),
    )
}

fn describe_change(change: &Change, by: Actor) -> Option<String> {
    let kind = if change.kind == Kind::HorizontalPodAutoscaler {
        "HPA".to_owned()
    } else {
        change.kind.to_string()
    };
    let who = match by {
        Actor::User => return None,
        Actor::Cluster if change.kind == Kind::Pod => return describe_pod(change),
        Actor::Ebb | Actor::DeadEbb if change.kind == Kind::Pod => {
            return Some("ebb deletes a drained pod".to_owned());
        }
        Actor::Cluster => {
            return change
                .after
                .is_none()
                .then(|| format!("the garbage collector deletes the {kind}"));
        }
        Actor::Autoscaler => "the HPA",
        Actor::GitOps => "the GitOps controller",
        Actor::Ebb => "ebb",
        Actor::DeadEbb => "the dead ebb's late write",
    };
    let what = match (&change.before, &change.after, change.scaling()) {
        (_, _, Some((from, to))) => format!("scales {from} → {to}"),
        (Some(before), None, _) if !before.metadata.finalizers.is_empty() => {
            format!("removes the finalizer, and the {kind} goes")
        }
        (_, None, _) => format!("deletes the {kind}"),
        (None, Some(after), _) if change.kind == Kind::Deployment => {
            format!("creates the Deployment at {}", replicas(after))
        }
        (None, ..) => format!("creates the {kind}"),
        (Some(before), Some(after), _) if change.kind == Kind::Function => {
            status_change(&before.status, &after.status)?
        }
        _ if change.rolls() => "writes a new pod template".to_owned(),
        _ if change.alters("ebb/fence") => "fences its scale-down".to_owned(),
        _ if change.alters("ebb/history") => "stores what it has learnt".to_owned(),
        (Some(before), Some(after), _)
            if record(before, "ebb/revisions") != record(after, "ebb/revisions") =>
        {
            describe_revisions(&record(after, "ebb/revisions"))
        }
        (Some(before), Some(after), _) => {
            let changed = after
                .spec
                .as_object()?
                .iter()
                .filter(|(key, value)| before.spec[*key] != **value)
                .map(|(key, value)| match key.as_str() {
                    "minReplicas" | "maxReplicas" => format!("{key} to {value}"),
                    "ports" => format!("targetPort to {}", value[0]["targetPort"]),
                    _ => key.clone(),
                });
            let changed = changed.collect::<Vec<_>>().join(", ");
            format!(
                "updates the {kind}'s {}",
                if changed.is_empty() { "metadata" } else { &changed }
            )
        }
    };
    Some(format!("{who} {what}"))
}

fn describe_revisions(revisions: &Value) -> String {
    match revisions["failure"]["reason"].as_str() {
        Some(reason) => format!("records that the update has failed ({reason})"),
        None if revisions["onTrial"] == true => "keeps the revision that served".to_owned(),
        None => "records that the update serves".to_owned(),
    }
}

fn describe_pod(change: &Change) -> Option<String> {
    let Some(pod) = &change.after else { return Some("a pod is gone".to_owned()) };
    let condition = &pod.status["conditions"][0];
    let waiting = &pod.status["containerStatuses"][0]["state"]["waiting"];
    match (condition["type"].as_str(), waiting["reason"].as_str()) {
        _ if pod.metadata.deletion_timestamp.is_some() => None,
        (Some("Ready"), _) => Some("a pod is ready".to_owned()),
        (Some(_), _) => Some("a pod cannot be scheduled".to_owned()),
        _ if pod.status["podIP"].is_string() => Some("a pod runs, and is not ready yet".to_owned()),
        _ if pod.status["phase"] == "Running" => Some("a pod fails its probe".to_owned()),
        (_, reason) => reason.map(|reason| format!("a pod is in {reason}")),
    }
}

fn status_change(before: &serde_json::Value, after: &serde_json::Value) -> Option<String> {
    if before["conditions"] == after["conditions"] {
        return Some(format!("shows it as {} at {}", after["phase"].as_str()?, after["replicas"]));
    }
    let ready = after["conditions"].as_array()?.last()?;
    Some(format!("sets Ready={} ({})", ready["status"].as_str()?, ready["reason"].as_str()?))
}
