//! Debian's chromium, with no window. A page that stays open has scripts turned off.

use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{find, output_of, request};

pub(crate) struct Browser {
    child: Child,
    profile: TempDir,
}

impl Browser {
    pub(crate) fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let child = chromium(&profile)
            .args(["--blink-settings=scriptEnabled=false", "--remote-debugging-port=0"])
            .arg(url)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { child, profile }
    }

    /// The page as the browser has parsed it, after any scripts have run.
    pub(crate) fn document(url: &str) -> String {
        output_of(chromium(&tempfile::tempdir().unwrap()).args(["--dump-dom", url]))
    }

    /// Waits for a page with these words in its title, and returns its address.
    #[track_caller]
    pub(crate) fn await_title(&self, words: &str) -> String {
        let has_title = |tab: &&Value| tab["title"].as_str().is_some_and(|it| it.contains(words));
        find(&format!("a page with the title {words:?}"), || {
            let port =
                std::fs::read_to_string(self.profile.path().join("DevToolsActivePort")).ok()?;
            let url = format!("http://127.0.0.1:{}/json/list", port.lines().next()?);
            let tabs = request("GET", &url, &[], "").json();
            Some(tabs.as_array()?.iter().find(has_title)?["url"].as_str()?.to_owned())
        })
    }
}

fn chromium(profile: &TempDir) -> Command {
    let mut command = Command::new("chromium");
    command
        .args(["--headless", "--disable-gpu"])
        .args(["--no-first-run", "--disable-background-networking", "--no-proxy-server"])
        // Chromium refuses to start as root with its sandbox, and the local cluster's tests run as root.
        .arg("--no-sandbox")
        .arg(format!("--user-data-dir={}", profile.path().display()));
    command
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
