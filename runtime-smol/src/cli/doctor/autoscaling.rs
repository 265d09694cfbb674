//! Checks that the functions' HPAs can get the CPU and memory figures that they scale on.

use anyhow::{Result, bail};
use ebb_core::Config;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use kube::api::ListParams;

use super::permissions::namespaces;
use super::{FUNCTION_OBJECTS, Finding};
use crate::cli::cluster::{Cluster, try_wait, wait};

pub(super) fn check(cluster: &Cluster, config: &Config) -> Result<Finding> {
    // This is discovery, which needs no permission.
    if try_wait(cluster.client.list_api_group_resources("metrics.k8s.io/v1beta1"))?.is_ok() {
        return Ok(Finding::Sound("the metrics API is served".into()));
    }
    let function_in_need = |(_, namespace): (&str, &str)| {
        let selection = ListParams::default().labels(FUNCTION_OBJECTS).limit(500);
        let autoscaler =
            wait(cluster.api(namespace).list(&selection)).ok()?.into_iter().find(needs_metrics)?;
        let label = |key| autoscaler.labels().get(key).cloned().unwrap_or_default();
        Some(format!("{}/{}", label("functionNamespace"), label("functionName")))
    };
    match namespaces(config).into_iter().find_map(function_in_need) {
        Some(function) => bail!(
            "no metrics server answers, so the HPA of function {function} cannot scale it out\n\
             install metrics-server, give the function ebb/concurrency, or set its maximum to its minimum"
        ),
        None => Ok(Finding::Doubtful(
            "no metrics server answers; a function with --max above 1 will need one, or --concurrency".into(),
        )),
    }
}

fn needs_metrics(autoscaler: &HorizontalPodAutoscaler) -> bool {
    let spec = &autoscaler.spec;
    Some(spec.max_replicas) > spec.min_replicas
        && spec.metrics.iter().flatten().any(|metric| metric.type_.ends_with("Resource"))
}
