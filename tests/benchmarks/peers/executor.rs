//! ebb against Fission's executor, each a plain process with a namespace of 2,000 functions.

use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::crowd;
use crate::harness::{Audit, Fission, Site, pause};
use crate::load::{self, ROUND, ROUNDS, Round, of_each};
use crate::meter::Process;
use crate::report::{Samples, Target, compare};
use crate::router::{self, SECRET};

const FUNCTIONS: usize = 2_000;
const PEER: &str = "Fission's executor";
const STOCK_URL: &str = "http://127.0.0.1:18888";

struct Stock(Child);

impl Stock {
    /// With the chart's settings, except that it adopts its objects and does not delete them.
    fn spawn(fission: &Fission) -> Self {
        let mut command = Command::new(fission.folder.join("fission-bundle"));
        command.args(["--executorPort", "18888"]).env_clear().envs([
            ("KUBECONFIG", fission.site.kubeconfig()),
            ("FISSION_DEFAULT_NAMESPACE", &fission.site.namespace),
            ("FISSION_INTERNAL_AUTH_SECRET", SECRET),
            ("ADOPT_EXISTING_RESOURCES", "true"),
            ("FINALIZER_ENABLED", "true"),
            ("FETCHER_IMAGE", "fetcher"),
            ("METRICS_ADDR", "127.0.0.1:18080"),
            ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
            ("OTEL_TRACES_SAMPLER_ARG", "0.1"),
        ]);
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

/// Waits until there has been no write for a while, and returns how many there were.
fn writes_until_quiet(audit: &Audit) -> f64 {
    let mut count = audit.writes().len();
    loop {
        pause(8);
        if std::mem::replace(&mut count, audit.writes().len()) == count {
            return count as f64;
        }
    }
}

pub(crate) fn run() {
    let Some(fission) = Fission::install_if_built() else { return };
    let sites = [&fission.site.neighbour(), &fission.site];
    fission.shell(
        "kubectl delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all
        kubectl delete deployments -n $FISSION --all --cascade=foreground
        for role in fission-executor fission-executor-fission-cr; do
          kubectl create rolebinding ebb-$role -n $FUNCTIONS --role $role --serviceaccount $FUNCTIONS:ebb
        done",
    );
    crowd::stop_controllers();
    let manifests = Vec::from_iter(
        (0..FUNCTIONS).map(|it| fission.manifest(&format!("function-{it}"), &json!({}))),
    );
    let functions = sites.map(|site| crowd::add(site, &manifests));
    // Its first start adopts what ebb has built, so only its second is a restart.
    let (audit, stock) = (sites[1].audit(), Stock::spawn(&fission));
    router::first_answer(STOCK_URL, &functions[1][0], Instant::now());
    writes_until_quiet(&audit);
    drop(stock);

    let functions = sites.map(|site| site.list("functions"));
    compare_restarts(&fission, sites[0], &functions);
    let (audit, (ebb, _)) = (sites[0].audit(), crowd::restart(sites[0], &functions[0][0]));
    let ours = writes_until_quiet(&audit);
    assert!(!audit.besides(&["watch"]).is_empty(), "the audit log lacks even ebb's lists");
    let (audit, stock) = (sites[1].audit(), Stock::spawn(&fission));
    router::first_answer(STOCK_URL, &functions[1][0], Instant::now());
    compare("… writes", ours, PEER, writes_until_quiet(&audit), Target::AtMost(0.0));

    let processes = [Process(ebb.id()), Process(stock.0.id())];
    compare_calls([&ebb.api, STOCK_URL], processes, &functions);

    let audits = sites.map(|site| site.audit());
    pause(300);
    let [ours, theirs] = audits.map(|audit| audit.besides(&["watch"]).len() as f64);
    compare(
        "API requests in 5 idle minutes, watches aside",
        ours,
        PEER,
        theirs,
        Target::AtMost(0.0),
    );
    let [ours, theirs] = processes;
    compare(
        "Resident memory at 2,000 functions: steady, MiB",
        ours.resident_mib(),
        PEER,
        theirs.resident_mib(),
        Target::AtMost(0.125),
    );
    compare("… peak, MiB", ours.peak_mib(), PEER, theirs.peak_mib(), Target::AtMost(0.125));
    // With its controllers stopped, the cluster cannot be tidied.
    drop((ebb, stock));
    std::process::exit(0);
}

/// Each has the API server to itself.
fn compare_restarts(fission: &Fission, site: &Site, functions: &[Vec<Value>; 2]) {
    let [ours, theirs] = functions.each_ref().map(|all| &all[FUNCTIONS / 2]);
    let round = |_| {
        pause(3);
        let ours = crowd::restart(site, ours).1;
        pause(3);
        let (began, _stock) = (Instant::now(), Stock::spawn(fission));
        (ours, router::first_answer(STOCK_URL, theirs, began))
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let [ours, theirs] = [ours, theirs].map(Samples::from_iter);
    let work = "Restart at 2,000 functions: seconds to the first right answer";
    compare(work, ours, PEER, theirs, Target::AtMost(0.2));
}

fn compare_calls(urls: [&str; 2], processes: [Process; 2], functions: &[Vec<Value>; 2]) {
    let round = |side: usize| {
        let calls = Vec::from_iter(functions[side].iter().map(router::call));
        load::http(urls[side], 16, ROUND, &[processes[side]], |number| {
            calls[number % FUNCTIONS].clone()
        })
    };
    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..=ROUNDS).map(|_| (round(0), round(1))).skip(1).unzip();
    let row = |work, figure: fn(&Round) -> f64, target| {
        compare(work, of_each(&ours, figure), PEER, of_each(&theirs, figure), target)
    };
    row(
        "`getServiceForFunction`, awake and signed: CPU of each, µs",
        |it| it.cpu_micros,
        Target::AtMost(0.2),
    );
    row("… p99, ms", |it| it.millis.quantile(0.99), Target::AtMost(1.0));
    row("… a second", |it| it.per_second, Target::None);
}
