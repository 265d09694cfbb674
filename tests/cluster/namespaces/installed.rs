//! The chart's `namespaceSelector`, with two replicas.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Load, Site, output_of, request, until};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

#[test]
fn a_move_to_a_selector_keeps_what_it_selects_and_leaving_or_uninstalling_loses_no_request() {
    let home = Site::alone();
    let [stays, leaves, unselected] = [(); 3].map(|()| home.neighbour());
    let helm = |line: &str| {
        let flags = ["-n", &home.namespace, "--wait", "--timeout=3m"];
        output_of(Command::new("helm").args(line.split(' ')).args(flags))
    };
    let upgrade = |scope: &str| {
        let values =
            "image.tag=local,functions.enabled=false,services.enabled=true,services.proxyLag=2s";
        helm(&format!("upgrade --install r {CHART} --skip-crds --set {values},{scope}"))
    };
    let deploy = |site: &Site| {
        site.deployment("web", &json!({}));
        site.service("web", &json!({}));
        site.users_objects()
    };
    let is_given_back = |site: &Site| {
        let objects = site.users_objects().to_string();
        !["-ebb-", "ebb/proxied", "ebb/asleep", r#""replicas":0"#]
            .iter()
            .any(|it| objects.contains(it))
    };
    let await_sleep = |site: &Site| site.await_replicas("deployments", "web", 0);

    [&stays, &unselected].into_iter().for_each(|site| _ = deploy(site));
    stays.join(&home);
    upgrade(&format!("namespaces={{{},{}}}", stays.namespace, unselected.namespace));
    [&stays, &unselected].into_iter().for_each(await_sleep);
    upgrade(&format!("namespaceSelector={}", home.selector()));
    assert!(is_given_back(&unselected) && !is_given_back(&stays));

    let before = deploy(&leaves);
    leaves.join(&home);
    await_sleep(&leaves);
    assert_eq!(leaves.claim(), format!("{}/r", home.namespace));
    let urls = [&stays, &leaves].map(|site| format!("http://{}/small", site.host("web")));
    let requests = Load::start(4, move |connection, number| match number {
        0 | 1 => connection.send("GET", &urls[number]),
        _ => request("GET", &urls[number - 2], &[], ""),
    });
    leaves.leave();
    until("the Service to be given back", || leaves.users_objects() == before);
    let narrowed = [
        "upgrade",
        "r",
        CHART,
        "-n",
        &home.namespace,
        "--reuse-values",
        "--set=grantEverywhere=false",
    ];
    let refusal = Command::new("helm").args(narrowed).output().unwrap().stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("before grantEverywhere=false, bind"));
    upgrade(&format!("namespaces={{{}}}", stays.namespace));
    assert_eq!([stays.claim(), leaves.claim()], [Value::Null, Value::Null]);
    assert!(!is_given_back(&stays));
    upgrade(&format!("namespaceSelector={}", home.selector()));
    until("the claim", || stays.claim().is_string());
    helm("uninstall r");
    requests.assert_none_failed(
        "requests through a namespace's leaving, two upgrades and an uninstall",
    );
    assert!(is_given_back(&stays));
    assert_eq!([stays.claim(), leaves.claim()], [Value::Null, Value::Null]);
}
