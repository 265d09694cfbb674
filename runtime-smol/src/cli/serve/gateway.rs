//! The flags of `ebb serve` that concern the gateway.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::Config;
use http::Uri;

use crate::cli::values::{address, name, url};
use crate::server::GatewaySettings;

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway")]
pub(super) struct GatewayArguments {
    /// Serve the Functions that are annotated ebb/expose: "true" here, at /NAMESPACE/NAME/
    #[arg(long, env = "EBB_GATEWAY_LISTEN", value_name = "ADDR", value_parser = address)]
    gateway_listen: Option<SocketAddr>,
    /// Serve them at NAME--NAMESPACE.DOMAIN too
    #[arg(long, env = "EBB_GATEWAY_DOMAIN", value_name = "DOMAIN", value_parser = domain)]
    gateway_domain: Option<String>,
    /// Where clients reach the gateway, for the URLs that ebb reports [default: where it listens]
    #[arg(long, env = "EBB_GATEWAY_URL", value_name = "URL", value_parser = public_url)]
    gateway_url: Option<Uri>,
    /// Believe the X-Forwarded-* headers of requests, since only a proxy can reach the gateway
    #[arg(long, env = "EBB_GATEWAY_BEHIND_PROXY", value_parser = BoolishValueParser::new())]
    gateway_behind_proxy: bool,
    /// Send requests to Services and not straight to pods, as a mesh needs
    #[arg(long, env = "EBB_GATEWAY_VIA_SERVICE", value_parser = BoolishValueParser::new())]
    gateway_via_service: bool,
    /// How long a client's connection may lie idle; set it above a load balancer's own time
    #[arg(long, env = "EBB_GATEWAY_IDLE_TIMEOUT", value_name = "DURATION", default_value = "75s", value_parser = idle_timeout)]
    gateway_idle_timeout: Duration,
}

impl GatewayArguments {
    pub(super) fn resolve(self, core: &mut Config) -> Result<Option<GatewaySettings>> {
        let Self {
            gateway_domain: domain,
            gateway_url: url,
            gateway_behind_proxy: behind_proxy,
            ..
        } = self;
        let Some(listen) = self.gateway_listen else {
            let unused =
                domain.is_some() || url.is_some() || behind_proxy || self.gateway_via_service;
            ensure!(!unused, "the other --gateway flags need --gateway-listen");
            return Ok(None);
        };
        ensure!(core.has_functions(), "--gateway-listen and --no-functions exclude each other");
        core.gateway_via_service = self.gateway_via_service;
        core.gateway = true;
        Ok(Some(GatewaySettings {
            listen,
            behind_proxy,
            idle_timeout: self.gateway_idle_timeout,
            domain,
            url,
        }))
    }
}

fn idle_timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
    let span = humantime::parse_duration(text).ok().filter(|span| allowed.contains(span));
    span.ok_or("expected a duration from 1s to 24h, such as 620s")
}

fn domain(text: &str) -> Result<String, &'static str> {
    let domain = text.trim().trim_matches('.').to_ascii_lowercase();
    let valid = domain.split('.').all(|label| name(label).is_ok_and(|name| *name == *label));
    valid
        .then_some(domain)
        .ok_or("expected a domain such as fn.example.com, with no wildcard or port")
}

fn public_url(text: &str) -> Result<Uri, &'static str> {
    url(text).ok_or("expected a URL such as https://fn.example.com")
}
