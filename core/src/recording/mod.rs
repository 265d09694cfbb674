//! A record of what a core was told and what it did, fit to attach to a bug report.
//!
//! A recording is JSON lines: a [`Line::Header`], then each input followed by its commands. It can
//! be cut anywhere. Secret values are masked in a way that keeps equal values equal, so a core that
//! is given the masked inputs gives the masked commands.

mod mask;

use mask::Mask;
use serde::{Deserialize, Serialize};

use crate::{Command, Config, Input, Time};

/// The version of the format that [`Recorder`] writes.
pub const FORMAT: u32 = 1;

/// One line of a recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "lines are read and written one at a time")]
pub enum Line {
    /// The first line.
    #[serde(rename = "ebbRecording")]
    Header {
        /// The version of the format.
        format: u32,
        /// The release of ebb that made it.
        release: String,
        /// When the core was made.
        at: Time,
        /// What it was made with.
        config: Config,
    },
    /// An input. It is written before it is handled, so that the one behind a panic is kept.
    Input(Time, Input),
    /// A command.
    Command(Command),
    /// The last line of a recording that reached its size limit.
    Full,
}

/// Turns inputs and commands into the lines of a recording, up to a size.
pub struct Recorder {
    mask: Mask,
    /// Absent once it is full.
    bytes_left: Option<u64>,
}

impl Recorder {
    /// Also returns the first line. `key` must be random, and is not stored: with it, a masked
    /// value could be guessed.
    pub fn new(now: Time, config: &Config, key: [u8; 32], bytes_max: u64) -> (Self, String) {
        let release = env!("CARGO_PKG_VERSION").to_owned();
        let header =
            encode(&Line::Header { format: FORMAT, release, at: now, config: config.clone() });
        let reserved = (header.len() + encode(&Line::Full).len()) as u64;
        (
            Self { mask: Mask::new(key), bytes_left: Some(bytes_max.saturating_sub(reserved)) },
            header,
        )
    }

    /// The line to append for an input, unless the recording is full.
    pub fn input(&mut self, now: Time, input: &Input) -> Option<String> {
        self.bytes_left?;
        self.admit(&Line::Input(now, self.mask.input(input.clone())))
    }

    /// The line to append for a command, unless the recording is full.
    pub fn command(&mut self, command: &Command) -> Option<String> {
        self.bytes_left?;
        self.admit(&Line::Command(self.mask.command(command.clone())))
    }

    /// Whether it has given its last line.
    pub fn is_full(&self) -> bool {
        self.bytes_left.is_none()
    }

    fn admit(&mut self, line: &Line) -> Option<String> {
        let line = encode(line);
        self.bytes_left = self.bytes_left?.checked_sub(line.len() as u64);
        Some(if self.is_full() { encode(&Line::Full) } else { line })
    }
}

fn encode(line: &Line) -> String {
    serde_json::to_string(line).expect("inputs and commands serialise") + "\n"
}
