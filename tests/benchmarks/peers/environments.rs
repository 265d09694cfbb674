//! What rules, groups and many namespaces add to a request or a wake, each against the same without them.

use serde_json::{Value, json};

use crate::harness::shop::{PAGE, Shop};
use crate::harness::{Ebb, Site, request, until};
use crate::load::{self, Until, of_each};
use crate::meter::{Process, millis};
use crate::report::{Samples, Target, columns, compare};

const ROUNDS: usize = 7;
const ROUNDS_OF_LOAD: usize = 31;
const RULES: &str = "probes; path=/healthz; path=/metrics method=GET; path=/static/*; method=OPTIONS; \
    agent=*UptimeRobot*; agent=Pingdom* path=/; from=192.0.2.0/24; from=2001:db8::/32";
const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

pub(crate) fn run() {
    rules();
    namespaces();
    group();
}

/// No rule matches, so each is tried.
fn rules() {
    let site = Site::new();
    site.expose("with", &json!({}), &json!({"ebb/ignore": RULES}));
    site.expose("bare", &json!({}), &json!({}));
    let ebb = site.start(&[("EBB_LOG_LEVEL", "info")]);
    ebb.await_all(&["with", "bare"], "serving");
    let round = |name| {
        let path = format!("/{}/{name}/small", site.namespace);
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nuser-agent: {BROWSER}\r\n\r\n");
        let span = Until::Time(std::time::Duration::from_millis(500));
        load::http(&ebb.gateway, 32, span, &[Process(ebb.id())], |_| request.clone())
    };
    let (with, bare): (Vec<_>, Vec<_>) =
        (0..ROUNDS_OF_LOAD).map(|_| (round("with"), round("bare"))).unzip();
    let [with, bare] = [with, bare].map(|rounds| of_each(&rounds, |it| it.cpu_micros));
    compare("A warm request past 9 rules: CPU, µs", with, "no rules", bare, Target::AtMost(1.05));
}

/// A namespace need not exist to be watched, and the cluster's admin may watch any.
fn namespaces() {
    let start = |count: usize| {
        let site = Site::new();
        site.expose("web", &json!({"idletimeout": 1}), &json!({}));
        let others = (1..count).map(|number| format!("{}-{number}", site.namespace));
        let namespaces = Vec::from_iter(others.chain([site.namespace.clone()])).join(",");
        let kubeconfig = std::env::var("KUBECONFIG").unwrap();
        (site.start(&[("KUBECONFIG", &kubeconfig), ("EBB_NAMESPACE", &namespaces)]), site)
    };
    let wake = |(ebb, site): &(Ebb, Site)| {
        ebb.await_phase("web", "asleep");
        until("its pod to go", || site.pods().is_empty());
        millis(|| request("GET", &ebb.url("web/"), &[], "").assert(200, ""))
    };
    let (many, one) = (start(100), start(1));
    let rounds = Vec::from_iter((0..ROUNDS * 2).map(|_| [wake(&many), wake(&one)]));
    let [many, one] = columns(&rounds);
    compare("A wake with 100 named namespaces, ms", many, "with one", one, Target::None);
}

/// A member's own start runs from its scale-up until it has a ready pod, while the others do not start.
fn group() {
    let shop = Shop::open(Site::new());
    let (site, _monitor) = (&shop.site, shop.monitor());
    let alone = |resource: &str, name: &str| {
        let starts = (0..ROUNDS).map(|_| {
            site.patch(resource, name, &json!({"spec": {"replicas": 0}}));
            let is_its = |pod: &Value| pod["metadata"]["labels"]["app"] == name;
            until("its pod to go", || !site.list("pods").iter().any(is_its));
            millis(|| {
                site.patch(resource, name, &json!({"spec": {"replicas": 1}}));
                site.await_field(resource, name, "/status/readyReplicas", &1.into());
            })
        });
        Samples::from_iter(starts)
    };
    let deployments = ["web", "api", "worker"].map(|name| alone("deployments", name));
    site.patch("deployments", "worker", &json!({"spec": {"replicas": 0}}));
    let all = deployments.into_iter().chain([alone("statefulsets", "postgres")]);
    let slowest = all.max_by(|a, b| a.quantile(0.5).total_cmp(&b.quantile(0.5))).unwrap();
    site.patch("deployments", "worker", &json!({"spec": {"replicas": 1}}));
    shop.manage();
    let visit = || {
        let get = || request("GET", &shop.url, &[("accept", "text/html")], "");
        let mut replies = std::iter::repeat_with(get).take(60);
        replies.find(|it| it.status != 503).unwrap().assert(200, PAGE);
    };
    let together = (0..ROUNDS).map(|_| {
        shop.await_sleep();
        millis(visit)
    });
    let work = "A visit to a sleeping group of four: until the answer, ms";
    compare(
        work,
        Samples::from_iter(together),
        "its slowest member alone",
        slowest,
        Target::AtMost(1.3),
    );
}
