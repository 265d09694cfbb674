//! Works out how much CPU and memory a pod reserves while it runs.

use serde_json::Value;

use super::quantity::rounded_up;

/// What the scheduler sets aside for a running pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodRequests {
    /// In thousandths of a core.
    pub cpu_millis: u64,
    /// In bytes.
    pub memory_bytes: u64,
}

impl PodRequests {
    /// Adds up the containers and the sidecars of a pod's spec, unless the pod has a request of its own. As in
    /// Kubernetes, a container's limit stands in for a missing request.
    pub fn of(spec: &Value) -> Self {
        let list = |key: &str| spec[key].as_array().into_iter().flatten();
        let total = |resource: &str, places| {
            let amount = |owner: &Value, field: &str| {
                let quantity = owner["resources"][field].get(resource)?;
                u64::try_from(rounded_up(quantity, places)?).ok()
            };
            amount(spec, "requests").unwrap_or_else(|| {
                let sidecars = list("initContainers").filter(|it| it["restartPolicy"] == "Always");
                let containers = list("containers").chain(sidecars);
                let each =
                    containers.filter_map(|it| amount(it, "requests").or(amount(it, "limits")));
                each.fold(0, u64::saturating_add)
            })
        };
        Self { cpu_millis: total("cpu", 3), memory_bytes: total("memory", 0) }
    }

    pub(crate) fn times(self, pods: u32) -> Self {
        Self {
            cpu_millis: self.cpu_millis.saturating_mul(pods.into()),
            memory_bytes: self.memory_bytes.saturating_mul(pods.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn containers_and_sidecars_count_and_other_init_containers_do_not() {
        let mut spec = json!({
            "containers": [
                {"resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": 4, "memory": "1Gi"}}},
                {"resources": {"requests": {"cpu": 0.5, "memory": "lots"}}},
            ],
            "initContainers": [
                {"resources": {"requests": {"cpu": 8}}},
                {"restartPolicy": "Always", "resources": {"requests": {"memory": "1k"}}},
            ],
        });
        let memory_bytes = (1 << 30) + 1000;
        assert_eq!(PodRequests::of(&spec), PodRequests { cpu_millis: 750, memory_bytes });
        spec["resources"] = json!({"requests": {"cpu": 2}});
        assert_eq!(PodRequests::of(&spec), PodRequests { cpu_millis: 2000, memory_bytes });
    }
}
