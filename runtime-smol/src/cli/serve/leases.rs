//! The flags of `ebb serve` that concern leases and openYuanrong.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::LeaseConfig;
use ebb_core::api::Name;
use http::Uri;

use crate::cli::environment::Environment;
use crate::cli::etcd::EtcdArguments;
use crate::cli::lease_store::{KubernetesStoreArguments, Store};
use crate::cli::values::{term, url};
use crate::clients::etcd::Access;
use crate::clients::frontend::{Frontend, Token};
use crate::net::connector::Tls;

#[derive(clap::Args)]
#[command(next_help_heading = "Leases and openYuanrong")]
pub(super) struct LeaseArguments {
    #[command(flatten)]
    etcd: EtcdArguments,
    /// Keep leases in etcd, or in the cluster's own API [default: etcd, if --etcd is given]
    #[arg(long, env = "EBB_LEASE_STORE", value_name = "STORE")]
    lease_store: Option<Store>,
    #[command(flatten)]
    kubernetes: KubernetesStoreArguments,
    /// What a lease may hold besides Functions, named as for kubectl, such as namespaces,deployments.apps
    #[arg(long, env = "EBB_LEASE_KIND", value_name = "RESOURCE,...", value_delimiter = ',', value_parser = kind)]
    pub(super) lease_kind: Vec<Name>,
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
    /// `namespaces` are the named ones that ebb serves, or `None` for all.
    pub(super) fn resolve(
        self,
        environment: &Environment,
        own_namespace: Option<Name>,
        namespaces: Option<BTreeSet<Name>>,
    ) -> Result<Leasing> {
        let kinds = Vec::from_iter(self.lease_kind.into_iter().filter(|it| !it.is_empty()));
        let etcd =
            self.etcd.resolve(environment)?.filter(|_| self.lease_store != Some(Store::Kubernetes));
        if etcd.is_none() {
            ensure!(
                !self.pats,
                "--pats needs --etcd as the store, where openYuanrong lists its instances"
            );
            ensure!(
                self.yuanrong_frontend.is_none(),
                "--yuanrong-frontend needs --etcd as the store"
            );
        }
        let (mut config, access) = match (etcd, self.lease_store) {
            (Some((config, access)), _) => (config, Some(access)),
            (None, Some(Store::Kubernetes)) => {
                let mut config = LeaseConfig::default();
                config.in_kubernetes = Some(self.kubernetes.resolve(own_namespace.clone())?);
                (config, None)
            }
            (None, store) => {
                ensure!(store.is_none(), "--lease-store etcd needs --etcd");
                ensure!(kinds.is_empty(), "--lease-kind needs --etcd or --lease-store kubernetes");
                return Ok((None, None, None));
            }
        };
        if !kinds.is_empty() {
            let most = LeaseConfig::KINDS_MAX;
            ensure!(kinds.len() <= most, "--lease-kind takes {most} kinds at most");
            config.own_namespace =
                own_namespace.or_else(|| Some(config.in_kubernetes.as_ref()?.namespace.clone()));
            (config.kinds, config.namespaces) = (kinds, namespaces);
        }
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
        Ok((Some(config), access, frontend.transpose()?))
    }
}

fn kind(text: &str) -> Result<Name, &'static str> {
    let name = text.trim().to_lowercase();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    is_plain
        .then(|| name.into())
        .ok_or("expected a name as for kubectl, such as secrets or deployments.apps")
}

fn frontend(text: &str) -> Result<Uri, &'static str> {
    url(text).ok_or("expected a URL such as http://faas-frontend:8888, with no user in it")
}
