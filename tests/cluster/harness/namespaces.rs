//! A site's Namespace object: who may read it, its labels and its annotations.

use serde_json::{Value, json};

use super::{Site, kube};

const LABEL: &str = "served-by";

impl Site {
    /// Lets the service account watch this namespace's own object, as the chart does.
    pub(crate) fn grant_defaults(&self) {
        let rule = json!({"resourceNames": [self.namespace], "verbs": ["list", "watch"]});
        self.grant_on_namespaces("defaults", rule);
    }

    /// Lets it watch and claim all namespaces.
    pub(crate) fn grant_following(&self) {
        self.grant_on_namespaces("following", json!({"verbs": ["list", "watch", "patch"]}));
    }

    /// Changes the annotations of the namespace itself.
    pub(crate) fn set_defaults(&self, annotations: &Value) {
        kube().must("PATCH", &self.own_path(), &json!({"metadata": {"annotations": annotations}}));
    }

    /// Selects the namespaces that have [joined](Self::join) this site.
    pub(crate) fn selector(&self) -> String {
        format!("{LABEL}={}", self.namespace)
    }

    pub(crate) fn join(&self, home: &Self) {
        self.set_label(LABEL, Some(&home.namespace));
    }

    pub(crate) fn leave(&self) {
        self.set_label(LABEL, None);
    }

    pub(crate) fn set_label(&self, key: &str, value: Option<&str>) {
        kube().must("PATCH", &self.own_path(), &json!({"metadata": {"labels": {key: value}}}));
    }

    /// The ebb that has claimed the namespace, or null.
    pub(crate) fn claim(&self) -> Value {
        kube().must("GET", &self.own_path(), &Value::Null)["metadata"]["annotations"]["ebb/managed-by"].clone()
    }

    pub(crate) fn own_path(&self) -> String {
        format!("/api/v1/namespaces/{}", self.namespace)
    }

    fn grant_on_namespaces(&self, purpose: &str, mut rule: Value) {
        let (group, name) = ("rbac.authorization.k8s.io", format!("{}-{purpose}", self.namespace));
        rule["apiGroups"] = json!([""]);
        rule["resources"] = json!(["namespaces"]);
        let role = json!({"metadata": {"name": name}, "rules": [rule]});
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.namespace, "name": "ebb"}],
        });
        for (resource, object) in [("clusterroles", role), ("clusterrolebindings", binding)] {
            let reply = kube().send("POST", &format!("/apis/{group}/v1/{resource}"), &object);
            assert!(matches!(reply.status, 201 | 409), "{reply:?}");
        }
    }
}
