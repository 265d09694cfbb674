//! What clusters other than the local one need.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Ebb, Etcd, Site, binary, container, output_of, request, strategy, until};

#[test]
fn a_new_function_gets_no_variables_for_its_namespaces_services() {
    let site = Site::new();
    let ebb = site.start(&[]);
    site.create(
        "services",
        &json!({"metadata": {"name": "other"}, "spec": {"ports": [{"port": 80}]}}),
    );
    let script = "echo -n port $OTHER_SERVICE_PORT >/tmp/index.html; httpd -f -p 8080 -h /tmp";
    let mut spec = container(8080, &json!({"command": ["sh", "-c", script]}));
    ebb.await_answer(&site.function("plain", &spec), "port");
    spec["podspec"]["enableServiceLinks"] = true.into();
    ebb.await_answer(&site.function("linked", &spec), "port 80");
}

#[test]
fn a_function_has_an_hpa_only_while_its_bounds_leave_a_choice() {
    let site = Site::new();
    let ebb = site.start(&[]);
    let function = site.function("web", &strategy(&json!({"MaxScale": 1})));
    ebb.await_answer(&function, "hello");
    let (pods, autoscalers) = (site.pods(), || site.list("horizontalpodautoscalers").len());
    assert_eq!(autoscalers(), 0);
    for (max, count) in [(2, 1), (1, 0)] {
        site.edit("web", &strategy(&json!({"MaxScale": max})));
        until("the HPA to follow", || autoscalers() == count);
    }
    assert_eq!(site.pods(), pods);
}

/// The local API server enforces the rule on owner references that OpenShift's does.
#[test]
fn without_the_right_to_block_a_functions_deletion_the_cause_is_named() {
    let site = Site::new();
    site.forbid(&["functions/finalizers"]);
    let ebb = site.start(&[]);
    let function = site.function("web", &json!({}));
    ebb.address(&function).assert(400, "finalizers");
    site.forbid(&[]);
    ebb.await_answer(&function, "hello");
}

/// The chart's manifests, with leases on and with these further arguments of Helm's.
fn rendered(more: &[&str]) -> String {
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
    let arguments = ["template", chart, "--kube-version=1.30.0", "--set=leases.enabled=true"];
    output_of(Command::new("helm").args(arguments).args(more))
}

#[test]
fn the_charts_etcd_gets_its_quota_in_bytes() {
    let store = "--set=leases.store=etcd";
    assert!(rendered(&[store]).contains("--quota-backend-bytes=2147483648\n"));
    let raised = rendered(&[store, "--set=leases.etcd.quotaMiB=3072"]);
    assert!(raised.contains("--quota-backend-bytes=3221225472\n"));
}

#[test]
fn on_openshift_the_chart_leaves_the_user_id_to_the_cluster() {
    assert!(rendered(&[]).contains("runAsUser"));
    for sign in ["--set=openShift=true", "--api-versions=security.openshift.io/v1"] {
        let manifests = rendered(&[sign]);
        assert!(!manifests.contains("runAsUser") && manifests.contains("runAsNonRoot: true"));
    }
}

#[test]
fn the_pause_in_a_retry_after_header_is_kept() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let _ebb = Ebb::spawn("", &[("KUBECONFIG", file.path().to_str().unwrap())]);
    let mut listings = Vec::new();
    for mut stream in server.incoming().flatten() {
        let mut head = BufReader::new(&stream).lines().map_while(Result::ok);
        let line = head.next().unwrap_or_default();
        head.find(String::is_empty);
        let (status, body) = match line.starts_with("GET /version") {
            true => ("200 OK", r#"{"gitVersion": "v1.34.0"}"#),
            false => (
                "429 Too Many Requests\r\nretry-after: 6",
                "Too many requests, please try again later.",
            ),
        };
        listings.extend(line.contains("/functions").then(Instant::now));
        _ = write!(
            stream,
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        if let [first, second] = listings[..] {
            return assert!(second - first >= Duration::from_secs(6), "{:?}", second - first);
        }
    }
}

#[test]
fn ebbs_own_lack_of_descriptors_is_not_blamed_on_the_pod() {
    let site = Site::new();
    site.expose("web", &json!({}), &json!({}));
    let ebb = site.start(&[]);
    until("the pod to listen", || {
        ebb.report("web")["phase"] == "serving" && ebb.report("web")["listening"] != false
    });
    let mut client = TcpStream::connect(&ebb.gateway).unwrap();
    let mut lines = BufReader::new(client.try_clone().unwrap()).lines().map(Result::unwrap);
    let mut get = |path: &str| write!(client, "HEAD {path} HTTP/1.1\r\nhost: h\r\n\r\n").unwrap();
    get("/absent/absent/");
    lines.find(String::is_empty);
    let limit = |soft: &str| {
        output_of(
            Command::new("prlimit")
                .args([format!("--pid={}", ebb.id()), format!("--nofile={soft}:")]),
        )
    };
    limit("3");
    get(&format!("/{}/web/", site.namespace));
    client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let status = lines.next().unwrap();
    limit("1024");
    assert!(status.contains("503"), "{status}");
    let report = ebb.report("web");
    assert_eq!([&report["refusingPort"], &report["reason"]], [&Value::Null; 2]);
    request("GET", &ebb.url("web/"), &[], "").assert(200, "");
}

#[test]
fn a_user_for_an_etcd_that_has_authentication_off_is_no_obstacle() {
    let etcd = Etcd::start(1);
    let ebb = etcd.ebb(&[("EBB_ETCD_USER", "ebb"), ("EBB_ETCD_PASSWORD", "secret")]);
    ebb.await_ready();
    request("PUT", &format!("{}/v1/leases/a", ebb.api), &[], "").assert(201, "");
}

#[test]
fn an_opentelemetry_setting_that_is_valid_and_not_supported_gets_a_warning() {
    let etcd = Etcd::start(1);
    let ebb = etcd.ebb(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_TRACES_SAMPLER", "xray"),
    ]);
    ebb.await_ready();
    for variable in ["OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_TRACES_SAMPLER"] {
        assert_eq!(ebb.await_log(variable)["level"], "WARN");
    }
}

#[test]
fn a_certificate_of_version_1_is_refused_for_that_reason() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        "req -new -newkey rsa:2048 -nodes -subj /CN=ebb -keyout key -out request",
        "x509 -req -in request -signkey key -out certificate",
    ] {
        output_of(Command::new("openssl").args(arguments.split(' ')).current_dir(&folder));
    }
    let flags = "serve --no-functions --etcd https://127.0.0.1:1 --etcd-ca certificate --etcd-cert certificate --etcd-key key --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0";
    let output =
        Command::new(binary()).args(flags.split(' ')).current_dir(&folder).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.contains("X.509 version 1"), "{error}");
}
