//! The labels, names and addresses that tie a Service, a Deployment and its pods to one Function.

use crate::Config;
use crate::api::{Labels, Name, Object, ObjectName};

/// Marks the objects of a function version, which are not ebb's.
pub(super) const VERSION_LABEL: &str = "fission.io/function-version";

pub(super) const UID_LABEL: &str = "functionUid";

/// One incarnation of a Function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub(super) function: ObjectName,
    pub(super) uid: Name,
}

impl Identity {
    pub(super) fn of_function(function: &Object) -> Self {
        Self { function: function.name(), uid: function.metadata.uid.clone() }
    }

    /// The Function that an object's labels name, if it is in a namespace that is watched or may come to be.
    pub(super) fn from_labels(labels: &Labels, config: &Config) -> Option<Self> {
        let label = |key| labels.get(key).map(String::as_str);
        let function = ObjectName::new(label("functionNamespace")?, label("functionName")?);
        let may_be_watched =
            config.is_named_for_functions(&function.namespace) || config.follows_functions();
        let ours = may_be_watched && label(VERSION_LABEL).is_none();
        ours.then_some(Self { function, uid: label(UID_LABEL)?.into() })
    }

    /// The labels that select its pods.
    pub(super) fn labels(&self) -> Labels {
        [
            ("executorType", "container"),
            ("functionName", &self.function.name),
            ("functionNamespace", &self.function.namespace),
            (UID_LABEL, &self.uid),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
    }

    /// The name that its Service, Deployment and HPA share: Fission's, so that either can take over.
    pub(super) fn workload(&self, config: &Config) -> ObjectName {
        let ObjectName { namespace, name } = &self.function;
        let longest = if name.len() + namespace.len() < 35 { usize::MAX } else { 17 };
        let [name, middle] =
            [name, namespace].map(|part| &part[..part.floor_char_boundary(longest)]);
        let tail = &self.uid[self.uid.ceil_char_boundary(self.uid.len().saturating_sub(17))..];
        let name = format!("container-{name}-{middle}-{tail}").to_lowercase();
        ObjectName::new(config.workload_namespace(namespace).clone(), name)
    }
}

/// The host name that routers get for a workload.
pub(super) fn address(workload: &ObjectName, config: &Config) -> Name {
    let ObjectName { namespace, name } = workload;
    match &config.cluster_domain {
        None => format!("{name}.{namespace}").into(),
        Some(domain) => format!("{name}.{namespace}.svc.{}.", domain.trim_matches('.')).into(),
    }
}

/// The workload behind an address in either form, as a router's tap gives it.
pub(super) fn workload_at(url: &str) -> Option<ObjectName> {
    let mut labels = url.strip_prefix("http://").unwrap_or(url).split(['.', ':', '/']);
    let name = labels.next()?;
    Some(ObjectName::new(labels.next()?, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(name: &str, namespace: &str, uid: &str) -> ObjectName {
        Identity { function: ObjectName::new(namespace, name), uid: uid.into() }
            .workload(&Config::default())
    }

    #[test]
    fn names_are_those_that_fission_gives() {
        let uid = "0b1c2d3e-4f50-4a6b-8c7d-9e0f1a2b3c4d";
        for (name, namespace, middle) in [
            ("hello", "default", "hello-default"),
            ("thumbnail-generator-service", "default", "thumbnail-generator-service-default"),
            ("thumbnail-generator-services", "default", "thumbnail-generat-default"),
            (
                "image-processing-pipeline",
                "team-payments-production",
                "image-processing--team-payments-pro",
            ),
        ] {
            assert_eq!(
                *workload(name, namespace, uid).name,
                format!("container-{middle}-8c7d-9e0f1a2b3c4d")
            );
        }
    }

    #[test]
    fn a_short_uid_is_used_whole() {
        assert_eq!(&*workload("f", "n", "AB").name, "container-f-n-ab");
    }

    #[test]
    fn both_forms_of_address_lead_back_to_the_workload() {
        let workload = ObjectName::new("team", "container-f");
        let qualified =
            Config { cluster_domain: Some("cluster.local".into()), ..Config::default() };
        assert_eq!(&*address(&workload, &qualified), "container-f.team.svc.cluster.local.");
        for config in [Config::default(), qualified] {
            assert_eq!(
                workload_at(&format!("http://{}", address(&workload, &config))),
                Some(workload.clone())
            );
        }
    }
}
