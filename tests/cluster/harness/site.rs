use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::audit::Audit;
use super::kube::{SERVER, cluster_file};
use super::turns::Turn;
use super::{Ebb, container, crd, find, kube, merged, until};

/// A namespace in which a service account has the rights of `deploy/examples/role.yaml`.
pub(crate) struct Site {
    pub(crate) namespace: String,
    kubeconfig: NamedTempFile,
    turn: Arc<Turn>,
}

impl Site {
    pub(crate) fn new() -> Self {
        Self::open(Turn::shared())
    }

    /// For a test that breaks the whole cluster, or must not be disturbed.
    pub(crate) fn alone() -> Self {
        Self::open(Turn::alone())
    }

    /// A second namespace, in which this one's service account has no rights yet.
    pub(crate) fn neighbour(&self) -> Self {
        Self::open(self.turn.clone())
    }

    fn open(turn: Arc<Turn>) -> Self {
        let namespace = kube().must(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"generateName": "test-"}}),
        );
        let namespace = namespace["metadata"]["name"].as_str().unwrap().to_owned();
        let site = Self { namespace, kubeconfig: NamedTempFile::new().unwrap(), turn };
        site.create("serviceaccounts", &json!({"metadata": {"name": "ebb"}}));
        site.create("roles", &role(&[]));
        site.grant_to(&site);
        let token =
            kube().must("POST", &site.path("serviceaccounts", "ebb/token"), &json!({"spec": {}}));
        let kubeconfig = json!({
            "clusters": [{"name": "local", "cluster": {"server": SERVER, "certificate-authority": cluster_file("pki/ca.crt")}}],
            "users": [{"name": "ebb", "user": {"token": token["status"]["token"]}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "ebb"}}],
            "current-context": "local",
        });
        std::fs::write(site.kubeconfig.path(), kubeconfig.to_string()).unwrap();
        until("the default service account", || !site.get("serviceaccounts", "default").is_null());
        site
    }

    /// Gives another site's service account this site's role.
    pub(crate) fn grant_to(&self, other: &Self) {
        let binding = json!({
            "metadata": {"name": other.namespace},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "ebb"},
            "subjects": [{"kind": "ServiceAccount", "namespace": other.namespace, "name": "ebb"}],
        });
        self.create("rolebindings", &binding);
    }

    /// Sets the role to everything but these resources.
    pub(crate) fn forbid(&self, resources: &[&str]) {
        self.patch("roles", "ebb", &role(resources));
        // The authorizer learns of it through a watch.
        super::pause(1);
    }

    pub(crate) fn start(&self, variables: &[(&str, &str)]) -> Ebb {
        let ebb = self.spawn(variables);
        ebb.await_ready();
        ebb
    }

    pub(crate) fn spawn(&self, variables: &[(&str, &str)]) -> Ebb {
        let defaults = [
            ("KUBECONFIG", self.kubeconfig()),
            ("FISSION_DEFAULT_NAMESPACE", &self.namespace),
            ("EBB_ROUTER_ADDRESS_TTL", "1s"),
            ("EBB_LOG_LEVEL", "debug"),
            ("EBB_GATEWAY_LISTEN", "127.0.0.1:0"),
        ];
        let mut variables = [&defaults, variables].concat();
        if variables.contains(&("EBB_NO_FUNCTIONS", "true")) {
            variables.retain(|&(name, _)| name != "EBB_GATEWAY_LISTEN");
        }
        Ebb::spawn(&self.namespace, &variables)
    }

    /// Starts a leader, and then a follower. New functions are asleep, and the API's token is `token`.
    pub(crate) fn start_two_replicas(&self) -> [Ebb; 2] {
        let lease = format!("{}/ebb", self.namespace);
        let variables = [
            ("EBB_LEADER_ELECT", "true"),
            ("EBB_LEADER_LEASE", &lease),
            ("EBB_API_TOKEN", "token"),
            ("EBB_START_ASLEEP", "true"),
        ];
        let leader = self.start(&variables);
        until("a leader", || leader.metric("ebb_leading ") == 1);
        [leader, self.start(&variables)]
    }

    /// The pods that have this value in any label, terminating or not.
    pub(crate) fn pods_of(&self, workload: &str) -> Vec<Value> {
        let mut pods = self.list("pods");
        pods.retain(|it| {
            it["metadata"]["labels"].as_object().unwrap().values().any(|it| it == workload)
        });
        pods
    }

    /// Starts an ebb that keeps its leases in this namespace.
    pub(crate) fn start_with_leases(&self, variables: &[(&str, &str)]) -> Ebb {
        let name = format!("{}/ebb-leases", self.namespace);
        let store = [("EBB_LEASE_STORE", "kubernetes"), ("EBB_LEASE_STORE_NAME", &name)];
        self.start(&[&store, variables].concat())
    }

    /// That of its service account.
    pub(crate) fn kubeconfig(&self) -> &str {
        self.kubeconfig.path().to_str().unwrap()
    }

    pub(crate) fn audit(&self) -> Audit {
        Audit::new(format!("system:serviceaccount:{}:ebb", self.namespace))
    }

    /// Creates a Function that stays awake for an hour, unless `spec` says otherwise.
    pub(crate) fn function(&self, name: &str, spec: &Value) -> Value {
        self.create("functions", &Self::manifest(name, spec))
    }

    pub(crate) fn manifest(name: &str, spec: &Value) -> Value {
        let base = json!({
            "InvokeStrategy": {"StrategyType": "execution", "ExecutionStrategy": {"ExecutorType": "container", "MinScale": 0, "MaxScale": 3}},
            "environment": {"namespace": ""},
            "package": {"packageref": {"namespace": ""}},
            "idletimeout": 3600,
            "podspec": {"terminationGracePeriodSeconds": 1},
        });
        let mut spec = merged(merged(base, &container(8080, &json!({}))), spec);
        // Fission's old CRD requires the empty name that its new one refuses.
        let required = &crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
            ["properties"]["environment"];
        if required["properties"]["name"]["pattern"].is_null() {
            spec["environment"]["name"] = "".into();
        }
        json!({"apiVersion": "fission.io/v1", "kind": "Function", "metadata": {"name": name}, "spec": spec})
    }

    pub(crate) fn edit(&self, function: &str, spec: &Value) -> Value {
        self.patch("functions", function, &json!({"spec": spec}))
    }

    pub(crate) fn path(&self, resource: &str, name: &str) -> String {
        let group = match resource {
            "functions" | "httptriggers" => "apis/fission.io/v1",
            "pats" => "apis/patservice.cap.io/v1",
            "deployments" | "statefulsets" => "apis/apps/v1",
            "cronjobs" | "jobs" => "apis/batch/v1",
            "endpointslices" => "apis/discovery.k8s.io/v1",
            "ingresses" | "networkpolicies" => "apis/networking.k8s.io/v1",
            "horizontalpodautoscalers" => "apis/autoscaling/v2",
            "leases" => "apis/coordination.k8s.io/v1",
            "widgets" => "apis/example.com/v1",
            "roles" | "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
            _ => "api/v1",
        };
        format!("/{group}/namespaces/{}/{resource}/{name}", self.namespace)
            .trim_end_matches('/')
            .to_owned()
    }

    #[track_caller]
    pub(crate) fn create(&self, resource: &str, object: &Value) -> Value {
        kube().must("POST", &self.path(resource, ""), object)
    }

    #[track_caller]
    pub(crate) fn patch(&self, resource: &str, name: &str, patch: &Value) -> Value {
        kube().must("PATCH", &self.path(resource, name), patch)
    }

    #[track_caller]
    pub(crate) fn delete(&self, resource: &str, name: &str) {
        kube().must("DELETE", &self.path(resource, name), &Value::Null);
    }

    /// Null if there is none.
    pub(crate) fn get(&self, resource: &str, name: &str) -> Value {
        let reply = kube().send("GET", &self.path(resource, name), &Value::Null);
        assert!(matches!(reply.status, 200 | 404), "{reply:?}");
        if reply.status == 200 { reply.json() } else { Value::Null }
    }

    pub(crate) fn list(&self, resource: &str) -> Vec<Value> {
        kube().must("GET", &self.path(resource, ""), &Value::Null)["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Waits until an object has this value at this JSON pointer, and returns the object.
    #[track_caller]
    pub(crate) fn await_field(
        &self,
        resource: &str,
        name: &str,
        pointer: &str,
        value: &Value,
    ) -> Value {
        let holds = |object: &Value| {
            !object.is_null() && object.pointer(pointer).unwrap_or(&Value::Null) == value
        };
        find(&format!("{resource} {name} to have {value} at {pointer}"), || {
            Some(self.get(resource, name)).filter(holds)
        })
    }

    /// Waits for the `Ready` condition to have this reason, if the CRD has conditions.
    #[track_caller]
    pub(crate) fn await_condition(&self, function: &str, reason: &str) {
        if Self::has_conditions() {
            self.await_field("functions", function, "/status/conditions/0/reason", &reason.into());
        }
    }

    pub(crate) fn has_conditions() -> bool {
        crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
            .is_object()
    }

    /// The names of all pods, terminating or not.
    pub(crate) fn pods(&self) -> Vec<Value> {
        self.list("pods").iter().map(|pod| pod["metadata"]["name"].clone()).collect()
    }

    pub(crate) fn objects(&self) -> Vec<Value> {
        ["services", "deployments", "horizontalpodautoscalers"]
            .into_iter()
            .flat_map(|resource| self.list(resource))
            .collect()
    }

    /// The name of a function's objects, once the last of them exists.
    #[track_caller]
    pub(crate) fn workload(&self, function: &str) -> String {
        self.name_of("horizontalpodautoscalers", function)
    }

    /// The name of one of a function's objects, once that exists.
    #[track_caller]
    pub(crate) fn name_of(&self, resource: &str, function: &str) -> String {
        let is_its = |object: &Value| object["metadata"]["labels"]["functionName"] == function;
        let what = format!("{function} to have {resource}");
        let object = find(&what, || self.list(resource).into_iter().find(is_its));
        object["metadata"]["name"].as_str().unwrap().to_owned()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        kube().send("DELETE", &self.own_path(), &Value::Null);
    }
}

fn role(without: &[&str]) -> Value {
    let mut role: Value =
        serde_saphyr::from_str(include_str!("../../../deploy/examples/role.yaml")).unwrap();
    // Fission's chart grants no status where its CRD has none.
    let ungranted = if Site::has_conditions() { None } else { Some(&"functions/status") };
    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| {
        !without.iter().chain(ungranted).any(|resource| rule["resources"][0] == *resource)
    });
    role
}
