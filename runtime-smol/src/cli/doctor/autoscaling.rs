use anyhow::{Result, bail};
use ebb_core::Config;
use serde_json::Value;

use super::Finding;
use super::permissions::places;
use crate::cli::cluster::Cluster;
use crate::cli::output::text;

/// Finds out whether the functions' HPAs can get the CPU and memory figures that they scale on.
pub(super) fn check(cluster: &Cluster, config: &Config) -> Result<Finding> {
    // This is discovery, which needs no permission.
    if cluster.get("/apis/metrics.k8s.io/v1beta1")?.status == 200 {
        return Ok(Finding::Sound("the metrics API is served".into()));
    }
    let in_need = |(_, namespace): (&str, &str)| {
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        let query = "labelSelector=executorType%3Dcontainer&limit=500";
        let path = format!("/apis/autoscaling/v2{scope}/horizontalpodautoscalers?{query}");
        let page = cluster.get(&path).ok()?.success().ok()?;
        let labels = &page["items"].as_array()?.iter().find(|it| needs_metrics(&it["spec"]))?["metadata"]
            ["labels"];
        Some(format!("{}/{}", text(&labels["functionNamespace"]), text(&labels["functionName"])))
    };
    match places(config).into_iter().find_map(in_need) {
        Some(function) => bail!(
            "no metrics server answers, so the HPA of function {function} cannot scale it out\n\
             install metrics-server, or set the function's maximum to its minimum"
        ),
        None => Ok(Finding::Doubtful(
            "no metrics server answers; a function with --max above 1 will need one".into(),
        )),
    }
}

fn needs_metrics(autoscaler: &Value) -> bool {
    let mut metrics = autoscaler["metrics"].as_array().into_iter().flatten();
    autoscaler["maxReplicas"].as_u64() > autoscaler["minReplicas"].as_u64()
        && metrics.any(|metric| text(&metric["type"]).ends_with("Resource"))
}
