//! Collects the lines that a run prints, each with its time.

use std::fmt;

use ebb_core::Time;

use super::narration::Narrator;
use crate::model::Model;
use crate::model::fact::Fact;
use crate::scenario::Ref;

/// For the storm, and again for what follows it. Later lines are only counted.
const LINES_MAX: usize = 100_000;

#[derive(Default)]
pub(super) struct Timeline {
    narrator: Narrator,
    storm: Part,
    aftermath: Option<Part>,
}

#[derive(Default)]
struct Part {
    lines: Vec<Line>,
    omitted: u64,
}

struct Line {
    at: Time,
    function: Option<Ref>,
    text: String,
    repeats: u32,
}

impl Timeline {
    pub(super) fn observe(&mut self, model: &Model, fact: &Fact<'_>) {
        let Some((function, text)) = self.narrator.tell(model, fact) else { return };
        let part = self.aftermath.as_mut().unwrap_or(&mut self.storm);
        let function = function.map(Ref);
        let full = part.lines.len() >= LINES_MAX;
        match part.lines.last_mut() {
            _ if full => part.omitted += 1,
            Some(last)
                if last.function == function
                    && last.text == text
                    && (model.now - last.at).as_secs() == 0 =>
            {
                last.repeats += 1
            }
            _ => part.lines.push(Line { at: model.now, function, text, repeats: 1 }),
        }
    }

    pub(super) fn end_storm(&mut self) {
        self.aftermath = Some(Part::default());
    }

    pub(super) fn drop_aftermath(&mut self) {
        self.aftermath = None;
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = || [&self.storm].into_iter().chain(&self.aftermath);
        let name = |line: &Line| line.function.as_ref().map(Ref::to_string).unwrap_or_default();
        let lines = || parts().flat_map(|part| &part.lines);
        let name_width = lines().map(|line| name(line).len()).max().unwrap_or(0);
        let clock_width = lines().last().map_or(0, |line| Clock(line.at).to_string().len());
        for Part { lines, omitted } in parts() {
            for line in lines {
                write!(
                    f,
                    "{:>clock_width$}  {:name_width$}  {}",
                    Clock(line.at),
                    name(line),
                    line.text
                )?;
                if line.repeats > 1 {
                    writeln!(f, " ({} times)", line.repeats)?
                } else {
                    writeln!(f)?
                }
            }
            if *omitted > 0 {
                writeln!(f, "… and {omitted} more lines")?;
            }
        }
        Ok(())
    }
}

/// Shows a time as `1:05.20`, `2:01:05.20` or `3d 02:01:05.20`.
pub(crate) struct Clock(pub(crate) Time);

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elapsed = self.0 - Time::ZERO;
        let total = elapsed.as_secs();
        let hundredths = elapsed.subsec_millis() / 10;
        let days = total / 86_400;
        let hours = total / 3600 % 24;
        let minutes = total / 60 % 60;
        let head = match (days, hours) {
            (0, 0) => format!("{minutes}"),
            (0, _) => format!("{hours}:{minutes:02}"),
            _ => format!("{days}d {hours:02}:{minutes:02}"),
        };
        f.pad(&format!("{head}:{:02}.{hundredths:02}", total % 60))
    }
}
