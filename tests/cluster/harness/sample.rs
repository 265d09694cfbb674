use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use super::{CLUSTER_SCRIPT, Site, cluster, merged, output_of};

/// Loads the sample function into the cluster, with the libraries that it links.
pub(crate) fn sample_image() -> &'static str {
    const NAME: &str = "docker.io/library/sample-function:test";
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        let (root, binary) =
            (tempfile::tempdir().unwrap(), super::process::built("examples/sample-function"));
        copy_with_libraries(&binary, root.path());
        std::os::unix::fs::symlink(&binary, root.path().join("function")).unwrap();
        cluster(&["image", NAME, root.path().to_str().unwrap(), "/function"]);
    });
    NAME
}

/// Makes an image of a peer's static program, which runs as the user that upstream's images have.
pub(crate) fn load_program(folder: &Path, program: &str, image: &str) {
    let root = tempfile::tempdir().unwrap();
    std::fs::copy(folder.join(program), root.path().join(program)).unwrap();
    std::fs::create_dir(root.path().join("tmp")).unwrap();
    for (path, mode) in [("", 0o755), ("tmp", 0o1777)] {
        std::fs::set_permissions(root.path().join(path), PermissionsExt::from_mode(mode)).unwrap();
    }
    let mut command = Command::new(CLUSTER_SCRIPT);
    command.args(["image", image]).arg(root.path()).arg(format!("/{program}"));
    output_of(command.env("IMAGE_USER", "65532:65532"));
}

/// Copies a program and the libraries that it links to the same paths below `root`.
pub(crate) fn copy_with_libraries(program: &Path, root: &Path) {
    let linked =
        String::from_utf8(Command::new("ldd").arg(program).output().unwrap().stdout).unwrap();
    let libraries = linked.split_whitespace().map(Path::new);
    for file in libraries.chain([program]).filter_map(|path| path.strip_prefix("/").ok()) {
        let copy = root.join(file);
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(Path::new("/").join(file), copy).unwrap();
    }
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
