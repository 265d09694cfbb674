//! openYuanrong's own frontend and function manager, in the programs that `EBB_TEST_YUANRONG` names.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Etcd, Reply, free_address, request, until};

pub(crate) struct Upstream {
    child: Child,
    pub(crate) url: String,
    _workplace: TempDir,
}

impl Upstream {
    pub(crate) fn frontend(etcd: &Etcd, flags: &[&str]) -> Self {
        Self::start("frontend", etcd, flags)
    }

    pub(crate) fn manager(etcd: &Etcd, flags: &[&str]) -> Self {
        Self::start("manager", etcd, &[&["--term-minutes", "5"], flags].concat())
    }

    fn start(program: &str, etcd: &Etcd, flags: &[&str]) -> Self {
        let folder = std::env::var_os("EBB_TEST_YUANRONG").expect("EBB_TEST_YUANRONG is not set");
        let (address, workplace) = (free_address(), tempfile::tempdir().unwrap());
        let child = Command::new(PathBuf::from(folder).join(program))
            .args(["--listen", &address, "--etcd", etcd.urls().trim_start_matches("http://")])
            .args(flags)
            .current_dir(&workplace)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let upstream = Self { child, url: format!("http://{address}"), _workplace: workplace };
        until(program, || upstream.send("GET", "/driver/kills", "").status == 200);
        upstream
    }

    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        request(method, &format!("{}{path}", self.url), &[], body)
    }

    #[track_caller]
    pub(crate) fn json(&self, method: &str, path: &str, body: &str) -> Value {
        let reply = self.send(method, path, body);
        reply.assert(200, "");
        reply.json()
    }

    /// The SDK's `LeaseRequest`, which is a protobuf message with one short string.
    pub(crate) fn lease_request(id: &str) -> String {
        format!("\x0a{}{id}", char::from(u8::try_from(id.len()).unwrap()))
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
