//! The flags of `ebb serve` that concern leases.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ebb_core::LeaseConfig;
use http::Uri;

use super::environment::Environment;
use crate::etcd::Access;

const TERM_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Leases")]
pub(super) struct LeaseArguments {
    /// Keep leases in this etcd; give the URL of each member
    #[arg(long, env = "EBB_ETCD", value_name = "URL,...", value_delimiter = ',', value_parser = endpoint)]
    etcd: Vec<Uri>,
    /// What ebb's keys begin with
    #[arg(long, env = "EBB_ETCD_PREFIX", value_name = "PREFIX", default_value = "/ebb")]
    etcd_prefix: String,
    /// The authority that signed etcd's certificate
    #[arg(long, env = "EBB_ETCD_CA", value_name = "FILE")]
    etcd_ca: Option<PathBuf>,
    /// A client certificate to show to etcd
    #[arg(long, env = "EBB_ETCD_CERT", value_name = "FILE", requires = "etcd_key")]
    etcd_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, env = "EBB_ETCD_KEY", value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// Log in as this user, with the password in EBB_ETCD_PASSWORD
    #[arg(long, env = "EBB_ETCD_USER", value_name = "NAME")]
    etcd_user: Option<String>,
    /// The term of a lease that names none
    #[arg(long, env = "EBB_LEASE_TERM", value_name = "DURATION", default_value = "5m", value_parser = term)]
    lease_term: Duration,
    /// How long to hold expiry when no lease at all is being renewed; 0 turns that off
    #[arg(long, env = "EBB_SILENCE_GRACE", value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    silence_grace: Duration,
}

impl LeaseArguments {
    /// `None` if leases are off.
    pub(super) fn resolve(
        self,
        environment: &Environment,
    ) -> Result<Option<(LeaseConfig, Access)>> {
        if self.etcd.is_empty() {
            return Ok(None);
        }
        let password =
            || environment.text("EBB_ETCD_PASSWORD").context("--etcd-user needs EBB_ETCD_PASSWORD");
        let login = self
            .etcd_user
            .map(|user| password().map(|password| (user, password.to_owned())))
            .transpose()?;
        let mut config = LeaseConfig::default();
        config.prefix = self.etcd_prefix.trim_end_matches('/').to_owned();
        (config.term, config.silence_grace) = (self.lease_term, self.silence_grace);
        Ok(Some((
            config,
            Access {
                endpoints: self.etcd,
                authority: self.etcd_ca,
                identity: self.etcd_cert.zip(self.etcd_key),
                login,
            },
        )))
    }
}

fn endpoint(text: &str) -> Result<Uri, &'static str> {
    let url = text
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.path() == "/");
    url.filter(|_| !text.contains('@'))
        .ok_or("expected a URL such as https://etcd.example:2379, with no user in it")
}

pub(super) fn term(text: &str) -> Result<Duration, &'static str> {
    let term = humantime::parse_duration(text)
        .ok()
        .filter(|term| term.subsec_nanos() == 0 && !term.is_zero() && *term <= TERM_MAX);
    term.ok_or("expected whole seconds from 1s to 30d, such as 90s or 5m")
}
