//! Three proxies in front of one program. ebb and nginx share a pod of it, and the router has another.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Fission, Site, find, free_address, request, until};
use crate::load::{self, Round, Until, of_each};
use crate::meter::Process;
use crate::report::{Target, compare};

const CLIENTS: usize = 32;
/// A round's figure depends on which programs share a core in it, so there are many.
const ROUNDS: usize = 31;
const ROUND: Until = Until::Time(Duration::from_secs(1));

pub(crate) fn run() {
    let fission = Fission::install_if_built();
    let site = fission.as_ref().map_or_else(Site::new, |fission| fission.site.neighbour());
    match &fission {
        Some(fission) => {
            let mut manifest = fission.manifest("web", &json!({}));
            manifest["metadata"]["annotations"] = json!({"ebb/expose": "true"});
            site.create("functions", &manifest);
        }
        None => site.expose("web", &json!({}), &json!({})),
    }
    let ebb = site.start(&[("EBB_LOG_LEVEL", "info")]);
    ebb.await_phase("web", "serving");
    request("GET", &ebb.url("web/small"), &[], "").assert(200, "");
    let pod = site.list("pods")[0]["status"]["podIP"].take();

    let (folder, listen) = (tempfile::tempdir().unwrap(), free_address());
    std::fs::write(folder.path().join("nginx.conf"), nginx(&listen, pod.as_str().unwrap()))
        .unwrap();
    let mut nginx = Command::new("nginx")
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(folder.path())
        .spawn()
        .unwrap();
    until("nginx", || request("GET", &format!("http://{listen}/"), &[], "").status == 200);

    let mut proxies = vec![
        ("", ebb.gateway.clone(), format!("/{}/web/small", site.namespace), Process(ebb.id()), 0.0),
        ("nginx", listen, "/small".to_owned(), Process(nginx.id()), 1.25),
    ];
    if let Some(fission) = &fission {
        fission.function(
            "small",
            &json!({"container": {"env": [{"name": "SMALL", "value": "always"}]}}),
        );
        fission.await_answer("small");
        let is_router = |pod: &serde_json::Value| pod["metadata"]["labels"]["svc"] == "router";
        let router = find("the router", || fission.home.list("pods").into_iter().find(is_router));
        let address = format!("{}:8888", router["status"]["podIP"].as_str().unwrap());
        proxies.push((
            "Fission's router",
            address,
            "/small".to_owned(),
            Process::find("--routerPort"),
            0.33,
        ));
    }
    let mut rounds: Vec<Vec<Round>> = proxies.iter().map(|_| Vec::new()).collect();
    for _ in 0..ROUNDS {
        for ((_, address, path, process, _), rounds) in proxies.iter().zip(&mut rounds) {
            let request = format!(
                "GET {path} HTTP/1.1\r\nhost: localhost\r\nuser-agent: bench\r\naccept: */*\r\n\r\n"
            );
            rounds.push(load::http(address, CLIENTS, ROUND, &[*process], |_| request.clone()));
        }
    }
    for ((peer, .., target), theirs) in proxies.iter().zip(&rounds).skip(1) {
        let row = |work, figure: fn(&Round) -> f64, target| {
            compare(work, of_each(&rounds[0], figure), peer, of_each(theirs, figure), target)
        };
        row(
            "Gateway, warm, small answers: CPU of each, µs",
            |it| it.cpu_micros,
            Target::AtMost(*target),
        );
        row("… a second", |it| it.per_second, Target::None);
    }
    nginx.kill().unwrap();
    nginx.wait().unwrap();
}

/// One worker, which keeps its connections, logs nothing and adds the headers that ebb does.
fn nginx(listen: &str, pod: &str) -> String {
    format!(
        r#"daemon off; master_process off; pid nginx.pid; events {{ }}
        http {{
          access_log off; keepalive_requests 100000000;
          upstream pod {{ server {pod}:8080; keepalive {CLIENTS}; keepalive_requests 100000000; }}
          server {{
            listen {listen};
            location / {{
              proxy_pass http://pod; proxy_http_version 1.1; proxy_set_header Connection "";
              proxy_set_header Host $host; proxy_set_header Via "1.1 nginx";
              proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;
              proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Prefix /namespace/web;
            }}
          }}
        }}"#
    )
}
