//! Debian's chromium, with no window and with scripts turned off.

use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{find, free_address, request};

pub(crate) struct Browser {
    child: Child,
    /// Where it lists its tabs.
    debugger: String,
    _profile: TempDir,
}

impl Browser {
    pub(crate) fn open(url: &str) -> Self {
        let (profile, debugger) = (tempfile::tempdir().unwrap(), free_address());
        let child = Command::new("chromium")
            .args(["--headless", "--disable-gpu", "--blink-settings=scriptEnabled=false"])
            .args(["--no-first-run", "--disable-background-networking", "--no-proxy-server"])
            // Chromium refuses to start as root with its sandbox, and the local cluster's tests run as root.
            .arg("--no-sandbox")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg(format!("--remote-debugging-port={}", debugger.rsplit(':').next().unwrap()))
            .arg(url)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { child, debugger, _profile: profile }
    }

    /// Waits for a page with these words in its title, and returns its address.
    #[track_caller]
    pub(crate) fn await_title(&self, words: &str) -> String {
        let has_title = |tab: &&Value| tab["title"].as_str().is_some_and(|it| it.contains(words));
        find(&format!("a page with the title {words:?}"), || {
            let tabs =
                request("GET", &format!("http://{}/json/list", self.debugger), &[], "").json();
            Some(tabs.as_array()?.iter().find(has_title)?["url"].as_str()?.to_owned())
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
