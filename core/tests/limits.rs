//! What the core asks of a cluster at its start, and what it refuses.

use ebb_core::api::{Kind, ObjectName, Request, Verb};
use ebb_core::{Answer, Call, CallId, Command, Config, Core, Input, Reason, Time};

/// A core that has heard the server's release, and what it then commanded.
fn started(release: &str) -> (Core, Vec<Command>) {
    let mut core = Core::new(Time::ZERO, Config::default());
    let Some(Command::Request { id, request }) = core.poll_command() else {
        panic!("it asks for the release first")
    };
    for response in request.decode(200, format!(r#"{{"gitVersion":"{release}"}}"#).as_bytes()) {
        core.handle(Time::ZERO, Input::Response { request: id, response });
    }
    let commands = std::iter::from_fn(|| core.poll_command()).collect();
    (core, commands)
}

fn requests(commands: Vec<Command>) -> Vec<Request> {
    let request =
        |command| if let Command::Request { request, .. } = command { Some(request) } else { None };
    commands.into_iter().filter_map(request).collect()
}

/// How many calls it takes until one is refused as too many.
fn calls_until_refused(name: impl Fn(u64) -> String) -> Option<u64> {
    let (mut core, _) = started("v1.34.3");
    (1..100_000).find(|&number| {
        let call = Call::Address { function: ObjectName::new("default", name(number)), uid: None, trace: None };
        core.handle(Time::ZERO, Input::Call { id: CallId(number), call });
        std::iter::from_fn(|| core.poll_command())
            .any(|command| matches!(command, Command::Answer { answer: Answer::Failed(cause), .. } if cause.reason == Reason::Overloaded))
    })
}

#[test]
fn a_cluster_older_than_1_30_is_refused_before_anything_is_listed() {
    let (_, commands) = started("v1.29.14-eks-1");
    assert!(
        matches!(&commands[..], [Command::Exit { error: Some(error) }] if error.contains("1.30 or later")),
        "{commands:?}"
    );
    assert_eq!(requests(started("v1.30.0+k3s1").1).len(), 7);
}

#[test]
fn workloads_are_listed_by_label_and_secrets_by_their_metadata_alone() {
    for list in requests(started("v1.34.3").1) {
        let confidential = matches!(list.kind, Kind::Secret | Kind::ConfigMap);
        assert!(matches!(list.verb, Verb::List { .. }));
        assert_eq!(
            list.headers()[0].1.contains("as=PartialObjectMetadata"),
            confidential,
            "{}",
            list.kind
        );
        let filtered = list.path().contains("labelSelector=executorType%3Dcontainer");
        assert_eq!(filtered, !confidential && list.kind != Kind::Function, "{}", list.kind);
    }
}

#[test]
fn waiting_callers_and_look_ups_are_refused_just_past_their_limits() {
    assert_eq!(calls_until_refused(|_| "one".to_owned()), Some(50_001));
    assert_eq!(calls_until_refused(|number| format!("f{number}")), Some(1_001));
}
