use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Reply, find, poll, request, until};

/// The benchmarks time its start.
const START_POLL: Duration = Duration::from_millis(10);

/// A running `ebb serve`. Dropping it is `kill -9`.
pub(crate) struct Ebb {
    child: Child,
    log: NamedTempFile,
    namespace: String,
    pub(crate) api: String,
    pub(crate) metrics: String,
    /// Its host and port, if it has one.
    pub(crate) gateway: String,
}

pub(crate) fn binary() -> PathBuf {
    std::env::var_os("EBB_TEST_BINARY").map_or_else(|| built("ebb"), PathBuf::from)
}

/// Something that was built along with the tests.
pub(crate) fn built(path: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(path)
}

impl Ebb {
    /// Returns once it listens, which may be before it is ready. `OPEN_FILES` and `DATA_BYTES` set those limits.
    pub(crate) fn spawn(namespace: &str, variables: &[(&str, &str)]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new("/usr/bin/prlimit");
        command.args(variables.iter().filter_map(|&(name, limit)| match name {
            "OPEN_FILES" => Some(format!("--nofile={limit}")),
            "DATA_BYTES" => Some(format!("--data={limit}")),
            _ => None,
        }));
        command.arg(binary());
        command.args(["serve", "--metrics-listen=127.0.0.1:0", "--log-format=json"]);
        let child = command
            .env_clear()
            .env("EBB_LISTEN", "127.0.0.1:0")
            .envs(variables.iter().copied())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let mut ebb = Self {
            child,
            log,
            namespace: namespace.to_owned(),
            api: String::new(),
            metrics: String::new(),
            gateway: String::new(),
        };
        let listening = poll(START_POLL, "ebb to listen", || ebb.log_lines("listening").pop());
        [ebb.api, ebb.metrics] =
            ["api", "metrics"].map(|key| format!("http://{}", listening[key].as_str().unwrap()));
        ebb.gateway = listening["gateway"].as_str().unwrap_or_default().to_owned();
        ebb
    }

    /// The command line, pointed at this ebb.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).env("EBB_SERVER", &self.api).env("NO_PROXY", "*");
        command
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        request("GET", &format!("{}{path}", self.api), &[], "")
    }

    pub(crate) fn post(&self, path: &str, body: &str) -> Reply {
        request("POST", &format!("{}{path}", self.api), &[], body)
    }

    /// A function's URL at the gateway. `path` begins with its name.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}/{}/{path}", self.gateway, self.namespace)
    }

    /// Sums the series whose lines hold these words.
    pub(crate) fn metric(&self, words: &str) -> u64 {
        let value = |line: &str| line.rsplit(' ').next()?.parse::<u64>().ok();
        self.metrics().lines().filter(|line| line.contains(words)).filter_map(value).sum()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn peak_memory_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub(crate) fn await_ready(&self) {
        poll(START_POLL, "ebb to be ready", || (self.get("/readyz").status == 200).then_some(()));
    }

    /// Asks for a function's address, as a router does.
    pub(crate) fn address(&self, function: &Value) -> Reply {
        self.post("/v2/getServiceForFunction", &function.to_string())
    }

    pub(crate) fn tap(&self, address: &str) -> Reply {
        let tap = json!([{"FnMetadata": {}, "FnExecutorType": "container", "ServiceURL": format!("http://{address}")}]);
        self.post("/v2/tapServices", &tap.to_string())
    }

    /// Calls a function through its Service until it gives this answer.
    #[track_caller]
    pub(crate) fn await_answer(&self, function: &Value, answer: &str) {
        until(&format!("the answer {answer:?}"), || {
            let address = self.address(function);
            address.status == 200
                && request("GET", &format!("http://{}/", address.body), &[], "").body == answer
        });
    }

    pub(crate) fn report(&self, name: &str) -> Value {
        self.get(&format!("/v1/functions/{}/{name}", self.namespace)).json()
    }

    #[track_caller]
    pub(crate) fn await_phase(&self, name: &str, phase: &str) -> Value {
        find(&format!("{name} to be {phase}"), || {
            Some(self.report(name)).filter(|report| report["phase"] == phase)
        })
    }

    #[track_caller]
    pub(crate) fn await_all(&self, names: &[&str], phase: &str) {
        names.iter().for_each(|name| _ = self.await_phase(name, phase));
    }

    pub(crate) fn metrics(&self) -> String {
        request("GET", &format!("{}/metrics", self.metrics), &[], "").body
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub(crate) fn log_lines(&self, words: &str) -> Vec<Value> {
        self.log()
            .lines()
            .filter(|line| line.contains(words))
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    #[track_caller]
    pub(crate) fn await_log(&self, words: &str) -> Value {
        find(&format!("{words:?} in the log"), || self.log_lines(words).pop())
    }

    pub(crate) fn signal(&self, signal: &str) {
        assert!(
            Command::new("kill")
                .args([signal, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn await_exit(&mut self) -> ExitStatus {
        find("ebb to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Ebb {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("ebb's log:\n{}", self.log());
        }
    }
}

/// Runs a command that needs no server.
pub(crate) fn ebb(arguments: &[&str]) -> std::process::Output {
    Command::new(binary()).args(arguments).output().unwrap()
}

#[track_caller]
pub(crate) fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {out}{error}");
    out
}
