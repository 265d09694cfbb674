use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Fission, pause, request};

const CYCLES: usize = 100;
const FUNCTIONS: usize = 50;
/// How long after the scale-down a request is sent.
const DELAYS_MILLIS: [u64; 7] = [0, 10, 50, 200, 1000, 3000, 6000];

#[derive(Debug, Default)]
struct Tally {
    sleeps: AtomicUsize,
    requests: AtomicUsize,
    lost: AtomicUsize,
}

#[test]
#[ignore = "needs a build of Fission in EBB_TEST_FISSION"]
fn no_request_through_the_router_is_lost_around_a_scale_down() {
    let fission = Fission::install();
    println!("Fission's executor: {:?}", run(&fission, "stock"));
    fission.follow("Replace the executor");
    let tally = run(&fission, "ebb");
    println!("ebb: {tally:?}");
    assert_eq!(tally.lost.into_inner(), 0);
}

fn run(fission: &Fission, prefix: &str) -> Tally {
    let columns = "--output=custom-columns=:metadata.labels.functionName,:spec.replicas";
    let mut watch = Command::new("kubectl");
    watch.args([
        "get",
        "deployments",
        "--watch",
        "--no-headers",
        columns,
        "-n",
        &fission.site.namespace,
    ]);
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines().map_while(Result::ok);
    let (senders, sleeps): (BTreeMap<_, _>, Vec<_>) = (0..FUNCTIONS)
        .map(|index| {
            let (name, (sender, receiver)) = (format!("{prefix}-{index}"), channel());
            ((name.clone(), sender), (name, receiver))
        })
        .unzip();
    thread::spawn(move || {
        let mut counts = BTreeMap::new();
        for line in lines {
            let Some((name, count)) = line.split_once(' ') else { continue };
            let asleep = count.trim() == "0";
            if counts.insert(name.to_owned(), asleep) == Some(false) && asleep {
                senders.get(name).inspect(|sender| _ = sender.send(()));
            }
        }
    });
    let tally = Tally::default();
    thread::scope(|scope| {
        for (index, (name, sleeps)) in sleeps.into_iter().enumerate() {
            fission.function(
                &name,
                &json!({"idletimeout": 10, "podspec": {"terminationGracePeriodSeconds": 10}}),
            );
            fission.await_answer(&name);
            let (url, tally) = (fission.url(&name), &tally);
            scope.spawn(move || call(&url, index, &sleeps, tally));
        }
    });
    watch.kill().unwrap();
    watch.wait().unwrap();
    fission.shell("kubectl delete httptriggers,functions -n $FUNCTIONS --all --wait=false");
    pause(10);
    tally
}

fn call(url: &str, index: usize, sleeps: &Receiver<()>, tally: &Tally) {
    let (mut used, mut awake_for) = (Instant::now(), None);
    let mut round = index;
    let send = || {
        let (sent, reply) = (Instant::now(), request("POST", url, &[], "once"));
        tally.requests.fetch_add(1, Relaxed);
        if !reply.body.contains(r#""length":4"#) {
            println!("{url}: {} after {:.1?}", reply.status, sent.elapsed());
            tally.lost.fetch_add(1, Relaxed);
        }
    };
    for _ in 0..CYCLES / FUNCTIONS {
        round += 1;
        // Some aim at the very moment, going by the last sleep, and land on either side of it.
        if let Some(span) = awake_for.filter(|_| index.is_multiple_of(2)) {
            thread::sleep(
                (used + span - Duration::from_millis(30)).saturating_duration_since(Instant::now()),
            );
            send();
        }
        // After a lost request the function may be asleep still.
        while sleeps.recv_timeout(Duration::from_secs(80)).is_err() {
            send();
        }
        awake_for = Some(used.elapsed());
        tally.sleeps.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(DELAYS_MILLIS[round % DELAYS_MILLIS.len()]));
        send();
        used = Instant::now();
    }
}
