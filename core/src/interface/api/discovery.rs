//! Finds a kind by one of the names that kubectl takes for it, in the API server's discovery documents.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Kind, Name};

/// Asks for the aggregated form, in which one document lists the resources of all groups.
pub(super) const ACCEPT: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A kind that the API server serves, and that ebb knows only from discovery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApiResource {
    /// Its group and its preferred version, as in `apps/v1`.
    pub api_version: Name,
    /// Its name in paths and in RBAC rules.
    pub plural: Name,
    /// The `kind` of its objects.
    pub kind: Name,
    /// Whether its objects belong to namespaces.
    pub namespaced: bool,
}

impl ApiResource {
    /// Describes a kind that ebb knows, and whose objects belong to namespaces.
    pub(crate) fn of(kind: Kind) -> Self {
        let (api_version, plural) = (kind.api_version().into(), kind.plural().into());
        Self { api_version, plural, kind: kind.to_string().into(), namespaced: true }
    }

    /// Takes the kinds that answer to a name. The error is for the operator who has given that name.
    pub fn only_one<'a>(name: &str, matches: &[&'a Self]) -> Result<&'a Self, String> {
        match matches {
            [only] => Ok(only),
            [] => Err(format!(
                "the API server has no kind called {name:?}, so no lease holds one; `kubectl api-resources` lists the names"
            )),
            [first, second, ..] => Err(format!(
                "{name:?} could be {first} or {second}, so no lease holds either; add the group to the name"
            )),
        }
    }

    /// This is empty for Kubernetes' core group.
    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }
}

/// It reads as in `deployments.apps`.
impl fmt::Display for ApiResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[derive(Deserialize)]
struct Document {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: super::Metadata,
    /// The preferred one comes first.
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    singular_resource: String,
    short_names: Vec<String>,
    response_kind: Option<ResponseKind>,
    scope: String,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

/// Returns each name with each kind that answers to it. A name without a group can fit several.
pub(super) fn decode(names: &[Name], body: &[u8]) -> serde_json::Result<Vec<(Name, ApiResource)>> {
    let Document { items } = serde_json::from_slice(body)?;
    let pairs = names.iter().flat_map(|name| items.iter().map(move |group| (name, group)));
    Ok(pairs.filter_map(|(name, group)| Some((name.clone(), group.find(name)?))).collect())
}

impl Group {
    fn find(&self, name: &str) -> Option<ApiResource> {
        let (name, group) = (name.to_lowercase(), &*self.metadata.name);
        let (word, qualifier) = name.split_once('.').unwrap_or((&name, group));
        let fits = |version: &&GroupVersion| {
            qualifier == group || qualifier.split_once('.') == Some((&version.version, group))
        };
        self.versions.iter().filter(fits).find_map(|GroupVersion { version, resources }| {
            let found = resources.iter().find(|resource| resource.answers_to(word))?;
            Some(ApiResource {
                api_version: format!("{group}/{version}").trim_start_matches('/').into(),
                plural: found.resource.as_str().into(),
                kind: found.response_kind.as_ref()?.kind.as_str().into(),
                namespaced: found.scope == "Namespaced",
            })
        })
    }
}

impl Resource {
    fn answers_to(&self, word: &str) -> bool {
        [&self.resource, &self.singular_resource]
            .into_iter()
            .chain(&self.short_names)
            .any(|it| it == word)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(name: &str) -> Vec<String> {
        let resource = |plural: &str, kind: &str, short: &[&str]| json!({"resource": plural, "singularResource": kind.to_lowercase(), "shortNames": short, "responseKind": {"kind": kind}, "scope": "Namespaced"});
        let group = |name: &str, versions: &[&str], resource: serde_json::Value| {
            let versions =
                versions.iter().map(|it| json!({"version": it, "resources": [resource]}));
            json!({"metadata": {"name": name}, "versions": Vec::from_iter(versions)})
        };
        let document = json!({"items": [
            group("", &["v1"], resource("services", "Service", &["svc"])),
            group("apps", &["v1"], resource("deployments", "Deployment", &["deploy"])),
            group("serving.knative.dev", &["v2", "v1"], resource("services", "Service", &["ksvc"])),
        ]});
        let found = decode(&[name.into()], document.to_string().as_bytes()).unwrap();
        found.iter().map(|(_, it)| format!("{it} {}", it.api_version)).collect()
    }

    #[test]
    fn a_kind_answers_to_each_name_that_kubectl_takes() {
        for name in
            ["deployments.apps", "deployments", "Deployment", "deploy", "deployments.v1.apps"]
        {
            assert_eq!(found(name), ["deployments.apps apps/v1"], "{name}");
        }
        assert_eq!(found("ksvc"), ["services.serving.knative.dev serving.knative.dev/v2"]);
        assert_eq!(found("services").len(), 2);
    }

    #[test]
    fn a_name_with_the_wrong_group_finds_nothing() {
        for name in ["deployments.batch", "deployments.", "deployments.v2.apps", "", "."] {
            assert_eq!(found(name), [""; 0], "{name}");
        }
    }
}
