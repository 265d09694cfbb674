//! The flags of `ebb serve` that concern leases and openYuanrong.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::LeaseConfig;
use http::Uri;

use crate::cli::environment::Environment;
use crate::cli::etcd::EtcdArguments;
use crate::cli::values::{term, url};
use crate::clients::etcd::Access;
use crate::clients::frontend::{Frontend, Token};
use crate::net::connector::Tls;

#[derive(clap::Args)]
#[command(next_help_heading = "Leases and openYuanrong")]
pub(super) struct LeaseArguments {
    #[command(flatten)]
    etcd: EtcdArguments,
    /// The term of a lease that names none
    #[arg(long, env = "EBB_LEASE_TERM", value_name = "DURATION", default_value = "5m", value_parser = term)]
    lease_term: Duration,
    /// How long to hold expiry when no lease at all is being renewed; 0 turns that off
    #[arg(long, env = "EBB_SILENCE_GRACE", value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    silence_grace: Duration,
    /// Serve openYuanrong: import its state, consume its events, and have this frontend kill
    /// instances. A token for it is taken from EBB_YUANRONG_TOKEN
    #[arg(long, env = "EBB_YUANRONG_FRONTEND", value_name = "URL", value_parser = frontend)]
    yuanrong_frontend: Option<Uri>,
    /// A file with that token, which is read for each kill
    #[arg(long, env = "EBB_YUANRONG_TOKEN_FILE", value_name = "FILE")]
    yuanrong_token_file: Option<PathBuf>,
    /// The authority that signed the frontend's certificate
    #[arg(long, env = "EBB_YUANRONG_CA", value_name = "FILE")]
    yuanrong_ca: Option<PathBuf>,
    /// A client certificate to show to the frontend
    #[arg(long, env = "EBB_YUANRONG_CERT", value_name = "FILE", requires = "yuanrong_key")]
    yuanrong_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, env = "EBB_YUANRONG_KEY", value_name = "FILE", requires = "yuanrong_cert")]
    yuanrong_key: Option<PathBuf>,
    /// Manage openYuanrong's Pat resources, in all namespaces
    #[arg(long, env = "EBB_PATS", value_parser = BoolishValueParser::new())]
    pats: bool,
}

/// All three are absent if leases are off.
pub(super) type Leasing = (Option<LeaseConfig>, Option<Access>, Option<Frontend>);

impl LeaseArguments {
    pub(super) fn resolve(self, environment: &Environment) -> Result<Leasing> {
        let Some((mut config, access)) = self.etcd.resolve(environment)? else {
            ensure!(!self.pats, "--pats needs --etcd, where openYuanrong lists its instances");
            ensure!(self.yuanrong_frontend.is_none(), "--yuanrong-frontend needs --etcd");
            return Ok((None, None, None));
        };
        config.term = self.lease_term;
        config.silence_grace = self.silence_grace;
        config.yuanrong = self.yuanrong_frontend.is_some();
        config.pats = self.pats;
        let is_under = |folder: &str| format!("{}/", config.prefix).starts_with(folder);
        let overlaps = is_under("/sn/") || is_under(&format!("{}/sn/", config.az_prefix));
        ensure!(
            !(overlaps && (config.yuanrong || config.pats)),
            "--etcd-prefix must be outside openYuanrong's /sn"
        );
        let tls = Tls {
            authority: self.yuanrong_ca,
            identity: self.yuanrong_cert.zip(self.yuanrong_key),
        };
        let fixed = environment.text("EBB_YUANRONG_TOKEN").map(|token| Token::Fixed(token.into()));
        let token = self.yuanrong_token_file.map(Token::File).or(fixed);
        let frontend = self.yuanrong_frontend.map(|url| Frontend::new(&url, &tls, token));
        Ok((Some(config), Some(access), frontend.transpose()?))
    }
}

fn frontend(text: &str) -> Result<Uri, &'static str> {
    url(text).ok_or("expected a URL such as http://faas-frontend:8888, with no user in it")
}
