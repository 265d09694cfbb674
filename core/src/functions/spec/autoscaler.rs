use std::ops::RangeInclusive;

use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerBehavior, MetricSpec};
use serde_json::{Value, json};

use super::fields::{decode, list, without_nulls};

const CPU_PERCENT_DEFAULT: i64 = 80;

/// The HPA's spec, less its target.
pub(super) fn derive(
    spec: &Value,
    scale: RangeInclusive<u32>,
    container: &str,
) -> Result<Value, String> {
    let strategy = without_nulls(&spec["InvokeStrategy"]["ExecutionStrategy"]);
    let (listed, behavior) = (&strategy["hpaMetrics"], &strategy["hpaBehavior"]);
    decode::<Option<Vec<MetricSpec>>>("hpaMetrics", listed)?;
    decode::<Option<HorizontalPodAutoscalerBehavior>>("hpaBehavior", behavior)?;
    let cpu_percent = match decode("TargetCPUPercent", &strategy["TargetCPUPercent"])? {
        None | Some(0) => list(listed).is_empty().then_some(CPU_PERCENT_DEFAULT),
        Some(percent @ 1..=100) => Some(percent),
        Some(percent) => {
            return Err(format!("TargetCPUPercent is {percent}, and must be from 0 to 100"));
        }
    };
    let cpu = cpu_percent.map(|percent| {
        let target = json!({"type": "Utilization", "averageUtilization": percent});
        json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
    });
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

/// A sidecar without requests would blind a pod-wide metric.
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
