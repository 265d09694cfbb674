//! The flags of `ebb serve` that say which namespaces it serves.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use ebb_core::api::Name;
use ebb_core::{Config, FollowConfig, LabelSelector};

use crate::cli::environment::Environment;
use crate::cli::values::name;

/// Each takes watches of its own. Beyond this many, one set for the whole cluster costs the API server less.
const NAMED_MAX: usize = 100;

#[derive(clap::Args)]
pub(super) struct NamespaceArguments {
    /// Watch Functions and Services here; repeat it for several [default: default]
    #[arg(long, short, env = "EBB_NAMESPACE", value_name = "NS", value_delimiter = ',', value_parser = name)]
    namespace: Vec<Name>,
    /// Watch them everywhere
    #[arg(long, short = 'A', env = "EBB_ALL_NAMESPACES", value_parser = BoolishValueParser::new())]
    all_namespaces: bool,
    /// Watch them in the namespaces with these labels, as those come and go, such as env=preview
    #[arg(long, env = "EBB_NAMESPACE_SELECTOR", value_name = "SELECTOR")]
    namespace_selector: Option<LabelSelector>,
    /// Watch them in the namespaces of Fission's tenants too, as FISSION_TENANCY_MODE=dynamic or cluster does
    #[arg(long, env = "EBB_FISSION_TENANTS", value_parser = BoolishValueParser::new())]
    fission_tenants: bool,
}

impl NamespaceArguments {
    pub(super) fn resolve(&self, environment: &Environment, config: &mut Config) -> Result<()> {
        let has_tenancy = environment.parse("FISSION_TENANCY_MODE", has_tenants)?;
        if self.all_namespaces {
            ensure!(
                self.namespace.is_empty(),
                "--all-namespaces (EBB_ALL_NAMESPACES) and --namespace (EBB_NAMESPACE) exclude each other"
            );
            ensure!(
                self.namespace_selector.is_none(),
                "--all-namespaces (EBB_ALL_NAMESPACES) and --namespace-selector (EBB_NAMESPACE_SELECTOR) exclude each other"
            );
            config.namespaces = None;
            return Ok(());
        }
        let named = self.named(environment)?;
        ensure!(
            named.len() <= NAMED_MAX,
            "more than {NAMED_MAX} namespaces are named; use --all-namespaces or --namespace-selector"
        );
        if !named.is_empty() || self.namespace_selector.is_some() {
            config.namespaces = Some(named);
        }
        let mut follows = FollowConfig::default();
        follows.selector = self.namespace_selector.clone();
        follows.fission_tenants = self.fission_tenants || has_tenancy == Some(true);
        config.follows = (follows != FollowConfig::default()).then_some(follows);
        Ok(())
    }

    fn named(&self, environment: &Environment) -> Result<BTreeSet<Name>> {
        let mut named = BTreeSet::from_iter(self.namespace.iter().cloned());
        if named.is_empty() {
            let list = |text: &str| {
                text.split(',')
                    .filter(|item| !item.is_empty())
                    .map(name)
                    .collect::<Result<Vec<_>, _>>()
            };
            named.extend(environment.parse("FISSION_DEFAULT_NAMESPACE", name)?);
            named.extend(
                environment.parse("FISSION_RESOURCE_NAMESPACES", list)?.into_iter().flatten(),
            );
        }
        Ok(named)
    }
}

/// The two modes differ only in who makes the tenants, and in the rights that the executor gets.
fn has_tenants(mode: &str) -> Result<bool, &'static str> {
    match mode.trim().to_lowercase().as_str() {
        "static" => Ok(false),
        "dynamic" | "cluster" => Ok(true),
        _ => Err("expected static, dynamic or cluster"),
    }
}
