//! `--record`: writes the core's inputs and commands to a file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use ebb_core::recording::Recorder;
use ebb_core::{Command, Config, Input, Time};

pub(crate) struct Recording {
    recorder: Recorder,
    /// Unbuffered, so that a crash loses nothing. Absent once the recording has stopped.
    file: Option<File>,
    path: PathBuf,
}

impl Recording {
    pub(crate) fn start(path: PathBuf, config: &Config, bytes_max: u64) -> Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key)
            .map_err(|error| anyhow!("cannot make a key to mask the recording with: {error}"))?;
        let (recorder, header) = Recorder::new(Time::ZERO, config, key, bytes_max);
        let file = create(&path, &header)
            .with_context(|| format!("cannot record to {}", path.display()))?;
        Ok(Self { recorder, file: Some(file), path })
    }

    pub(crate) fn input(&mut self, now: Time, input: &Input) {
        self.append(|recorder| recorder.input(now, input));
    }

    pub(crate) fn command(&mut self, command: &Command) {
        self.append(|recorder| recorder.command(command));
    }

    fn append(&mut self, line: impl FnOnce(&mut Recorder) -> Option<String>) {
        let Some(file) = &mut self.file else { return };
        let why = match file.write_all(line(&mut self.recorder).unwrap_or_default().as_bytes()) {
            Err(error) => error.to_string(),
            Ok(()) if self.recorder.is_full() => "it has reached --record-limit".to_owned(),
            Ok(()) => return,
        };
        tracing::warn!("the recording in {} stops here: {why}", self.path.display());
        self.file = None;
    }
}

/// The restart after a crash must not overwrite the recording of that crash.
fn create(path: &Path, header: &str) -> io::Result<File> {
    if path.is_file() {
        std::fs::rename(path, path.with_added_extension("1"))?;
    }
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(header.as_bytes())?;
    Ok(file)
}
