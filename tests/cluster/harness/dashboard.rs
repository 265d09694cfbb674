use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// A running `ebb dashboard`.
pub(crate) struct Dashboard {
    child: Child,
    pub(crate) url: String,
}

impl Dashboard {
    /// `command` is that command, with whatever it needs to find ebb.
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.arg("--no-browser").stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, url: url.expect("`ebb dashboard` has failed").unwrap() }
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
