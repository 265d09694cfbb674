use std::process::{Child, Stdio};

use super::{Ebb, Site};

/// The command line, in a site's namespace and under the cluster's own kubeconfig.
pub(crate) struct Shell<'a>(pub(crate) &'a Site, pub(crate) &'a Ebb);

impl Shell<'_> {
    pub(crate) fn spawn(&self, line: &str) -> Child {
        let words: Vec<_> = line.split(' ').collect();
        let mut command =
            self.1.command(&[&words[..1], &["-n", &self.0.namespace], &words[1..]].concat());
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Checks the exit code and what it says, and returns its standard output.
    #[track_caller]
    pub(crate) fn run(&self, line: &str, code: i32, words: &str) -> String {
        let output = self.spawn(line).wait_with_output().unwrap();
        let [out, error] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let said = format!("{out}{error}");
        assert!(
            output.status.code() == Some(code) && said.contains(words),
            "{line}: {:?}\n{said}",
            output.status
        );
        out
    }
}
