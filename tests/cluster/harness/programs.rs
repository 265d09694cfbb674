//! nginx, Redis and PostgreSQL as Debian builds them, and Traefik as the Ingress controller.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use std::sync::Once;

use serde_json::Value;

use super::{Site, cluster, copy_with_libraries, free_address, output_of};

/// Creates a list of objects, whose pods may use the image `programs:test`, and a volume for each claim.
pub(crate) fn deploy(site: &Site, manifests: &str) {
    static IMAGE: Once = Once::new();
    IMAGE.call_once(load_image);
    let claims =
        manifests.matches("PersistentVolumeClaim").chain(manifests.matches("volumeClaimTemplates"));
    claims.for_each(|_| cluster(&["volume"]));
    for object in serde_saphyr::from_str::<Vec<Value>>(manifests).unwrap() {
        let kind = object["kind"].as_str().unwrap().to_lowercase();
        site.create(&format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }), &object);
    }
}

fn load_image() {
    let root = tempfile::tempdir().unwrap();
    let postgres = postgres();
    let of_postgres =
        ["bin/postgres", "bin/initdb", "bin/psql", "lib/plpgsql.so", "lib/dict_snowball.so"]
            .map(|it| postgres.join(it));
    let others = ["/usr/sbin/nginx", "/usr/bin/redis-server", "/bin/busybox"].map(PathBuf::from);
    others.iter().chain(&of_postgres).for_each(|program| copy_with_libraries(program, root.path()));
    let script = "cp -rL --parents /usr/share/postgresql /usr/share/zoneinfo/UTC . && mkdir -p etc tmp && chmod 1777 tmp && chmod 755 . \
        && echo postgres:x:1000:1000::/tmp:/bin/sh >etc/passwd && ln -s $0/bin postgres \
        && for it in sh sleep httpd; do ln -s busybox bin/$it; done";
    output_of(Command::new("sh").args(["-c", script]).arg(&postgres).current_dir(&root));
    cluster(&["image", "programs:test", root.path().to_str().unwrap(), "/bin/sh"]);
}

/// Runs a statement with `psql`. This returns `None` if that fails.
pub(crate) fn sql(site: &Site, statement: &str) -> Option<String> {
    let mut psql = Command::new(postgres().join("bin/psql"));
    answer(psql.args(["-h", &site.host("postgres"), "-U", "postgres", "-Atc", statement]))
}

pub(crate) fn redis(site: &Site, command: &str) -> Option<String> {
    answer(Command::new("redis-cli").args(["-h", &site.host("redis")]).args(command.split(' ')))
}

pub(crate) struct Traefik {
    child: Child,
    pub(crate) url: String,
}

impl Traefik {
    /// It runs on the node, follows EndpointSlices, and reports to nobody.
    pub(crate) fn start(site: &Site) -> Self {
        let address = free_address();
        let child = Command::new("traefik")
            .args(["--global.checknewversion=false", "--global.sendanonymoususage=false"])
            .arg(format!("--entrypoints.web.address={address}"))
            .arg(format!("--providers.kubernetesingress.namespaces={}", site.namespace))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Self { child, url: format!("http://{address}/") }
    }
}

impl Drop for Traefik {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Debian keeps each version in a folder of its own.
fn postgres() -> PathBuf {
    Path::new("/usr/lib/postgresql")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .max()
        .unwrap()
}

fn answer(client: &mut Command) -> Option<String> {
    let output = client.output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
}
