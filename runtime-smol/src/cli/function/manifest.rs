//! The Function that the flags of `ebb run` stand for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ebb_core::api::{Name, ObjectName};
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EnvVar, HTTPGetAction, LocalObjectReference, PodSpec, Probe,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::cli::policy::{AUTO, PolicyFlags};
use crate::cli::values::name;

pub(super) const TOKEN: &str = "ebb/token-sha256";
pub(super) const MOUNTS_TOKEN: &str = "automountServiceAccountToken";
pub(super) const SERVICE: &str = "ebb/service";
/// This is a Service's too, and what `ebb-sim advise` assumes.
const IDLE_SECONDS_WHILE_LEARNING: u64 = 15 * 60;
/// The HPA measures use against a request.
const CPU_DEFAULT: &str = "100m";
/// What a pod gets to exit in, after the drain hook. Many images ignore SIGTERM, and use it all.
const EXIT_SECONDS: u64 = 10;
/// What a pod gets to exit in when ebb skips its drain hook. ebb does not skip the hook if the grace
/// period leaves more than [`EXIT_SECONDS`] after it.
const HURRIED_EXIT_SECONDS: u64 = 2;

#[derive(clap::Args)]
pub(super) struct FunctionFlags {
    #[arg(value_parser = name)]
    pub(super) name: Name,
    /// The container's image
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: String,
    /// The port that it listens on
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// How long it stays up after its last request, or auto to have ebb learn that
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = idle)]
    idle: Idle,
    /// How long it may take to begin a response
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = seconds)]
    timeout: u64,
    /// The least time that it gets to exit after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = seconds)]
    exit_time: u64,

    /// The pods that it keeps when idle
    #[arg(long, value_name = "PODS", default_value_t = 0)]
    min: u16,
    /// The most pods that it is scaled out to [default: --min, or 1]
    #[arg(long, alias = "max-replicas", value_name = "PODS", value_parser = clap::value_parser!(u16).range(1..))]
    max: Option<u16>,
    /// A variable; repeat it for several
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A Secret whose keys become variables; repeat it for several
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// A Secret with the credentials to pull the image
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<String>,
    /// A path that answers with success once it is ready
    #[arg(long, value_name = "PATH")]
    ready_path: Option<String>,
    /// The CPU that it requests, such as 250m. The default is for the HPA, so --concurrency turns it off [default: 100m, if --max is above 1]
    #[arg(long, value_name = "QUANTITY", value_parser = cpu)]
    cpu: Option<String>,
    /// The memory that it requests and is limited to, such as 256Mi
    #[arg(long, value_name = "QUANTITY", value_parser = memory)]
    memory: Option<String>,
    /// Give its pods their service account's token, with which they can call Kubernetes. That slows their start
    #[arg(long)]
    service_account_token: bool,
    /// Delete it when this lease ends
    #[arg(long, value_name = "ID")]
    pub(super) lease: Option<String>,
    /// It speaks HTTP/2 alone. gRPC needs no flag
    #[arg(long)]
    h2c: bool,
    /// Keep it off the gateway
    #[arg(long)]
    private: bool,
    /// Give it a Service of its own name, which wakes it and asks for no token [default: for a new
    /// function without a token, if ebb runs with --services]. An update keeps it
    #[arg(long)]
    service: bool,
    /// Give it no Service of its own name
    #[arg(long, conflicts_with = "service")]
    pub(super) no_service: bool,
    /// Require the bearer token in this file. Only its hash is stored, and an update keeps it
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Stop requiring a token
    #[arg(long, conflicts_with = "token_file")]
    pub(super) no_token: bool,
    /// What follows `--` replaces the image's entry point, and not just its arguments
    #[arg(long, requires = "words")]
    command: bool,
    /// The container's arguments
    #[arg(last = true, value_name = "ARGS")]
    words: Vec<String>,
    #[command(flatten)]
    policy: PolicyFlags,
}

#[derive(Clone, Copy)]
enum Idle {
    Seconds(u64),
    Auto,
}

impl FunctionFlags {
    pub(super) fn manifest(&self, function: &ObjectName) -> Result<Value> {
        let max = self.max.unwrap_or(self.min.max(1));
        ensure!(max >= self.min, "--max is below --min");
        ensure!(self.timeout > 0, "--timeout must be 1s or more");
        let is_scaled = self.policy.scales_on_requests();
        ensure!(!is_scaled || self.max.is_some(), "scaling on requests needs --max");
        let cpu = self.cpu.as_deref().or((max > 1 && !is_scaled).then_some(CPU_DEFAULT));
        let exit_seconds = match self.exit_time {
            ..=HURRIED_EXIT_SECONDS => EXIT_SECONDS,
            seconds => seconds.max(EXIT_SECONDS + 1),
        };
        let pod = PodSpec {
            containers: vec![self.container()?],
            automount_service_account_token: Some(self.service_account_token),
            image_pull_secrets: unless_empty(
                self.pull_secret
                    .iter()
                    .map(|name| LocalObjectReference { name: name.clone() })
                    .collect(),
            ),
            termination_grace_period_seconds: (self.timeout + exit_seconds).try_into().ok(),
            ..PodSpec::default()
        };
        let (idle_seconds, auto) = match self.idle {
            Idle::Seconds(seconds) => (seconds, None),
            Idle::Auto => (IDLE_SECONDS_WHILE_LEARNING, Some(AUTO)),
        };
        let secret = |name| json!({"name": name, "namespace": function.namespace});
        let mut manifest = pruned(json!({
            "apiVersion": "fission.io/v1",
            "kind": "Function",
            "metadata": {
                "namespace": function.namespace,
                "name": function.name,
                "labels": {"ebb/lease": self.lease},
                "annotations": {"ebb/expose": (!self.private).to_string(), "ebb/idle": auto, "ebb/protocol": self.h2c.then_some("h2c"), SERVICE: self.service.then_some("true"), TOKEN: self.token()?},
            },
            "spec": {
                "InvokeStrategy": {
                    "StrategyType": "execution",
                    "ExecutionStrategy": {"ExecutorType": "container", "MinScale": self.min, "MaxScale": max},
                },
                "idletimeout": idle_seconds,
                "functionTimeout": self.timeout,
                "secrets": Value::from_iter(self.secret.iter().map(secret)),
                "resources": {"requests": {"cpu": cpu, "memory": self.memory}, "limits": {"memory": self.memory}},
                "podspec": pod,
            },
        }));
        for (key, value) in self.policy.annotations()? {
            manifest["metadata"]["annotations"][key] = value.into();
        }
        // Fission's CRD requires these two.
        manifest["spec"]["environment"] = json!({"namespace": ""});
        manifest["spec"]["package"] = json!({"packageref": {"namespace": ""}});
        Ok(manifest)
    }

    fn container(&self) -> Result<Container> {
        // clap's own error would quote the value, which may be a secret.
        let variable = |pair: &String| {
            let (name, value) = pair.split_once('=').filter(|(name, _)| !name.is_empty())?;
            Some(EnvVar { name: name.into(), value: Some(value.into()), value_from: None })
        };
        let variables: Option<Vec<_>> = self.env.iter().map(variable).collect();
        let names: BTreeSet<_> = self.env.iter().map(|pair| pair.split('=').next()).collect();
        ensure!(names.len() == self.env.len(), "--env sets a variable twice");
        let probe = self.ready_path.as_ref().map(|path| {
            let path = format!("/{}", path.trim_start_matches('/'));
            let request = HTTPGetAction {
                path: Some(path),
                port: IntOrString::Int(self.port.into()),
                ..HTTPGetAction::default()
            };
            Probe { http_get: Some(request), period_seconds: Some(1), ..Probe::default() }
        });
        let port = ContainerPort {
            container_port: self.port.into(),
            protocol: Some("TCP".into()),
            ..ContainerPort::default()
        };
        let words = unless_empty(self.words.clone());
        let (command, args) = if self.command { (words, None) } else { (None, words) };
        Ok(Container {
            name: self.name.to_string(),
            image: Some(self.image.clone()),
            ports: Some(vec![port]),
            env: unless_empty(variables.context("--env takes NAME=VALUE")?),
            command,
            args,
            readiness_probe: probe,
            ..Container::default()
        })
    }

    fn token(&self) -> Result<Option<String>> {
        let Some(path) = &self.token_file else { return Ok(None) };
        let token =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let token = token.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&token).trim_ascii();
        let fits = !token.is_empty() && token.iter().all(u8::is_ascii_graphic);
        ensure!(fits, "{} must hold one token, of printable ASCII with no spaces", path.display());
        Ok(Some(hex::encode(Sha256::digest(token))))
    }
}

fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    if list.is_empty() { None } else { Some(list) }
}

/// Leaves out the fields that are null or empty.
fn pruned(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let fields = fields.into_iter().map(|(key, value)| (key, pruned(value)));
    let kept = |(_, value): &(String, Value)| ![Value::Null, json!([]), json!({})].contains(value);
    fields.filter(kept).collect::<Map<_, _>>().into()
}

fn idle(text: &str) -> Result<Idle, &'static str> {
    match text.trim().eq_ignore_ascii_case(AUTO) {
        true => Ok(Idle::Auto),
        false => seconds(text)
            .map(Idle::Seconds)
            .map_err(|_| "expected auto, or whole seconds with a unit, such as 90s or 5m"),
    }
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let whole = |span: &Duration| span.subsec_nanos() == 0 && i32::try_from(span.as_secs()).is_ok();
    let span = humantime::parse_duration(text).ok().filter(whole);
    span.map(|span| span.as_secs()).ok_or("expected whole seconds with a unit, such as 90s or 5m")
}

fn cpu(text: &str) -> Result<String, &'static str> {
    amount(text).map(|_| text.into()).ok_or("expected a quantity such as 250m or 2")
}

/// Kubernetes takes `256m` for a quarter of a byte, and then never starts the pod.
fn memory(text: &str) -> Result<String, &'static str> {
    let enough = amount(text).filter(|&bytes| bytes >= 1e6);
    enough.map(|_| text.into()).ok_or("expected a megabyte or more, such as 256Mi or 1Gi")
}

fn amount(quantity: &str) -> Option<f64> {
    let (number, unit) =
        quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let power = |units: &[&str]| (1..).zip(units).find(|it| *it.1 == unit).map(|it| it.0);
    let decimal = power(&["m", "", "k", "M", "G", "T"]).map(|power| 1000_f64.powi(power - 2));
    let binary = power(&["Ki", "Mi", "Gi", "Ti"]).map(|power| 1024_f64.powi(power));
    Some(number.parse::<f64>().ok()? * decimal.or(binary)?).filter(|&amount| amount > 0.0)
}
