use std::io::BufReader;

use serde_json::json;

use crate::harness::{Site, container, until};

#[test]
fn a_real_run_replays_to_the_same_commands_and_keeps_no_secret() {
    let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
    let path = folder.path().join("ebb.jsonl");
    let recording = [("EBB_RECORD", path.to_str().unwrap())];
    let ebb = site.start(&recording);
    let annotations = json!({"note": "MARKER-annotation"});
    site.create("secrets", &json!({"metadata": {"name": "db", "annotations": annotations}, "stringData": {"KEY": "MARKER-secret"}}));
    let app = |greeting: &str| {
        container(
            8080,
            &json!({"env": [{"name": "GREETING", "value": greeting}], "args": ["MARKER-argument"]}),
        )
    };
    let mut manifest = Site::manifest("hello", &app("MARKER-variable"));
    manifest["metadata"]["annotations"] = annotations;
    manifest["spec"]["secrets"] = json!([{"namespace": site.namespace, "name": "db"}]);
    let function = site.create("functions", &manifest);
    ebb.await_answer(&function, "MARKER-variable");
    site.edit("hello", &app("MARKER-edited"));
    ebb.await_answer(&function, "MARKER-edited");
    site.edit("hello", &json!({"idletimeout": 1}));
    ebb.await_phase("hello", "asleep");
    site.edit("hello", &container(8080, &json!({"command": ["MARKER-no-such-program"]})));
    until("the pod's fault", || {
        ebb.address(&function).status == 400 || ebb.report("hello")["reason"].is_string()
    });
    let log = ebb.log();
    drop(ebb);

    // The restart after a crash keeps the recording of that crash.
    let _ebb = site.start(&recording);
    let crashed = std::fs::read_to_string(folder.path().join("ebb.jsonl.1")).unwrap();
    assert!(crashed.contains("GREETING") && crashed.contains("masked-"));
    assert!(!crashed.contains("MARKER") && !log.contains("MARKER"));
    let replay = ebb_sim::replay(BufReader::new(crashed.as_bytes()), |_| {}).unwrap();
    assert!(replay.commands > 30, "{replay}");
}

#[test]
fn a_recording_stops_at_its_limit_and_says_so() {
    let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
    let path = folder.path().join("ebb.jsonl");
    let ebb = site.start(&[("EBB_RECORD", path.to_str().unwrap()), ("EBB_RECORD_LIMIT", "1")]);
    for _ in 0..12 {
        ebb.tap(&"a".repeat(100_000)).assert(404, "");
    }
    assert_eq!(ebb.log_lines("reached --record-limit").len(), 1);
    let recording = std::fs::read(&path).unwrap();
    assert!((900_000..=1 << 20).contains(&recording.len()));
    assert!(ebb_sim::replay(&recording[..], |_| {}).unwrap().to_string().contains("size limit"));
}
