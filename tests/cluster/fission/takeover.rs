use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::fields::{differences, fields};
use crate::harness::{Fission, Load, Site, guide, pause, until};

const BUILT: [&str; 3] = ["Service", "Deployment", "HorizontalPodAutoscaler"];
const ALL: [&str; 4] = ["Service", "Deployment", "HorizontalPodAutoscaler", "Function"];
/// Fission's executor drops a part of these.
const MANGLED: [&str; 2] = ["dns", "spread"];

/// Creates the Functions, and waits until Fission's executor has built them. Returns how many.
fn populate(fission: &Fission) -> usize {
    let (site, namespace) = (&fission.site, &fission.site.namespace);
    site.create("secrets", &json!({"metadata": {"name": "db"}, "stringData": {"A": "a"}}));
    site.create("configmaps", &json!({"metadata": {"name": "settings"}, "data": {"B": "b"}}));
    let text = include_str!("functions.yaml").replace("NAMESPACE", namespace);
    let specs: BTreeMap<String, Value> = serde_saphyr::from_str(&text).unwrap();
    for (name, spec) in &specs {
        let mut manifest = fission.manifest(name, spec);
        if *name == "labelled" {
            manifest["metadata"]["labels"] = json!({"team": "a"});
            manifest["metadata"]["annotations"] =
                json!({"owner": "a", "kubectl.kubernetes.io/last-applied-configuration": "{}"});
        }
        site.create("functions", &manifest);
        fission.route(name);
    }
    specs.keys().for_each(|name| fission.await_answer(name));
    let sleeper = site.workload("sleeper");
    site.await_field("deployments", &sleeper, "/spec/replicas", &0.into());
    await_calm(site, specs.len());
    specs.len()
}

/// Waits until no pod is coming or going.
fn await_calm(site: &Site, functions: usize) {
    until("the rollouts", || {
        let (deployments, pods) = (site.list("deployments"), site.list("pods"));
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let settled = |it: &Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && ["readyReplicas", "updatedReplicas"]
                    .iter()
                    .all(|key| count(&it["status"][key]) == count(&it["spec"]["replicas"]))
        };
        let wanted: u64 = deployments.iter().map(|it| count(&it["spec"]["replicas"])).sum();
        site.objects().len() == functions * 3
            && deployments.iter().all(settled)
            && pods.len() as u64 == wanted
    });
}

/// The functions that have lost one of these pods.
fn restarted(site: &Site, before: &[Value]) -> BTreeSet<String> {
    let now = site.pods();
    let gone = before.iter().map(|pod| &pod["metadata"]).filter(|pod| !now.contains(&pod["name"]));
    gone.map(|pod| pod["labels"]["functionName"].as_str().unwrap().to_owned()).collect()
}

fn load(fission: &Fission, names: &[&str]) -> Load {
    let urls: Vec<_> = names.iter().map(|name| fission.url(name)).collect();
    Load::start(urls.len(), move |connection, index| connection.send("POST", &urls[index]))
}

#[test]
#[ignore = "needs a build of Fission in EBB_TEST_FISSION"]
fn a_takeover_and_the_way_back_lose_no_request_and_do_what_was_planned() {
    let fission = Fission::install();
    let (site, count) = (&fission.site, populate(&fission));
    let (before, pods) = (fields(site, &ALL), site.list("pods"));
    let summary = fission.follow("Look first");
    assert!(
        summary.contains("Pods that restart or stop: 2. Functions with a fault: 0."),
        "{summary}"
    );
    let plan: Value =
        serde_json::from_str(&fission.shell("ebb plan -n $FUNCTIONS --validate -o json")).unwrap();
    assert_eq!(fields(site, &ALL), before);

    let requests = load(&fission, &["plain", "two", "labelled", "both"]);
    fission.follow("Replace the executor");
    // Outlasts the router's cache, so that it has asked ebb for each.
    pause(65);
    await_calm(site, count);
    requests.assert_none_failed("requests in the takeover");
    assert_eq!(restarted(site, &pods), MANGLED.map(str::to_owned).into());
    assert_eq!(site.get("deployments", &site.workload("sleeper"))["spec"]["replicas"], 0);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut planned = BTreeSet::new();
    for write in plan["writes"].as_array().unwrap() {
        let changes = write["changes"].as_array().unwrap().iter();
        planned.extend(
            changes
                .map(|change| (text(&write["kind"]), text(&write["name"]), text(&change["path"]))),
        );
    }
    let changed = BTreeSet::from_iter(differences(&before, &fields(site, &ALL)));
    println!(
        "{} writes and {} fields were planned",
        plan["writes"].as_array().unwrap().len(),
        planned.len()
    );
    assert_eq!(Vec::from_iter(planned.symmetric_difference(&changed)), Vec::<&(_, _, _)>::new());

    fission.await_answer("sleeper");
    site.delete("functions", "sleeper");
    until("the deletion", || site.get("functions", "sleeper").is_null());
    fission.function("newcomer", &json!({}));
    fission.await_answer("newcomer");
    await_calm(site, count);

    let (requests, pods) = (load(&fission, &["plain", "two", "labelled"]), site.list("pods"));
    fission.follow("Go back");
    until("the adoption", || {
        site.objects()
            .iter()
            .all(|it| it["metadata"]["annotations"]["executorInstanceId"].is_string())
    });
    pause(10);
    await_calm(site, count);
    requests.assert_none_failed("requests on the way back");
    assert_eq!(restarted(site, &pods), ["dns", "newcomer", "spread"].map(str::to_owned).into());
}

#[test]
#[ignore = "needs a build of Fission in EBB_TEST_FISSION"]
fn each_difference_from_fissions_objects_is_in_the_guide() {
    let fission = Fission::install();
    let (site, count) = (&fission.site, populate(&fission));
    let theirs = fields(site, &BUILT);
    fission.shell(
        "kubectl scale deployment executor -n $FISSION --replicas 0
        kubectl wait pods -n $FISSION -l svc=executor --for delete
        kubectl delete services,deployments,hpa -n $FUNCTIONS --all",
    );
    let _ebb = site.start(&[("EBB_START_ASLEEP", "true")]);
    until("ebb's objects", || site.objects().len() == count * 3);

    let rows = guide("How the objects differ")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
    let listed: Vec<_> = rows
        .flat_map(|cell| cell.split('`').step_by(2))
        .map(|field| field.replace('/', "~1"))
        .collect();
    let mut differing = differences(&theirs, &fields(site, &BUILT));
    differing.retain(|(.., path)| path != "/spec/replicas");
    println!("{} of {} fields differ", differing.len(), theirs.len());
    assert!(!differing.is_empty());
    differing.retain(|(.., path)| {
        !path.split('/').any(|part| listed.iter().any(|field| part.ends_with(field)))
    });
    assert_eq!(differing, []);
}
