use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::turns::Turn;
use super::{Ebb, until};

/// An etcd of a test's own.
pub(crate) struct Etcd {
    folder: TempDir,
    secure: bool,
    quota_bytes: u64,
    members: Vec<Member>,
    _turn: Arc<Turn>,
}

struct Member {
    url: String,
    peer_url: String,
    process: Option<Child>,
}

/// An address of its own on loopback, so that no other test can take a port while its server is down.
pub(crate) fn free_address() -> String {
    static HOSTS: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(2);
    let host = HOSTS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    TcpListener::bind(format!("127.0.0.{host}:0")).unwrap().local_addr().unwrap().to_string()
}

impl Etcd {
    pub(crate) fn start(members: usize) -> Self {
        Self::launch(members, false)
    }

    /// With TLS, and asking for a client certificate.
    pub(crate) fn start_secure() -> Self {
        Self::launch(1, true)
    }

    fn launch(count: usize, secure: bool) -> Self {
        let scheme = if secure { "https" } else { "http" };
        let member = |_| Member {
            url: format!("{scheme}://{}", free_address()),
            peer_url: format!("http://{}", free_address()),
            process: None,
        };
        let mut etcd = Self {
            _turn: Turn::shared(),
            folder: tempfile::tempdir().unwrap(),
            secure,
            quota_bytes: 0,
            members: (0..count).map(member).collect(),
        };
        if secure {
            etcd.make_certificates();
        }
        (0..count).for_each(|index| etcd.revive(index));
        until("etcd", || etcd.try_control(&["endpoint", "health"]).is_some());
        etcd
    }

    pub(crate) fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub(crate) fn urls(&self) -> String {
        self.members.iter().map(|member| member.url.as_str()).collect::<Vec<_>>().join(",")
    }

    /// Starts an ebb that serves leases alone. It may not be ready yet.
    pub(crate) fn ebb(&self, variables: &[(&str, &str)]) -> Ebb {
        Ebb::spawn(
            "",
            &[&[("EBB_ETCD", &*self.urls()), ("EBB_NO_FUNCTIONS", "true")], variables].concat(),
        )
    }

    #[allow(dead_code, reason = "only the benchmarks need it")]
    pub(crate) fn id(&self) -> u32 {
        self.members[0].process.as_ref().unwrap().id()
    }

    pub(crate) fn kill(&mut self, index: usize) {
        if let Some(mut process) = self.members[index].process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    pub(crate) fn revive(&mut self, index: usize) {
        let all: Vec<_> = self
            .members
            .iter()
            .enumerate()
            .map(|(index, member)| format!("m{index}={}", member.peer_url))
            .collect();
        let Member { url, peer_url, .. } = &self.members[index];
        let mut command = Command::new("etcd");
        command.args([
            "--name",
            &format!("m{index}"),
            "--data-dir",
            &self.file(&format!("m{index}")),
            "--initial-cluster",
            &all.join(","),
        ]);
        command.args(["--listen-client-urls", url, "--advertise-client-urls", url]);
        command.args(["--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url]);
        command.arg(format!("--quota-backend-bytes={}", self.quota_bytes));
        if self.secure {
            command.args(["--client-cert-auth", "--trusted-ca-file", &self.file("ca.crt")]);
            command.args([
                "--cert-file",
                &self.file("both.crt"),
                "--key-file",
                &self.file("both.key"),
            ]);
        }
        self.members[index].process =
            Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    }

    /// Restarts its one member with another quota. 0 is etcd's default.
    pub(crate) fn set_quota(&mut self, bytes: u64) {
        self.kill(0);
        self.quota_bytes = bytes;
        self.revive(0);
    }

    /// Copies its one member's folder, as a snapshot of its volume would.
    pub(crate) fn back_up(&mut self) {
        self.kill(0);
        super::output_of(Command::new("cp").args(["-a", &self.file("m0"), &self.file("backup")]));
        self.revive(0);
    }

    pub(crate) fn restore(&mut self) {
        self.kill(0);
        std::fs::remove_dir_all(self.file("m0")).unwrap();
        std::fs::rename(self.file("backup"), self.file("m0")).unwrap();
        self.revive(0);
    }

    pub(crate) fn leader(&self) -> usize {
        let members: Vec<Value> =
            serde_json::from_str(&self.control(&["endpoint", "status", "--write-out", "json"]))
                .unwrap();
        members
            .iter()
            .position(|member| {
                member["Status"]["leader"] == member["Status"]["header"]["member_id"]
            })
            .unwrap()
    }

    pub(crate) fn put(&self, key: &str, value: &Value) {
        self.control(&["put", key, &value.to_string()]);
    }

    pub(crate) fn value(&self, key: &str) -> Value {
        serde_json::from_str(&self.control(&["get", "--print-value-only", key])).unwrap_or_default()
    }

    pub(crate) fn count(&self, prefix: &str) -> usize {
        self.control(&["get", "--prefix", "--keys-only", prefix]).split_whitespace().count()
    }

    /// Runs `etcdctl`.
    #[track_caller]
    pub(crate) fn control(&self, arguments: &[&str]) -> String {
        super::find(&format!("etcdctl {arguments:?}"), || self.try_control(arguments))
    }

    fn try_control(&self, arguments: &[&str]) -> Option<String> {
        let mut command = Command::new("etcdctl");
        if self.secure {
            command.args([
                "--cacert",
                &self.file("ca.crt"),
                "--cert",
                &self.file("both.crt"),
                "--key",
                &self.file("both.key"),
            ]);
        }
        let output = command.args(["--endpoints", &self.urls()]).args(arguments).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn make_certificates(&self) {
        let host = self.members[0].url.trim_start_matches("https://").split(':').next().unwrap();
        let signed = format!(
            "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{host}"
        );
        for (name, more) in [("ca", ""), ("both", &signed)] {
            let arguments = format!(
                "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
            );
            assert!(
                Command::new("openssl")
                    .args(arguments.split_whitespace())
                    .current_dir(&self.folder)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        (0..self.members.len()).for_each(|index| self.kill(index));
    }
}
