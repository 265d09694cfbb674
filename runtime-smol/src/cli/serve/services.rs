//! The flags of `ebb serve` that concern labelled Services.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::ServicesConfig;
use ebb_core::api::Name;

#[derive(clap::Args)]
#[command(next_help_heading = "Services")]
pub(super) struct ServiceArguments {
    /// Put the workloads behind Services that are labelled ebb/sleep=true to sleep, and wake them
    #[arg(long, env = "EBB_SERVICES", value_parser = BoolishValueParser::new())]
    pub(super) services: bool,
    /// Where their clients reach this process; give two for dual stack [default: --peer-ip]
    #[arg(long, env = "EBB_SERVICE_IP", value_name = "IP", value_delimiter = ',')]
    service_ip: Vec<IpAddr>,
    /// The ports that ebb may listen on; each port of a Service takes one
    #[arg(long, env = "EBB_SERVICE_PORTS", value_name = "FIRST-LAST", default_value = "20000-29999", value_parser = ports)]
    service_ports: RangeInclusive<u16>,
    /// How long kube-proxy and ingress controllers may take to act on a change to an EndpointSlice
    #[arg(long, env = "EBB_PROXY_LAG", value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    proxy_lag: Duration,
}

impl ServiceArguments {
    pub(super) fn resolve(
        self,
        namespaces: Option<BTreeSet<Name>>,
        peer_ip: Option<IpAddr>,
    ) -> Result<Option<ServicesConfig>> {
        if !self.services {
            ensure!(self.service_ip.is_empty(), "--service-ip needs --services");
            return Ok(None);
        }
        let mut config = ServicesConfig::default();
        config.addresses =
            if self.service_ip.is_empty() { Vec::from_iter(peer_ip) } else { self.service_ip };
        let addresses = &config.addresses;
        // The API server refuses such addresses in an EndpointSlice.
        let is_reachable = |address: &IpAddr| !address.is_loopback() && !address.is_unspecified();
        ensure!(
            !addresses.is_empty() && addresses.iter().all(is_reachable),
            "--services needs an address at which pods can reach ebb, in --peer-ip (EBB_PEER_IP) or --service-ip"
        );
        let families = BTreeSet::from_iter(addresses.iter().map(IpAddr::is_ipv4));
        ensure!(
            families.len() == addresses.len(),
            "--service-ip takes one IPv4 address and one IPv6 address at most"
        );
        ensure!(self.proxy_lag <= Duration::from_secs(300), "--proxy-lag must be 5m or less");
        config.namespaces = namespaces;
        config.ports = self.service_ports;
        config.proxy_lag = self.proxy_lag;
        Ok(Some(config))
    }
}

fn ports(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let range = text
        .split_once('-')
        .and_then(|(first, last)| Some(first.trim().parse().ok()?..=last.trim().parse().ok()?));
    range
        .filter(|range| *range.start() >= 1024 && !range.is_empty())
        .ok_or("expected ports from 1024 up, such as 20000-29999")
}
