//! Reads the `OTEL_*` variables, which say where spans are exported to.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::cli::environment::Environment;
use crate::cli::values::url;
use crate::net::connector::Tls;
use crate::telemetry::{Collector, Sampler, Spans};

const GRPC_PORT: u16 = 4317;

/// `None` unless an endpoint is set. These variables are often set for a whole cluster, and their
/// specification asks that a value which cannot be used gives a warning and stops nothing.
pub(super) fn resolve(
    environment: &Environment,
    seed: u64,
    warnings: &mut Vec<String>,
) -> Option<Spans> {
    match collector(environment, warnings) {
        Ok(collector) => Some(Spans::new(collector?, sampler(environment, warnings), seed)),
        Err(error) => {
            warnings.push(format!("no spans are exported: {error:#}"));
            None
        }
    }
}

fn collector(environment: &Environment, warnings: &mut Vec<String>) -> Result<Option<Collector>> {
    let for_traces = |key| environment.text(&format!("OTEL_EXPORTER_OTLP_TRACES_{key}"));
    let option =
        |key| for_traces(key).or_else(|| environment.text(&format!("OTEL_EXPORTER_OTLP_{key}")));
    if environment.is_true("OTEL_SDK_DISABLED")
        || environment.text("OTEL_TRACES_EXPORTER") == Some("none")
    {
        return Ok(None);
    }
    let Some(endpoint) = option("ENDPOINT") else { return Ok(None) };
    // Fission's chart gives a bare host and port, for gRPC.
    let bare = !endpoint.contains("://");
    let scheme = if !bare {
        ""
    } else if option("INSECURE") == Some("true") {
        "http://"
    } else {
        "https://"
    };
    let base = url(&format!("{scheme}{endpoint}"))
        .context("OTEL_EXPORTER_OTLP_ENDPOINT is not a URL with no user in it")?;
    let usually_grpc = bare || base.port_u16() == Some(GRPC_PORT);
    let grpc = match option("PROTOCOL").map(str::to_lowercase).as_deref() {
        None => usually_grpc,
        Some("grpc") => true,
        Some("http/protobuf") => false,
        Some(other) => {
            let used = if usually_grpc { "grpc" } else { "http/protobuf" };
            warnings.push(format!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, which is not supported; using {used}"
            ));
            usually_grpc
        }
    };
    let url = if grpc || for_traces("ENDPOINT").is_some() {
        base
    } else {
        format!("{}/v1/traces", base.to_string().trim_end_matches('/')).parse()?
    };
    let header = |(name, value): (String, String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    };
    let headers: Option<HeaderMap> =
        pairs(option("HEADERS")).and_then(|all| all.into_iter().map(header).collect());
    // The exporter would drop an ill-formed header in silence.
    headers.context("OTEL_EXPORTER_OTLP_HEADERS is not a list of name=value")?;
    let [authority, certificate, key] =
        ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|key| option(key).map(Into::into));
    let tls = Tls { authority, identity: certificate.zip(key) };
    Collector::new(url, grpc, &tls, resource(environment, warnings)).map(Some)
}

fn resource(environment: &Environment, warnings: &mut Vec<String>) -> BTreeMap<String, String> {
    let mut resource = pairs(environment.text("OTEL_RESOURCE_ATTRIBUTES")).unwrap_or_else(|| {
        warnings
            .push("OTEL_RESOURCE_ATTRIBUTES is not a list of name=value, and is ignored".into());
        BTreeMap::new()
    });
    resource.entry("service.name".into()).or_insert("ebb".into());
    resource.entry("service.version".into()).or_insert(env!("CARGO_PKG_VERSION").into());
    resource.extend(
        environment.text("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name.into())),
    );
    resource
}

fn sampler(environment: &Environment, warnings: &mut Vec<String>) -> Sampler {
    let name =
        environment.text("OTEL_TRACES_SAMPLER").unwrap_or("parentbased_always_on").to_lowercase();
    let fraction = |text: &str| {
        text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("not from 0 to 1")
    };
    let ratio = match name.trim_start_matches("parentbased_") {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => {
            let ratio = environment.parse("OTEL_TRACES_SAMPLER_ARG", fraction);
            warnings.extend(ratio.as_ref().err().map(|error| format!("{error:#}; using 1")));
            ratio.ok().flatten().unwrap_or(1.0)
        }
        _ => {
            warnings.push(format!("OTEL_TRACES_SAMPLER is {name:?}, which is not supported; using parentbased_always_on"));
            return Sampler { follows_parent: true, ratio: 1.0 };
        }
    };
    Sampler { follows_parent: name.starts_with("parentbased_"), ratio }
}

fn pairs(list: Option<&str>) -> Option<BTreeMap<String, String>> {
    let decode = |text: &str| {
        percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
    };
    let items = list.unwrap_or_default().split(',').filter(|item| !item.trim().is_empty());
    items
        .map(|item| item.split_once('=').map(|(name, value)| (decode(name), decode(value))))
        .collect()
}
