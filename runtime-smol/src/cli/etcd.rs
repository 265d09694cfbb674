//! The flags that say where the leases are kept.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ebb_core::LeaseConfig;
use http::Uri;

use super::environment::Environment;
use super::values::url;
use crate::clients::etcd::Access;
use crate::net::connector::Tls;

#[derive(clap::Args)]
pub(super) struct EtcdArguments {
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
    /// The azPrefix of openYuanrong's routerEtcd, such as az1
    #[arg(long, env = "EBB_YUANRONG_AZ_PREFIX", value_name = "NAME")]
    yuanrong_az_prefix: Option<String>,
}

impl EtcdArguments {
    /// `None` if no etcd is named.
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
        let zone = self.yuanrong_az_prefix.as_deref().map(|zone| zone.trim_matches('/'));
        config.az_prefix =
            zone.filter(|zone| !zone.is_empty()).map(|zone| format!("/{zone}")).unwrap_or_default();
        let tls = Tls { authority: self.etcd_ca, identity: self.etcd_cert.zip(self.etcd_key) };
        Ok(Some((config, Access { endpoints: self.etcd, tls, login })))
    }
}

fn endpoint(text: &str) -> Result<Uri, &'static str> {
    url(text)
        .filter(|url| url.path() == "/")
        .ok_or("expected a URL such as https://etcd.example:2379, with no user in it")
}
