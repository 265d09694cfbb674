//! `ebb run` and its fellows, under the cluster's own kubeconfig.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::harness::{Shell, Site, request, sample_image, until};

#[test]
fn a_function_is_run_called_updated_explained_and_deleted() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let (shell, run) =
        (Shell(&site, &ebb), format!("run web --image {} --port 8080", sample_image()));
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "s3cret\n").unwrap();
    let mut watch = shell.spawn("list --watch");
    let url = shell.run(
        &format!("{run} -e GREETING=a=b --token-file {}", token.path().display()),
        0,
        "is created",
    );
    assert_eq!(url, ebb.url("web/\n"));
    let get = |token| request("GET", url.trim(), &[("authorization", token)], "");
    get("Bearer s3cret").assert(200, r#""greeting":"a=b""#);
    shell.run("logs web --prefix", 0, "] starting\n");
    shell.run("why web", 0, "Held by:  its idle time");
    shell.run("list", 0, "web    serving   1/1");

    let update = format!("{run} -e GREETING=new --max 3 --ready-path ready --idle 2s --timeout 1s");
    shell.run(&update, 0, "is updated");
    get("Bearer s3cret").assert(200, r#""greeting":"new""#);
    get("").assert(401, "");
    shell.run(&update, 0, "is unchanged");
    assert_eq!(
        site.get("functions", "web")["spec"]["resources"],
        json!({"requests": {"cpu": "100m"}})
    );
    ebb.await_phase("web", "asleep");
    shell.run("why web", 0, "web is asleep");
    shell.run(&format!("{update} -- again"), 0, "is updated");
    assert_eq!(ebb.metric("fission_function_cold_starts_total"), 2);
    shell.run("wake web", 0, "function web is awake");
    shell.run(&format!("{update} --no-token"), 0, "is updated");
    until("the token to be dropped", || get("").status == 200);
    let listed: Value = serde_json::from_str(&shell.run("list -o json", 0, "")).unwrap();
    assert_eq!(listed["items"][0]["url"], url.trim());

    shell.run("delete web", 0, "function web is deleted");
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    let phases: Vec<_> = lines
        .map(|line| line.split_whitespace().nth(1).unwrap().to_owned())
        .take_while(|phase| phase != "deleted")
        .collect();
    assert!(phases[0] == "PHASE" && phases.contains(&"serving".into()), "{phases:?}");
    watch.kill().and_then(|()| watch.wait()).unwrap();
    shell.run("delete web", 1, "there is no function web");
    shell.run("delete web --ignore-not-found", 0, "");
}

#[test]
fn a_mistake_gets_its_cause_and_an_exit_code() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let shell = Shell(&site, &ebb);
    shell.run("run web --image x --port 0", 2, "--port");
    shell.run("run Web --image x --port 80", 2, "lower-case");
    shell.run("run web --image x --port 80 --min 3 --max 2", 2, "--max is below --min");
    for memory in ["lots", "256m", "256", "512Ki"] {
        shell.run(&format!("run web --image x --port 80 --memory {memory}"), 2, "such as 256Mi");
    }
    shell.run("run web --image x --port 80 --memory 0.5Gi --cpu 250m --dry-run", 0, "0.5Gi");
    shell.run("run web --image x --port 80 -e A=1 -e A=2", 2, "twice");
    shell.run("run web --image x --port 80 --context absent", 1, "absent");
    shell.run("run web --image x --port 80 --dry-run --lease job -- a b", 0, "ebb/lease: job");
    assert!(site.list("functions").is_empty());
    shell.run("run web --image x --port 80 --secret db", 1, "MissingReference: Secret db");
    shell.run("wake web", 1, "Secret db");
    shell.run("why absent", 1, "does not exist");
    shell.run("list --server http://127.0.0.1:1", 1, "cannot reach ebb");
}
