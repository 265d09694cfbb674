//! Cold starts of real pods, by three ways in.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Fission, Site, pause, request};
use crate::report::{Samples, Target, compare, state};

const FUNCTIONS: usize = 100;
const SINGLE_WAKES: usize = 50;
const CROWDS: usize = 3;
/// Longer than a crowd takes, so that the node stops no pod while it still has some to start.
const IDLE_SECONDS: u64 = 45;
const PEER: &str = "Fission's router and executor";

struct Wakes {
    one_by_one: Samples,
    /// From when a watch of the benchmark's own showed the pod ready. Below zero, ebb's saw it sooner.
    after_ready: Samples,
    /// The p99 of each crowd.
    at_once: Samples,
    failures: f64,
}

pub(crate) fn run() {
    let Some(fission) = Fission::install_if_built() else { return };
    let names = Vec::from_iter((0..FUNCTIONS).map(|it| format!("f{it}")));
    for part in names.chunks(10) {
        for name in part {
            let mut manifest = fission.manifest(
                name,
                &json!({"idletimeout": IDLE_SECONDS, "podspec": {"terminationGracePeriodSeconds": 0}}),
            );
            manifest["metadata"]["annotations"] = json!({"ebb/expose": "true"});
            fission.site.create("functions", &manifest);
            fission.route(name);
        }
        part.iter().for_each(|name| fission.await_answer(name));
    }
    let stock = measure(&fission.site, &names, |name| fission.url(name));
    fission.follow("Replace the executor");
    let router = measure(&fission.site, &names, |name| fission.url(name));
    fission.shell("kubectl delete deployment executor -n $FISSION --cascade=foreground");
    let ebb = fission.site.start(&[("EBB_LOG_LEVEL", "info")]);
    let gateway = measure(&fission.site, &names, |name| ebb.url(name));

    for (way, ours, target) in [("the gateway", &gateway, 0.75), ("Fission's router", &router, 1.0)]
    {
        compare(
            &format!("Cold start through {way}, ms"),
            ours.one_by_one.clone(),
            PEER,
            stock.one_by_one.clone(),
            Target::AtMost(target),
        );
        compare(
            "… 100 at once: p99, ms",
            ours.at_once.clone(),
            PEER,
            stock.at_once.clone(),
            Target::AtMost(1.0),
        );
        let target = Target::AtMost(0.0);
        state(&format!("… failures (Fission's had {})", stock.failures), ours.failures, target);
    }
    state(
        "From a pod's being listed ready to the gateway's answer, ms",
        gateway.after_ready.clone(),
        Target::AtMost(20.0),
    );
    state("… the slowest, ms", gateway.after_ready.quantile(1.0), Target::AtMost(20.0));
}

fn measure(site: &Site, names: &[String], url: impl Fn(&str) -> String) -> Wakes {
    let wake = |url: &str| {
        let began = Instant::now();
        (request("GET", url, &[], "").status == 200).then(|| began.elapsed().as_secs_f64() * 1e3)
    };
    let origin = Instant::now();
    let millis = |at: Instant| (at - origin).as_secs_f64() * 1e3;
    await_sleep(site);
    let columns = r#"--output=jsonpath={.metadata.labels.functionName} {.status.conditions[?(@.type=="Ready")].status}{"\n"}"#;
    let mut watch = Command::new("kubectl")
        .args(["get", "pods", "--watch", columns, "-n", &site.namespace])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (lines, ready) =
        (BufReader::new(watch.stdout.take().unwrap()).lines(), Mutex::new(BTreeMap::new()));
    let singles = thread::scope(|scope| {
        scope.spawn(|| {
            for name in lines
                .map_while(Result::ok)
                .filter_map(|line| Some(line.strip_suffix(" True")?.to_owned()))
            {
                ready.lock().unwrap().entry(name).or_insert_with(Instant::now);
            }
        });
        let mut random = fastrand::Rng::with_seed(1);
        let singles = Vec::from_iter(names[..SINGLE_WAKES].iter().map(|name| {
            thread::sleep(Duration::from_millis(random.u64(..1000)));
            (name, wake(&url(name)), Instant::now())
        }));
        pause(1);
        watch.kill().unwrap();
        singles
    });
    watch.wait().unwrap();
    let ready = ready.into_inner().unwrap();
    let urls = Vec::from_iter(names.iter().map(|name| url(name)));
    let crowds = [(); CROWDS].map(|()| {
        await_sleep(site);
        thread::scope(|scope| {
            let threads = Vec::from_iter(urls.iter().map(|url| scope.spawn(|| wake(url))));
            Samples::from_iter(threads.into_iter().filter_map(|thread| thread.join().unwrap()))
        })
    });
    let served: usize = crowds.iter().map(Samples::len).sum();
    let one_by_one: Samples = singles.iter().filter_map(|(_, took, _)| *took).collect();
    Wakes {
        after_ready: singles
            .iter()
            .map(|(name, _, answered)| millis(*answered) - millis(ready[*name]))
            .collect(),
        failures: (SINGLE_WAKES + CROWDS * FUNCTIONS - one_by_one.len() - served) as f64,
        one_by_one,
        at_once: crowds.iter().map(|crowd| crowd.quantile(0.99)).collect(),
    }
}

fn await_sleep(site: &Site) {
    while !site.pods().is_empty() {
        pause(2);
    }
    pause(3);
}
