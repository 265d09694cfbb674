use std::path::Path;
use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use super::{Site, cluster, merged};

/// Loads the sample function into the cluster, with the libraries that it links.
pub(crate) fn sample_image() -> &'static str {
    const NAME: &str = "docker.io/library/sample-function:test";
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        let (root, binary) =
            (tempfile::tempdir().unwrap(), super::process::built("examples/sample-function"));
        std::fs::copy(&binary, root.path().join("function")).unwrap();
        let linked =
            String::from_utf8(Command::new("ldd").arg(&binary).output().unwrap().stdout).unwrap();
        for library in linked.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
            let copy = root.path().join(library);
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(Path::new("/").join(library), copy).unwrap();
        }
        cluster(&["image", NAME, root.path().to_str().unwrap(), "/function"]);
    });
    NAME
}

/// The part of a spec that runs it with these variables.
pub(crate) fn sample(variables: &[(&str, &str)]) -> Value {
    let env: Value =
        variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({"podspec": {"containers": [{"name": "app", "image": sample_image(), "ports": [{"containerPort": 8080}], "env": env}]}})
}

impl Site {
    /// Creates a sample function that the gateway serves.
    pub(crate) fn expose(&self, name: &str, spec: &Value, annotations: &Value) {
        let mut manifest = Self::manifest(name, &merged(sample(&[]), spec));
        manifest["metadata"]["annotations"] = merged(json!({"ebb/expose": "true"}), annotations);
        self.create("functions", &manifest);
    }
}
