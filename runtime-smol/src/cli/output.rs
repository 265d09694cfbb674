//! Prints the commands' tables and values.

use std::io::Write;
use std::time::Duration;

use serde_json::Value;

/// Returns false once the reader has left, as `head` does. That is no error.
pub(super) fn print(text: &str) -> bool {
    std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()).is_ok()
}

/// The lines of a table, the heading first.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Reads as in `3d` or `1h30m`, with no unit above a day.
pub(super) fn span(seconds: u64) -> String {
    const DAY: u64 = 24 * 3600;
    let days = (seconds >= DAY).then(|| format!("{}d", seconds / DAY));
    let rest = (!seconds.is_multiple_of(DAY) || seconds == 0)
        .then(|| humantime::format_duration(Duration::from_secs(seconds % DAY)));
    days.into_iter().chain(rest.map(|it| it.to_string().replace(' ', ""))).collect()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
