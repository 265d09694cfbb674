//! Knows which workloads someone else's HPA scales. KEDA makes an HPA for each ScaledObject, so those count too.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Name, Object, ObjectName};

#[derive(Default)]
pub(crate) struct Autoscalers {
    /// The workload of each, such as `deployment/web`, and what a message calls the autoscaler.
    by_name: BTreeMap<ObjectName, (ObjectName, Name)>,
    by_workload: BTreeSet<(ObjectName, Name)>,
}

impl Autoscalers {
    /// This returns the workloads that have gained or lost one.
    pub(crate) fn observe(
        &mut self,
        name: &ObjectName,
        object: Option<&Object>,
    ) -> Vec<ObjectName> {
        let after = object.and_then(read);
        if self.by_name.get(name) == after.as_ref() {
            return Vec::new();
        }
        let before =
            self.by_name.remove(name).inspect(|before| _ = self.by_workload.remove(before));
        if let Some(after) = &after {
            self.by_name.insert(name.clone(), after.clone());
            self.by_workload.insert(after.clone());
        }
        before.into_iter().chain(after).map(|(workload, _)| workload).collect()
    }

    /// Why ebb does not scale the workload on its requests, as a sentence.
    pub(crate) fn objection_to(&self, workload: &ObjectName) -> Option<String> {
        let (scaled, rival) =
            self.by_workload.range((workload.clone(), Name::default())..).next()?;
        (scaled == workload).then(|| format!("ebb/concurrency and ebb/concurrency-limit have no effect, because {rival} scales it too; remove one of the two"))
    }
}

fn read(autoscaler: &Object) -> Option<(ObjectName, Name)> {
    let Object { metadata, spec, .. } = autoscaler;
    let [kind, name] = ["kind", "name"].map(|key| spec["scaleTargetRef"][key].as_str());
    let is_of_a_function =
        metadata.labels.contains_key("functionUid") && name == Some(&metadata.name);
    if is_of_a_function {
        return None;
    }
    let mut owners = metadata.owner_references.as_array().into_iter().flatten();
    let rival = match owners.find(|owner| owner["kind"] == "ScaledObject") {
        Some(owner) => format!("ScaledObject {}", owner["name"].as_str()?),
        None => format!("HorizontalPodAutoscaler {}", metadata.name),
    };
    let workload = format!("{}/{}", kind?.to_lowercase(), name?);
    Some((ObjectName::new(metadata.namespace.clone(), workload), rival.into()))
}
