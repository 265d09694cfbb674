use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use super::{Site, binary, kube, load_program, merged, output_of, request, sample, until};

const GUIDE: &str = include_str!("../../../docs/guides/fission.md");

/// Fission runs in `home`, and watches `site`.
pub(crate) struct Fission {
    pub(crate) folder: PathBuf,
    pub(crate) home: Site,
    pub(crate) site: Site,
    has_tenants: bool,
}

/// The guide, from a heading on.
pub(crate) fn guide(heading: &str) -> &'static str {
    GUIDE.split_once(&format!("# {heading}\n")).unwrap().1
}

impl Fission {
    /// The benchmarks leave Fission's rows out if its programs have not been built.
    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub(crate) fn install_if_built() -> Option<Self> {
        if std::env::var_os("EBB_TEST_FISSION").is_none() {
            eprintln!("SKIPPED the rows about Fission: EBB_TEST_FISSION is not set");
            return None;
        }
        Some(Self::install())
    }

    pub(crate) fn install() -> Self {
        Self::install_with("tenancy.mode=static")
    }

    /// `values` are for Fission's chart.
    pub(crate) fn install_with(values: &str) -> Self {
        let folder = PathBuf::from(
            std::env::var_os("EBB_TEST_FISSION").expect("EBB_TEST_FISSION is not set"),
        );
        static LOADED: Once = Once::new();
        LOADED.call_once(|| {
            for program in ["fission-bundle", "fetcher"] {
                load_program(&folder, program, &format!("ghcr.io/fission/{program}:test"));
            }
        });
        let site = Site::alone();
        let has_tenants = !values.contains("tenancy.mode=static");
        let fission = Self { folder, home: site.neighbour(), site, has_tenants };
        fission.home.delete("serviceaccounts", "ebb");
        kube().remove_crd();
        fission.allow_owner_references();
        // The chart's defaults would report the installation to its makers.
        fission.shell(&format!(
            "kubectl create -k $RELEASE/crds && kubectl wait --for condition=Established crd --all
            helm install fission $RELEASE/chart -n $FISSION --no-hooks --wait --timeout 3m \
              --set analytics=false,gaTrackingID=,defaultNamespace=$FUNCTIONS,imageTag=test,fetcher.imageTag=test \
              --set routerServiceType=ClusterIP,persistence.enabled=false,mqt_keda.enabled=false,{values}
            kubectl scale -n $FISSION --replicas 0 deployment storagesvc timer kubewatcher",
        ));
        let probe = format!("{}?dryRun=All", fission.site.path("functions", ""));
        until("the webhook", || {
            kube().send("POST", &probe, &fission.manifest("probe", &json!({}))).status == 201
        });
        fission
    }

    /// Like OpenShift, the local cluster asks for this right, which Fission's chart does not grant.
    fn allow_owner_references(&self) {
        let (group, name) =
            ("rbac.authorization.k8s.io", format!("{}-owners", self.home.namespace));
        let rule = json!({"apiGroups": ["fission.io"], "resources": ["*/finalizers"], "verbs": ["update"]});
        kube().must(
            "POST",
            &format!("/apis/{group}/v1/clusterroles"),
            &json!({"metadata": {"name": name}, "rules": [rule]}),
        );
        self.shell(&format!(
            "kubectl create clusterrolebinding {name} --clusterrole {name} --group system:serviceaccounts:$FISSION"
        ));
    }

    /// Whether it is older than v1.23.
    pub(crate) fn is_old(&self) -> bool {
        !self.folder.join("chart/templates/internal-auth-secret.yaml").exists()
    }

    /// With the guide's variables.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let path =
            format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.args(["-euc", script]).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        command.env("RELEASE", &self.folder).envs([
            ("PATH", &*path),
            ("FISSION", &self.home.namespace),
            ("FUNCTIONS", &self.site.namespace),
            ("REPOSITORY", "ebb"),
            ("TAG", "local"),
            ("TENANTS", if self.has_tenants { "true" } else { "false" }),
            ("FISSION_IMAGE", "ghcr.io/fission/fission-bundle:test"),
        ]);
        output_of(&mut command)
    }

    /// Runs the commands under a heading of the guide.
    #[track_caller]
    pub(crate) fn follow(&self, heading: &str) -> String {
        self.shell(guide(heading).split("```").nth(1).unwrap().strip_prefix("sh").unwrap())
    }

    #[track_caller]
    pub(crate) fn cli(&self, line: &str) -> String {
        self.shell(&format!(
            "FISSION_NAMESPACE=$FISSION $RELEASE/fission-cli {line} --namespace $FUNCTIONS"
        ))
    }

    pub(crate) fn url(&self, function: &str) -> String {
        format!("http://router.{}/{function}", self.home.namespace)
    }

    /// As the CLI would write it.
    pub(crate) fn manifest(&self, name: &str, spec: &Value) -> Value {
        let strategy = json!({"ExecutorType": "container", "MinScale": 0, "MaxScale": 2, "SpecializationTimeout": 120});
        let base = json!({
            "InvokeStrategy": {"StrategyType": "execution", "ExecutionStrategy": strategy},
            "environment": {"name": self.is_old().then_some(""), "namespace": ""},
            "package": {"packageref": {"namespace": ""}},
            "functionTimeout": 60,
            "idletimeout": 3600,
            "podspec": {"terminationGracePeriodSeconds": 4, "imagePullSecrets": [{"name": ""}]},
        });
        let mut spec = merged(merged(merged(json!({}), &base), &sample(&[])), spec);
        let container = spec.as_object_mut().unwrap().remove("container").unwrap_or(json!({}));
        json_patch::merge(
            &mut spec["podspec"]["containers"][0],
            &merged(container, &json!({"name": name})),
        );
        json!({"apiVersion": "fission.io/v1", "kind": "Function", "metadata": {"name": name}, "spec": spec})
    }

    /// Creates a Function and its route. In `spec`, the key `container` patches the one container.
    pub(crate) fn function(&self, name: &str, spec: &Value) -> Value {
        self.route(name);
        self.site.create("functions", &self.manifest(name, spec))
    }

    pub(crate) fn route(&self, name: &str) {
        let spec = json!({"relativeurl": format!("/{name}"), "methods": ["GET", "POST"], "functionref": {"type": "name", "name": name}});
        let trigger = json!({"apiVersion": "fission.io/v1", "kind": "HTTPTrigger", "metadata": {"name": name}, "spec": spec});
        self.site.create("httptriggers", &trigger);
    }

    #[track_caller]
    pub(crate) fn await_answer(&self, function: &str) {
        until(&format!("{function} to answer"), || {
            request("GET", &self.url(function), &[], "").status == 200
        });
    }
}

impl Drop for Fission {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "for it in executor router ebb; do kubectl logs -n $FISSION deployment/$it --tail 25; done || true";
            eprintln!("{}", self.shell(logs));
        }
        self.shell(
            r#"helm uninstall -n $FISSION --ignore-not-found --no-hooks ebb fission
            kubectl delete pods -n $FISSION --all --grace-period 1
            kubectl get functions -n $FUNCTIONS -o jsonpath='{.items[?(@.metadata.finalizers)].metadata.name}' |
              xargs -r kubectl patch functions -n $FUNCTIONS --type merge -p '{"metadata": {"finalizers": null}}'
            { kubectl get fissiontenants -o name || true; } |
              xargs -r kubectl patch --type merge -p '{"metadata": {"finalizers": null}}'
            kubectl delete -k $RELEASE/crds"#,
        );
        kube().install_crd();
    }
}
