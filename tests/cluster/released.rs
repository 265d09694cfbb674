//! The flags, routes and etcd keys of a released ebb keep working.
//!
//! With `EBB_TEST_PIN` set to a folder, these tests write there what they would have compared. That
//! is how the files in `tests/released` are made, with a release's binary as `EBB_TEST_BINARY`.

#[path = "../released/contains.rs"]
mod contains;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::harness::{Etcd, Site, ebb, request, until};

#[track_caller]
fn compare_with_release(file: &str, present: &Value) {
    if let Some(folder) = std::env::var_os("EBB_TEST_PIN") {
        std::fs::write(Path::new(&folder).join(file), format!("{present:#}\n")).unwrap();
    }
    let path = format!("{}/released/v1/{file}", env!("CARGO_MANIFEST_DIR"));
    let released = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    contains::assert_contains(present, &released, file);
}

#[test]
fn each_command_keeps_its_flags_with_their_variables_and_defaults() {
    let mut commands = Map::new();
    collect_flags(&[], &mut commands);
    compare_with_release("flags.json", &commands.into());
}

fn collect_flags(command: &[&str], commands: &mut Map<String, Value>) {
    let help = String::from_utf8(ebb(&[command, &["-h"]].concat()).stdout).unwrap();
    let mut flags = Map::new();
    for section in help.split("\n\n").filter(|section| !section.starts_with("Example")) {
        for entry in entries(section) {
            let (name, words) = entry.split_once("  ").unwrap_or((&entry, ""));
            if !section.starts_with("Commands:") {
                let noted = |label| Some(words.split_once(label)?.1.split_once(['=', ']'])?.0);
                flags.insert(name.into(), json!([noted("[env: "), noted("[default: ")]));
            } else if name != "help" {
                collect_flags(&[command, &[name]].concat(), commands);
            }
        }
    }
    commands.insert([&["ebb"], command].concat().join(" "), flags.into());
}

/// The entries under one heading of a help text, each on one line.
fn entries(section: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in section.lines().filter(|line| line.starts_with("  ")) {
        match entries.last_mut() {
            Some(entry) if line.starts_with("        ") => {
                *entry += if entry.contains("  ") { " " } else { "  " };
                *entry += line.trim();
            }
            _ => entries.push(line.trim().to_owned()),
        }
    }
    entries
}

/// In order: a method, a path and a body. `NS` stands for the namespace.
const CALLS: [(&str, &str, &str); 28] = [
    ("GET", "/healthz", ""),
    ("GET", "/readyz", ""),
    ("PUT", "/v1/leases/job", r#"{"ttlSeconds": 600}"#),
    ("PUT", "/v1/leases/job", ""),
    ("PUT", "/v1/leases/bad!", ""),
    ("POST", "/v1/leases/job/keepalive", ""),
    ("POST", "/v1/leases/absent/keepalive", ""),
    ("GET", "/v1/leases/job", ""),
    ("GET", "/v1/leases?limit=1", ""),
    ("DELETE", "/v1/leases/job?ifUnknown=true", ""),
    ("DELETE", "/v1/leases/job", ""),
    ("POST", "/v1/call/NewLease", "any id"),
    ("POST", "/v1/call/KeepAlive", "any id"),
    ("POST", "/v1/call/DelLease", "any id"),
    ("POST", "/v1/call/KeepAlive", "any id"),
    ("POST", "/v1/call/CreatePATService", "{}"),
    ("POST", "/v1/functions/NS/web/wake", ""),
    ("GET", "/v1/functions/NS/web", ""),
    ("GET", "/v1/functions?namespace=NS", ""),
    ("GET", "/v1/functions/NS/absent", ""),
    ("DELETE", "/v1/functions", ""),
    ("POST", "/v2/getServiceForFunction", r#"{"metadata": {"namespace": "NS", "name": "web"}}"#),
    ("POST", "/v2/getServiceForFunction", r#"{"metadata": {"namespace": "NS", "name": "no"}}"#),
    ("POST", "/v2/tapServices", "[]"),
    ("POST", "/v2/tapService", ""),
    ("POST", "/v2/unTapService", ""),
    ("POST", "/v2/ensureCapacity", ""),
    ("GET", "/v2/debugInfo", ""),
];

#[test]
fn each_route_answers_as_it_did() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[("EBB_ETCD", &etcd.urls()), ("EBB_API_TOKEN", "token")]);
    let send = |method: &str, path: &str, body: &str| {
        let [path, body] = [path, body].map(|text| text.replace("NS", &site.namespace));
        request(method, &format!("{}{path}", ebb.api), &[("authorization", "Bearer token")], &body)
    };
    until("the function and the leases", || {
        let report = send("GET", "/v1/functions/NS/web", "").json();
        report["phase"] == "serving" && send("GET", "/v1/leases", "").status == 200
    });
    let uid = site.get("functions", "web")["metadata"]["uid"].as_str().unwrap().to_owned();
    let workload = site.workload("web");
    let names = [
        (&workload, "WORKLOAD"),
        (&site.namespace, "NS"),
        (&uid, "UID"),
        (&ebb.gateway, "GATEWAY"),
    ];
    let answers = CALLS.map(|(method, path, body)| {
        let reply = send(method, path, body);
        let text = names.iter().fold(reply.body, |text, (name, word)| text.replace(*name, word));
        let mut answer = serde_json::from_str(&text).unwrap_or(Value::String(text));
        keep_only_the_types_of_varying_fields(&mut answer);
        json!({"call": format!("{method} {path} {body}").trim(), "status": reply.status, "type": reply.content_type, "answer": answer})
    });
    compare_with_release("routes.json", &json!(answers[..]));
}

fn keep_only_the_types_of_varying_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(keep_only_the_types_of_varying_fields),
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "remainingSeconds" | "sleepsInSeconds" if value.is_u64() => *value = json!(0),
                    "token" if value.is_string() => *value = json!(""),
                    "heldBy" if value.is_array() => *value = json!([]),
                    "autoscalerProblem" if value.is_string() => *value = Value::Null,
                    _ => keep_only_the_types_of_varying_fields(value),
                }
            }
        }
        _ => {}
    }
}

#[test]
fn the_leases_that_a_released_ebb_stored_are_served_and_its_ends_release() {
    let (site, etcd) = (Site::new(), Etcd::start(1));
    let keys: BTreeMap<String, String> =
        serde_json::from_str(include_str!("../released/v1/etcd.json")).unwrap();
    keys.iter().for_each(|(key, value)| _ = etcd.control(&["put", key, value]));
    for lease in ["live", "ended"] {
        let mut manifest = Site::manifest(lease, &json!({}));
        manifest["metadata"]["labels"] = json!({"ebb/lease": lease});
        site.create("functions", &manifest);
    }
    let ebb = site.start(&[("EBB_ETCD", &etcd.urls()), ("EBB_LEASE_TERM", "2s")]);
    until("the ended lease's Function to go", || site.get("functions", "ended").is_null());
    ebb.post("/v1/leases/live/keepalive", "").assert(200, r#""ttlSeconds":3600"#);
    ebb.get("/v1/leases/job%2F7").assert(200, r#""ttlSeconds":300"#);
    ebb.get("/v1/leases/ended").assert(404, "");
    assert_eq!(ebb.report("live")["leaseStanding"], "live");
}
