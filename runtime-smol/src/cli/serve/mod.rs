//! The settings of `ebb serve`. A flag wins over its `EBB_*` variable, and that over Fission's.

mod election;
mod gateway;
mod leases;
mod namespaces;
mod services;
mod spans;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::{Config, PullPolicy};
use election::ElectionArguments;
use gateway::GatewayArguments;
use leases::LeaseArguments;
use namespaces::NamespaceArguments;
use services::ServiceArguments;

use super::environment::Environment;
use super::values::{address, name as namespace, url};
use crate::server::{Guard, Settings, WaitingPage};
use crate::telemetry::LogFormat;

/// Both families of address.
const EVERYWHERE: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

#[derive(clap::Args)]
#[command(after_help = "Secrets come from variables alone: EBB_API_TOKEN guards /v1, and \
    FISSION_INTERNAL_AUTH_SECRET guards /v2. docs/reference/configuration.md lists the rest.")]
pub(crate) struct Arguments {
    /// The cluster to manage [default: KUBECONFIG, the pod's service account or ~/.kube/config]
    #[arg(long, env = "EBB_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve /v1, /v2, /healthz and /readyz [default: 127.0.0.1:8888]
    #[arg(long, env = "EBB_LISTEN", value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Where to serve /metrics [default: 127.0.0.1:8080]
    #[arg(long, env = "EBB_METRICS_LISTEN", value_name = "ADDR", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// Listen as Fission's executor does: on all interfaces, and without insisting on signatures
    #[arg(long = "executorPort", env = "EBB_EXECUTOR_PORT", value_name = "PORT")]
    executor_port: Option<u16>,
    /// Fission's own executor, which is to serve poolmgr and newdeploy functions
    #[arg(long, env = "EBB_FORWARD_TO", value_name = "URL", value_parser = plain_url)]
    forward_to: Option<http::Uri>,
    #[command(flatten)]
    namespaces: NamespaceArguments,
    /// Take defaults for the ebb/… annotations from each namespace's own; --services does so too
    #[arg(long, env = "EBB_NAMESPACE_DEFAULTS", value_parser = BoolishValueParser::new())]
    namespace_defaults: bool,
    /// An HTML file to show browsers during a wake, in place of ebb's own page
    #[arg(long, env = "EBB_WAITING_PAGE", value_name = "FILE")]
    waiting_page: Option<PathBuf>,
    /// How long a Fission router may keep an address that ebb gave it
    #[arg(long, env = "EBB_ROUTER_ADDRESS_TTL", value_name = "DURATION", default_value = "65s", value_parser = humantime::parse_duration)]
    router_address_ttl: Duration,
    /// Give a new Function with MinScale 0 no pod until its first request
    #[arg(long, env = "EBB_START_ASLEEP", value_parser = BoolishValueParser::new())]
    start_asleep: bool,
    /// A service account that a podspec may name; repeat it for several
    #[arg(long, env = "EBB_ALLOW_SERVICE_ACCOUNT", value_name = "NAME", value_delimiter = ',')]
    allow_service_account: Vec<String>,
    /// Run no Functions, and so need no CRD; with only --etcd, ebb then needs no Kubernetes
    #[arg(long, env = "EBB_NO_FUNCTIONS", value_parser = BoolishValueParser::new())]
    no_functions: bool,
    /// Record the core's inputs here, for `ebb-sim replay`; an earlier recording is kept as FILE.1
    #[arg(long, env = "EBB_RECORD", value_name = "FILE")]
    record: Option<PathBuf>,
    /// Stop recording at this many MiB
    #[arg(long, env = "EBB_RECORD_LIMIT", value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    record_limit: u32,
    /// How log lines are written
    #[arg(long, env = "EBB_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The least that is logged: error, warn, info or debug [default: info]
    #[arg(long, env = "EBB_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<tracing::Level>,
    /// Log each request and connection that ebb relays, with its path but not its query
    #[arg(long, env = "EBB_ACCESS_LOG", value_parser = BoolishValueParser::new())]
    access_log: bool,
    #[command(flatten)]
    services: ServiceArguments,
    #[command(flatten)]
    gateway: GatewayArguments,
    #[command(flatten)]
    leases: LeaseArguments,
    #[command(flatten)]
    election: ElectionArguments,
}

impl Arguments {
    /// A command that only looks at the cluster may run anywhere. It is given an address that is set aside for examples.
    pub(crate) fn or_with_example_address(mut self) -> Self {
        if self.services.services {
            self.election.peer_ip.get_or_insert(Ipv4Addr::new(192, 0, 2, 1).into());
        }
        self
    }
    pub(crate) fn resolve(self, environment: &Environment) -> Result<Settings> {
        let both = self.listen.is_some() && self.executor_port.is_some();
        ensure!(
            !both,
            "--listen (EBB_LISTEN) and --executorPort (EBB_EXECUTOR_PORT) exclude each other"
        );
        let host =
            if self.executor_port.is_some() { EVERYWHERE } else { Ipv4Addr::LOCALHOST.into() };
        let listen = self.listen.unwrap_or((host, self.executor_port.unwrap_or(8888)).into());
        let metrics_listen = match self.metrics_listen {
            Some(address) => address,
            None => environment.parse("METRICS_ADDR", go_address)?.unwrap_or((host, 8080).into()),
        };
        let secrets = ["FISSION_INTERNAL_AUTH_SECRET", "FISSION_INTERNAL_AUTH_SECRET_OLD"];
        let secrets: Vec<_> =
            secrets.into_iter().map_while(|name| environment.bytes(name)).collect();
        let token = environment.bytes("EBB_API_TOKEN").map(<[u8]>::trim_ascii);
        ensure!(token.is_none_or(|token| !token.is_empty()), "EBB_API_TOKEN is blank");
        let verbose = environment.is_true("DEBUG_ENV").then_some(tracing::Level::DEBUG);
        let mut core = self.core(environment)?;
        let peer_ip = self.election.peer_ip.or(Some(listen.ip()));
        core.services = self.services.resolve(core.namespaces.clone(), peer_ip)?;
        core.namespace_defaults = self.namespace_defaults || core.services.is_some();
        let own_namespace = self.election.own_namespace();
        let (leases, etcd, frontend) =
            self.leases.resolve(environment, own_namespace, core.namespaces.clone())?;
        core.leases = leases;
        if self.no_functions {
            core.namespaces = Some(BTreeSet::new());
            core.follows.iter_mut().for_each(|follows| follows.functions = false);
        }
        ensure!(
            !self.no_functions || core.leases.is_some() || core.services.is_some(),
            "--no-functions needs --etcd, --lease-store or --services, or ebb has nothing to do"
        );
        let gateway = self.gateway.resolve(&mut core)?;
        core.routers = self.executor_port.is_some() || core.beside_fission || !secrets.is_empty();
        core.early_probes = true;
        core.direct_reads = true;
        let mut warnings = Vec::new();
        let waiting_page = self.waiting_page.as_deref().map(WaitingPage::read).transpose()?;
        Ok(Settings {
            waiting_page: waiting_page.unwrap_or_default(),
            spans: spans::resolve(environment, core.seed, &mut warnings),
            warnings,
            election: self.election.resolve(environment, listen, token)?,
            gateway,
            core,
            etcd,
            frontend,
            forward_to: self.forward_to,
            kubeconfig: self.kubeconfig,
            listen,
            metrics_listen,
            guard: Guard::new(
                &secrets,
                token,
                listen.ip().is_loopback(),
                self.executor_port.is_some(),
            ),
            record: self.record,
            record_bytes_max: u64::from(self.record_limit) << 20,
            log_format: self.log_format,
            log_level: self.log_level.or(verbose).unwrap_or(tracing::Level::INFO),
            access_log: self.access_log,
            ignored_variables: environment.ignored(),
        })
    }

    fn core(&self, environment: &Environment) -> Result<Config> {
        let mut config = Config::default();
        if !self.no_functions || self.services.services || !self.leases.lease_kind.is_empty() {
            self.namespaces.resolve(environment, &mut config)?;
        }
        config.default_workload_namespace =
            environment.parse("FISSION_FUNCTION_NAMESPACE", namespace)?;
        config.router_address_ttl = self.router_address_ttl;
        config.start_asleep = self.start_asleep;
        config.beside_fission = self.forward_to.is_some();
        config.allowed_service_accounts = self.allow_service_account.iter().cloned().collect();
        config.pull_policy = match environment.text("RUNTIME_IMAGE_PULL_POLICY") {
            Some("Always") => PullPolicy::Always,
            Some("Never") => PullPolicy::Never,
            _ => PullPolicy::IfNotPresent,
        };
        config.istio = environment.is_true("ENABLE_ISTIO");
        config.owner_references = !environment.is_true("DISABLE_OWNER_REFERENCES");
        config.cluster_domain = environment.text("CLUSTER_DOMAIN").map(str::to_owned);
        let count = |text: &str| {
            text.parse().ok().filter(|&count: &u32| count > 0).ok_or("not a whole number above 0")
        };
        config.api_rate = environment.parse("KUBE_CLIENT_QPS", count)?.unwrap_or(config.api_rate);
        config.api_burst =
            environment.parse("KUBE_CLIENT_BURST", count)?.unwrap_or(config.api_burst);
        let drain = environment.parse("GRACEFUL_SHUTDOWN_TIMEOUT", humantime::parse_duration)?;
        config.drain_timeout = drain.unwrap_or(config.drain_timeout);
        config.seed = getrandom::u64().map_err(|error| anyhow!("cannot draw a seed: {error}"))?;
        Ok(config)
    }
}

/// A path would spoil the signatures of what is passed on.
fn plain_url(text: &str) -> Result<http::Uri, &'static str> {
    let url = url(text).filter(|url| url.scheme_str() == Some("http") && url.path() == "/");
    url.ok_or("expected a URL such as http://executor.fission, with no path")
}

/// Go takes a bare port to mean all interfaces.
fn go_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches(':').parse::<u16>();
    port.map(|port| (EVERYWHERE, port).into()).or_else(|_| address(text))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Subcommand};

    fn resolve(flags: &[&str], variables: &[(&str, &str)]) -> Result<Settings> {
        let Subcommand::Serve(arguments) =
            Cli::try_parse_from([&["ebb", "serve"], flags].concat())?.subcommand
        else {
            unreachable!("the subcommand is `serve`");
        };
        arguments
            .resolve(&variables.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn namespaces(settings: &Settings) -> Vec<&str> {
        settings.core.namespaces.iter().flatten().map(|name| &**name).collect()
    }

    #[test]
    fn by_default_only_loopback_is_served() {
        let settings = resolve(&[], &[]).unwrap();
        assert_eq!(
            format!("{} {}", settings.listen, settings.metrics_listen),
            "127.0.0.1:8888 127.0.0.1:8080"
        );
        assert_eq!(namespaces(&settings), ["default"]);
    }

    #[test]
    fn the_variables_of_fissions_chart_are_understood() {
        let variables = [
            ("FISSION_DEFAULT_NAMESPACE", "main"),
            ("FISSION_RESOURCE_NAMESPACES", "a,,b"),
            ("FISSION_FUNCTION_NAMESPACE", ""),
            ("FISSION_TENANCY_MODE", "static"),
            ("RUNTIME_IMAGE_PULL_POLICY", "Always"),
            ("ENABLE_ISTIO", "T"),
            ("DISABLE_OWNER_REFERENCES", "yes"),
            ("METRICS_ADDR", "9090"),
            ("GRACEFUL_SHUTDOWN_TIMEOUT", "1m30s"),
            ("ADOPT_EXISTING_RESOURCES", "false"),
            ("FETCHER_IMAGE", "fetcher"),
        ];
        let settings = resolve(&["--executorPort", "8888"], &variables).unwrap();
        let core = &settings.core;
        assert_eq!(namespaces(&settings), ["a", "b", "main"]);
        assert_eq!(
            format!("{} {}", settings.listen, settings.metrics_listen),
            "[::]:8888 [::]:9090"
        );
        assert_eq!(
            (core.pull_policy, core.istio, core.owner_references),
            (PullPolicy::Always, true, true)
        );
        assert_eq!((&core.default_workload_namespace, core.drain_timeout.as_secs()), (&None, 90));
        assert_eq!(settings.ignored_variables, ["ADOPT_EXISTING_RESOURCES", "FETCHER_IMAGE"]);
        assert_eq!(namespaces(&resolve(&["-n", "flag"], &variables).unwrap()), ["flag"]);
    }

    #[test]
    fn flags_are_refused_where_they_cannot_work() {
        let etcd = "--etcd=http://127.0.0.1:1";
        for (flags, cause) in [
            (&["--gateway-domain=fn.example"][..], "need --gateway-listen"),
            (&["--gateway-listen=127.0.0.1:0", "--gateway-domain=*.example"], "expected a domain"),
            (&["--pats"], "--pats needs --etcd"),
            (&["--namespace-selector=env: preview"], "is none of KEY=VALUE"),
            (&["--namespace-selector=env=preview", "-A"], "exclude each other"),
            (&["--services"], "needs an address at which pods can reach ebb"),
            (&["--services", "--service-ip=10.0.0.1,10.0.0.2"], "one IPv4 address"),
            (&["--services", "--service-ports=30000-20000"], "such as 20000-29999"),
            (&["--leader-elect"], "needs EBB_API_TOKEN"),
            (&["--leader-elect", "--executorPort=1"], "--peer-ip"),
            (&["--forward-to=http://executor/v2"], "with no path"),
            (&["--leader-lease=a/b"], "needs --leader-elect"),
            (&["--leader-elect", "--leader-lease=b"], "such as ebb/ebb"),
            (&["--yuanrong-frontend=http://127.0.0.1:1"], "needs --etcd"),
            (&[etcd, "--yuanrong-frontend=https://127.0.0.1:1"], "needs --yuanrong-ca"),
            (&[etcd, "--yuanrong-frontend=frontend:8888"], "expected a URL"),
            (&[etcd, "--pats", "--etcd-prefix=/sn/lease"], "outside openYuanrong's /sn"),
            (&["--lease-store=etcd"], "needs --etcd"),
            (
                &["--lease-store=kubernetes", "--lease-store-name=a/b", etcd, "--pats"],
                "as the store",
            ),
            (&["--lease-kind=secrets"], "needs --etcd or --lease-store"),
            (&[etcd, "--lease-kind=secrets;pods"], "expected a name as for kubectl"),
            (&[etcd, "--lease-term=0s"], "from 1s to 30d"),
        ] {
            let error = resolve(flags, &[]).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_selector_takes_the_place_of_the_default_namespace_and_tenants_are_added_to_it() {
        let selected = resolve(&["--namespace-selector=env=preview"], &[]).unwrap();
        assert!(namespaces(&selected).is_empty() && selected.runs_functions());
        for mode in ["dynamic", "cluster"] {
            let variables = [("FISSION_TENANCY_MODE", mode)];
            let settings = resolve(&[], &variables).unwrap();
            assert_eq!(namespaces(&settings), ["default"]);
            assert!(settings.core.follows.unwrap().fission_tenants);
            assert_eq!(resolve(&["-A"], &variables).unwrap().core.follows, None);
        }
    }

    #[test]
    fn a_hundred_namespaces_may_be_named() {
        let naming = |count| {
            resolve(&["-n", &Vec::from_iter((0..count).map(|it| format!("n{it}"))).join(",")], &[])
        };
        assert_eq!(namespaces(&naming(100).unwrap()).len(), 100);
        assert!(naming(101).err().unwrap().to_string().contains("use --all-namespaces"));
    }

    #[test]
    fn a_bad_variable_is_named() {
        for (name, value) in [
            ("FISSION_TENANCY_MODE", "sometimes"),
            ("LEADER_ELECTION_ENABLED", "true"),
            ("FISSION_RESOURCE_NAMESPACES", "a,B/"),
            ("KUBE_CLIENT_QPS", "0"),
            ("GRACEFUL_SHUTDOWN_TIMEOUT", "soon"),
            ("EBB_API_TOKEN", " "),
        ] {
            let error = resolve(&[], &[(name, value)]).err().unwrap().to_string();
            assert!(error.starts_with(name), "{error}");
        }
    }
}
