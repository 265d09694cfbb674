//! Finds out what format a file has, and gives its lines to the reader of that format.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::collector::{Collector, Unreadable};
use super::lines::Lines;
use super::requests::Requests;
use super::{access_log, azure, recording, table};

/// So many lines may stand above the first request or the header.
const TITLE_LINES_MAX: usize = 20;
const FORMATS: &str = "an access log of nginx or Envoy, a table with a column named `time`, the Azure \
    Functions trace, or a recording of ebb's";

enum Format {
    Log,
    Table(table::Table),
    Azure(azure::Sheet),
    Recording(recording::Reader),
}

pub(super) fn read(path: &Path, collector: &mut Collector<'_>) -> Result<()> {
    let file = path.display().to_string();
    let mut lines = Lines::open(path).with_context(|| format!("cannot read {file}"))?;
    let mut requests = Requests::new(workload_of(path), collector.options.dates);
    let Some(mut format) = read_beginning(path, &mut lines, &mut requests, collector)? else {
        collector.notes.push(format!("{file} is empty"));
        return Ok(());
    };
    let mut line = String::new();
    while next_filled(&mut lines, &mut line).with_context(|| format!("{file}:{}", lines.number))? {
        let first = lines.number;
        if let Format::Table(table) = &mut format {
            table.complete_row(&mut lines, &mut line).with_context(|| format!("{file}:{first}"))?;
        }
        // A crash can cut a recording anywhere.
        let is_cut = !line.ends_with('\n') && matches!(format, Format::Recording(_));
        if let Err(error) = format.read(trimmed(&line), &mut requests, collector)
            && !is_cut
        {
            let last =
                if lines.number > first { format!("-{}", lines.number) } else { String::new() };
            collector.on_error(&format!("{file}:{first}{last}"), error)?;
        }
    }
    if requests.has_used_fallback && collector.options.workload.is_none() {
        let name = requests.fallback_name;
        collector
            .notes
            .push(format!("the lines of {file} that name no workload count for `{name}`"));
    }
    match format {
        Format::Recording(reader) => reader.finish(collector).context(file),
        _ => Ok(()),
    }
}

/// Reads up to the header or the first request, and returns its format. An empty file has none.
fn read_beginning(
    path: &Path,
    lines: &mut Lines,
    requests: &mut Requests,
    collector: &mut Collector<'_>,
) -> Result<Option<Format>> {
    let place = |number| format!("{}:{number}", path.display());
    let (mut line, mut titles, mut first_title, mut first_flaw) = (String::new(), 0, None, None);
    while (titles <= TITLE_LINES_MAX || collector.options.skip_unreadable)
        && next_filled(lines, &mut line).with_context(|| place(lines.number))?
    {
        let (text, is_one_workload) = (trimmed(&line), collector.options.workload.is_some());
        if let Some(mut format) =
            Format::of(text, path, is_one_workload).with_context(|| place(lines.number))?
        {
            match format.read(text, requests, collector) {
                Ok(()) => {
                    let left_out = "what stands above the first request or the header is left out";
                    collector
                        .notes
                        .extend(first_title.map(|it| format!("{}: {left_out}", place(it))));
                    collector.notes.extend(first_flaw.map(|it| format!("{it:#}")));
                    return Ok(Some(format));
                }
                // A server's first messages can look like JSON requests, or like rows with a time.
                Err(error) if error.is::<Unreadable>() && format.is_guess() => {
                    first_flaw.get_or_insert(error.context(place(lines.number)));
                }
                Err(error) => return Err(error.context(place(lines.number))),
            }
        }
        titles += 1;
        first_title.get_or_insert(lines.number);
    }
    match (first_flaw, first_title) {
        (_, None) => Ok(None),
        (Some(flaw), _) if titles <= TITLE_LINES_MAX || collector.options.skip_unreadable => {
            Err(flaw)
        }
        (Some(flaw), _) => bail!("{flaw:#}. To leave out such lines, add --skip-unreadable"),
        (None, Some(first)) => bail!("{}: this is not the beginning of {FORMATS}", place(first)),
    }
}

/// Replaces `line` with the next one that has more than separators. This returns false at the end.
fn next_filled(lines: &mut Lines, line: &mut String) -> Result<bool> {
    loop {
        line.clear();
        if !lines.append_to(line)? {
            return Ok(false);
        }
        if line.chars().any(|it| !it.is_whitespace() && !",;|\"\0\x1a".contains(it)) {
            return Ok(true);
        }
    }
}

fn trimmed(line: &str) -> &str {
    line.trim_matches(['\n', ' '])
}

/// Whether a file is a scenario that is named otherwise than `.yaml`.
pub(super) fn has_scenario_keys(path: &Path) -> bool {
    let mut text = String::new();
    if let Ok(mut lines) = Lines::open(path) {
        while text.len() < 16 << 20 && lines.append_to(&mut text).unwrap_or(false) {
            if lines.number == 1
                && !text.starts_with('{')
                && matches!(Format::of(&text, path, true), Ok(Some(_)))
            {
                return false;
            }
        }
    }
    #[derive(serde::Deserialize)]
    struct Keys {
        #[serde(rename = "version")]
        _version: u32,
    }
    text.lines().any(|line| line.starts_with("version:"))
        || serde_saphyr::from_str::<Keys>(&text).is_ok()
}

impl Format {
    /// This returns `None` for a line that begins no format, such as a title.
    fn of(line: &str, path: &Path, is_one_workload: bool) -> Result<Option<Self>> {
        Ok(if line.starts_with(r#"{"ebbRecording""#) {
            Some(Self::Recording(recording::Reader::default()))
        } else if access_log::is_log(line) {
            Some(Self::Log)
        } else if let Some(sheet) = azure::Sheet::with_header(line, path)? {
            Some(Self::Azure(sheet))
        } else {
            table::Table::beginning_with(line, is_one_workload)?.map(Self::Table)
        })
    }

    /// Whether it was told from a line of data, and not from a header.
    fn is_guess(&self) -> bool {
        matches!(self, Self::Log) || matches!(self, Self::Table(table) if !table.has_header())
    }

    fn read(&mut self, line: &str, requests: &mut Requests, to: &mut Collector<'_>) -> Result<()> {
        match self {
            Self::Log => access_log::read(line, &mut |fields| requests.add(fields, to)),
            Self::Table(table) => table.read(line, |fields| requests.add(fields, to)),
            Self::Azure(sheet) => sheet.read(line, to),
            Self::Recording(reader) => reader.read(line, to),
        }
    }
}

/// The workload of a file that names none: `shop` for `shop.access.log.2.gz` or `shop.log-20260301`.
fn workload_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let endings = [".log", ".csv", ".tsv", ".json", ".txt", ".gz", ".access", "-access", "_access"];
    let end = endings.iter().filter_map(|it| name.rfind(it)).filter(|&at| at > 0).min();
    name[..end.unwrap_or(name.len())].to_owned()
}
