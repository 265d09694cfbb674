//! Works out the spec of a function's HPA from the Function's execution strategy.

use std::ops::RangeInclusive;

use k8s_openapi::api::autoscaling::v2::{
    HorizontalPodAutoscalerBehavior, MetricSpec, MetricTarget, ResourceMetricSource,
};
use serde_json::{Value, json};

use super::fields::{decode, list, without_nulls};

const CPU_PERCENT_DEFAULT: i32 = 80;

/// The HPA's spec, less its target.
pub(super) fn derive(
    spec: &Value,
    scale: RangeInclusive<u32>,
    container: &str,
) -> Result<Value, String> {
    let strategy = without_nulls(&spec["InvokeStrategy"]["ExecutionStrategy"]);
    let listed = &strategy["hpaMetrics"];
    let behavior = &strategy["hpaBehavior"];
    decode::<Option<Vec<MetricSpec>>>("hpaMetrics", listed)?;
    decode::<Option<HorizontalPodAutoscalerBehavior>>("hpaBehavior", behavior)?;
    let cpu_percent =
        match decode::<Option<i64>>("TargetCPUPercent", &strategy["TargetCPUPercent"])? {
            None | Some(0) if list(listed).is_empty() => Some(CPU_PERCENT_DEFAULT),
            None | Some(0) => None,
            Some(percent @ 1..=100) => percent.try_into().ok(),
            Some(percent) => {
                return Err(format!("TargetCPUPercent is {percent}, and must be from 0 to 100"));
            }
        };
    let cpu = cpu_percent.map(cpu_metric);
    let metrics = cpu.iter().chain(list(listed)).map(|metric| of_container(metric, container));

    // Kubernetes leaves a target at 0 alone, so the HPA's minimum never has to be 0.
    let mut autoscaler = json!({
        "minReplicas": scale.start().max(&1),
        "maxReplicas": scale.end(),
        "metrics": metrics.collect::<Value>(),
    });
    if behavior.is_object() {
        autoscaler["behavior"] = behavior.clone();
    }
    Ok(autoscaler)
}

fn cpu_metric(percent: i32) -> Value {
    let target = MetricTarget {
        type_: "Utilization".into(),
        average_utilization: Some(percent),
        ..MetricTarget::default()
    };
    let resource = Some(ResourceMetricSource { name: "cpu".into(), target });
    json!(MetricSpec { type_: "Resource".into(), resource, ..MetricSpec::default() })
}

/// Measures CPU and memory on the function's container alone. The HPA cannot work out a pod-wide
/// figure if a sidecar has no resource requests.
fn of_container(metric: &Value, container: &str) -> Value {
    let resource = &metric["resource"];
    if metric["type"] != "Resource" || !matches!(resource["name"].as_str(), Some("cpu" | "memory"))
    {
        return metric.clone();
    }
    let mut resource = resource.clone();
    resource["container"] = container.into();
    json!({"type": "ContainerResource", "containerResource": resource})
}
