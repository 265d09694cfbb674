//! What the core asks of a cluster at its start.

use ebb_core::api::{Kind, Request, Verb};
use ebb_core::{Command, Config, Core, Input, Time};

/// What a core commands once it has heard the server's release.
fn started(release: &str) -> Vec<Command> {
    let mut core = Core::new(Time::ZERO, Config::default());
    let Some(Command::Request { id, request }) = core.poll_command() else {
        panic!("it asks for the release first")
    };
    for response in request.decode(200, format!(r#"{{"gitVersion":"{release}"}}"#).as_bytes()) {
        core.handle(Time::ZERO, Input::Response { request: id, response });
    }
    std::iter::from_fn(|| core.poll_command()).collect()
}

fn requests(commands: Vec<Command>) -> Vec<Request> {
    let request =
        |command| if let Command::Request { request, .. } = command { Some(request) } else { None };
    commands.into_iter().filter_map(request).collect()
}

#[test]
fn a_cluster_older_than_1_30_is_refused_before_anything_is_listed() {
    let commands = started("v1.29.14-eks-1");
    assert!(
        matches!(&commands[..], [Command::Exit { error: Some(error) }] if error.contains("1.30 or later")),
        "{commands:?}"
    );
    assert_eq!(requests(started("v1.30.0+k3s1")).len(), 7);
}

#[test]
fn workloads_are_listed_by_label_and_secrets_by_their_metadata_alone() {
    for list in requests(started("v1.34.3")) {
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
