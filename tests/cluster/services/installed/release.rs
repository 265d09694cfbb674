//! Installs ebb from the files of `deploy/release`, which `tests/run` has built outside the checkout.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Site, output_of};

/// Two replicas in a namespace of their own, which manage the Services of one site and run no functions.
pub(super) struct Release {
    pub(super) home: Site,
    watched: String,
    command_line: TempDir,
}

impl Release {
    pub(super) fn install(site: &Site) -> Self {
        output_of(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(folder()));
        output_of(Command::new("ctr").args(["-n", "k8s.io", "images", "import"]).arg(file(".tar")));
        let command_line = tempfile::tempdir().unwrap();
        output_of(Command::new("tar").arg("-xf").arg(file(".tar.gz")).current_dir(&command_line));
        let release =
            Self { home: site.neighbour(), watched: site.namespace.clone(), command_line };
        release.upgrade("replicas=2");
        release
    }

    pub(super) fn upgrade(&self, values: &str) {
        let base = format!(
            "services.enabled=true,functions.enabled=false,namespaces={{{}}}",
            self.watched
        );
        let chart = file(".tgz");
        self.helm(&[
            "upgrade",
            "--install",
            "r",
            chart.to_str().unwrap(),
            "--skip-crds",
            "--set",
            &base,
            "--set",
            values,
        ]);
    }

    pub(super) fn helm(&self, arguments: &[&str]) {
        let mut helm = Command::new("helm");
        output_of(
            helm.args(arguments)
                .args(["-n", &self.home.namespace, "--wait", "--timeout=3m"])
                .current_dir(folder()),
        );
    }

    pub(super) fn ebb(&self, line: &str) -> String {
        output_of(self.command().args(line.split(' ')).args(["-n", &self.watched]))
    }

    /// The command line, which reaches this release through the API server.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(self.command_line.path().join("ebb"));
        command.env("EBB_HOME", &self.home.namespace);
        command
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = [
                "logs",
                "-n",
                &self.home.namespace,
                "--prefix",
                "--tail=150",
                "-l",
                "app.kubernetes.io/instance=r",
            ];
            eprintln!(
                "{}",
                String::from_utf8_lossy(
                    &Command::new("kubectl").args(logs).output().unwrap().stdout
                )
            );
        }
    }
}

fn folder() -> PathBuf {
    PathBuf::from(std::env::var_os("CLUSTER_DIR").unwrap()).join("release")
}

fn file(ending: &str) -> PathBuf {
    let mut files = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.to_str().unwrap().ends_with(ending)).unwrap()
}
