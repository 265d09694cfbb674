//! What users stored with a released ebb still opens whole.
//!
//! The files in `v1` were written by the binaries of commit `317cfbc`, and must never be edited.
//! `tests/cluster/released.rs` checks those of them that need real servers.

use std::time::Duration;

use ebb_core::api::{Request, Response, Verb};
use ebb_core::recording::Line;
use ebb_core::{Command, Config, Core, Input, Time};
use serde_json::{Value, json};

mod contains;

use contains::assert_contains;

#[test]
fn a_scenario_is_read_whole_and_keeps_every_promise() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/released/v1/scenario.yaml");
    let scenario = ebb_sim::Scenario::read(path).unwrap();
    let [written, read]: [Value; 2] = [include_str!("v1/scenario.yaml"), &scenario.to_string()]
        .map(|yaml| serde_saphyr::from_str(yaml).unwrap());
    assert_contains(&read, &written, "the scenario");
    scenario.run().unwrap();
}

/// A later release may decide differently, so the commands are read but not compared.
#[test]
fn every_line_of_a_recording_is_read_whole_and_its_inputs_are_taken() {
    let (mut core, mut inputs) = (None, 0);
    for text in include_str!("v1/recording.jsonl").lines() {
        let line: Line = serde_json::from_str(text).unwrap();
        assert_contains(&json!(line), &serde_json::from_str(text).unwrap(), "a line");
        match line {
            Line::Header { at, config, .. } => core = Some(Core::new(at, config)),
            Line::Input(at, input) => {
                core.as_mut().unwrap().handle(at, input);
                inputs += 1;
            }
            _ => {}
        }
    }
    assert!(inputs > 100);
}

/// The function `single` has a maximum of 1, so its HPA goes, and its `MinScale` is noted on its Deployment.
#[test]
fn the_objects_of_a_released_ebb_are_taken_over_with_no_write_but_to_drop_a_useless_hpa() {
    let writes =
        writes_on(&serde_json::from_str::<Vec<_>>(include_str!("v1/objects.json")).unwrap());
    let sent = Vec::from_iter(writes.iter().map(Request::permission));
    assert_eq!(sent, [("patch", "deployments"), ("delete", "horizontalpodautoscalers")]);
    assert!(writes.iter().all(|write| write.name().unwrap().starts_with("container-single-")));
    let Verb::Patch { patch, .. } = &writes[0].verb else { unreachable!() };
    assert_eq!(patch["spec"], Value::Null);
    assert!(patch["metadata"]["annotations"]["ebb/applied"].as_str().unwrap().contains("minScale"));
}

/// The writes that a core begins in its first minute on a cluster that has these objects.
fn writes_on(objects: &[Value]) -> Vec<Request> {
    let mut config = Config::default();
    config.namespaces = Some(["team".into()].into());
    let (mut core, mut now, mut writes) = (Core::new(Time::ZERO, config), Time::ZERO, Vec::new());
    while now < Time::ZERO + Duration::from_secs(60) {
        while let Some(command) = core.poll_command() {
            let Command::Request { id, request } = command else { continue };
            for response in answer(&request, objects) {
                core.handle(now, Input::Response { request: id, response });
            }
            if request.is_write() {
                writes.push(request);
            }
        }
        now = now + Duration::from_millis(100);
        core.handle(now, Input::Timeout);
    }
    writes
}

fn answer(request: &Request, objects: &[Value]) -> Vec<Response> {
    let body = match request.verb {
        Verb::Release => json!({"gitVersion": "v1.34.3"}),
        Verb::List { .. } => {
            let items = objects.iter().filter(|object| object["kind"] == json!(request.kind));
            json!({"metadata": {"resourceVersion": "100000"}, "items": Vec::from_iter(items)})
        }
        Verb::Watch { .. } => return vec![Response::Watching],
        _ => return Vec::new(),
    };
    request.decode(200, body.to_string().as_bytes())
}
