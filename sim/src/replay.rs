//! Gives a recording's inputs to a new core, and compares the commands.

use std::fmt;
use std::io::{BufRead, Read};

use ebb_core::recording::{FORMAT, Line};
use ebb_core::{Command, Core, Time};

use crate::report::Clock;

const DIFFERENCE: &str = "the commands differ";
const LINE_BYTES_MAX: u64 = 64 << 20;

/// A recording that replayed to the same commands. Its `Display` says how it ends.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replay {
    /// The inputs that were given.
    pub inputs: u64,
    /// The commands that matched.
    pub commands: u64,
    last: Time,
    ending: &'static str,
}

/// Why a recording did not replay.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ReplayError {
    line: u64,
    message: String,
}

impl ReplayError {
    /// Whether the recording could be read, and the core decided otherwise.
    pub fn is_difference(&self) -> bool {
        self.message.starts_with(DIFFERENCE)
    }
}

/// Replays a recording that `ebb serve --record` wrote, up to wherever it was cut. `log` gets the
/// lines that ebb would have logged.
pub fn replay(recording: impl BufRead, mut log: impl FnMut(&str)) -> Result<Replay, ReplayError> {
    let mut lines = Lines { recording, number: 0 };
    let (mut core, release, last) = lines.header().map_err(|message| lines.error(message))?;
    let mut replay = Replay {
        inputs: 0,
        commands: 0,
        last,
        ending: "with no exit: ebb was killed, or is still running",
    };
    loop {
        let recorded = match lines.next().map_err(|message| lines.error(message))? {
            None => return Ok(replay),
            Some(Line::Full) => return Ok(Replay { ending: "at its size limit", ..replay }),
            Some(Line::Command(command)) => Some(command),
            Some(Line::Input(at, input)) => {
                // What the core commands as it is made is recorded after its first input.
                if let Some(extra) = (replay.inputs > 0).then(|| core.poll_command()).flatten() {
                    return Err(lines.error(difference(None, Some(&extra), &release)));
                }
                replay.inputs += 1;
                replay.last = at;
                core.handle(at, input);
                continue;
            }
            Some(_) => {
                return Err(
                    lines.error("a second recording begins here; replay them one by one".into())
                );
            }
        };
        let replayed = core.poll_command();
        if replayed != recorded {
            return Err(lines.error(difference(recorded.as_ref(), replayed.as_ref(), &release)));
        }
        replay.commands += 1;
        match replayed {
            Some(Command::Exit { .. }) => replay.ending = "with ebb's exit",
            Some(Command::Report(notice)) => {
                let function =
                    notice.function().map(|function| format!("{function}: ")).unwrap_or_default();
                log(&format!("{:>11}  {function}{notice}", Clock(replay.last)));
            }
            _ => {}
        }
    }
}

fn difference(recorded: Option<&Command>, replayed: Option<&Command>, release: &str) -> String {
    let show = |command: Option<&Command>| {
        command.map_or("nothing".to_owned(), |command| serde_json::json!(command).to_string())
    };
    let recorded = show(recorded);
    let replayed = show(replayed);
    let own = env!("CARGO_PKG_VERSION");
    format!("{DIFFERENCE}\n  ebb {release} recorded: {recorded}\n  ebb {own} replayed: {replayed}")
}

struct Lines<R> {
    recording: R,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    fn header(&mut self) -> Result<(Core, String, Time), String> {
        let header: serde_json::Value = serde_json::from_slice(&self.read()?).unwrap_or_default();
        match (header["ebbRecording"]["format"].as_u64(), serde_json::from_value(header)) {
            (Some(format), _) if format != u64::from(FORMAT) => {
                Err(format!("this ebb-sim reads recordings of format {FORMAT}, not {format}"))
            }
            (_, Ok(Line::Header { release, at, config, .. })) => {
                Ok((Core::new(at, config), release, at))
            }
            _ => Err("this is not a recording made by `ebb serve --record`".into()),
        }
    }

    /// `None` at the end, or at a last line that a crash cut short.
    fn next(&mut self) -> Result<Option<Line>, String> {
        let line = self.read()?;
        match serde_json::from_slice(&line) {
            Ok(line) => Ok(Some(line)),
            Err(_) if !line.ends_with(b"\n") => Ok(None),
            Err(error) => Err(format!("the line is damaged: {error}")),
        }
    }

    fn read(&mut self) -> Result<Vec<u8>, String> {
        self.number += 1;
        let mut line = Vec::new();
        let length = self
            .recording
            .by_ref()
            .take(LINE_BYTES_MAX)
            .read_until(b'\n', &mut line)
            .map_err(|error| error.to_string())?;
        if length as u64 == LINE_BYTES_MAX {
            Err(format!("the line is over {} MiB", LINE_BYTES_MAX >> 20))
        } else {
            Ok(line)
        }
    }

    fn error(&self, message: String) -> ReplayError {
        ReplayError { line: self.number, message }
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, commands, last, ending } = self;
        write!(
            f,
            "{inputs} inputs gave the same {commands} commands. The recording ends after {} {ending}.",
            Clock(*last)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disorder::recordings;

    #[test]
    fn masked_recordings_of_random_worlds_replay_to_the_same_commands() {
        let mut masked = 0;
        for (seed, recording) in
            (0..40).flat_map(|seed| recordings(seed).into_iter().map(move |it| (seed, it)))
        {
            masked += recording.matches("masked-").count();
            assert!(!recording.contains("--mode"), "seed {seed}");
            replay(recording.as_bytes(), |_| {})
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        }
        assert!(masked > 100);
    }

    #[test]
    fn a_recording_replays_up_to_wherever_it_is_cut() {
        let recording = recordings(0).remove(0);
        let header = recording.find('\n').unwrap();
        let inputs: Vec<_> = (header..recording.len())
            .step_by(recording.len() / 50)
            .map(|cut| replay(&recording.as_bytes()[..cut], |_| {}).unwrap().inputs)
            .collect();
        assert!(
            inputs.is_sorted() && inputs[0] == 0 && inputs[inputs.len() - 1] > 20,
            "{inputs:?}"
        );
    }

    #[test]
    fn a_changed_a_missing_and_a_damaged_line_are_each_named() {
        let recording = recordings(0).remove(0);
        let error = |text: &str| replay(text.as_bytes(), |_| {}).unwrap_err().to_string();
        let lines: Vec<_> = recording.split_inclusive('\n').collect();
        assert!(
            error(&recording.replacen("\"limit\":250", "\"limit\":9", 1))
                .contains("the commands differ")
        );
        assert!(
            error(&[&lines[..2], &lines[3..]].concat().concat())
                .starts_with("line 3: the commands differ")
        );
        assert!(
            error(&[lines[0], "{\n", lines[1]].concat()).starts_with("line 2: the line is damaged")
        );
        assert!(
            error(&recording.replacen("\"format\":1", "\"format\":2", 1))
                .ends_with("format 1, not 2")
        );
        assert!(error("version: 1\n").contains("not a recording"));
    }
}
