//! Finds out what format a file has, and gives its lines to the reader of that format.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::collector::Collector;
use super::fields::Requests;
use super::lines::Lines;
use super::{access_log, azure, recording, table};

/// So many lines may stand above the first request or the header.
const TITLE_LINES_MAX: usize = 20;
const FORMATS: &str = "an access log of nginx or Envoy, a table with a column named `time`, the Azure \
    Functions trace, or a recording of ebb's";

enum Format {
    TextLog,
    JsonLog,
    Table(table::Table),
    Azure(azure::Sheet),
    Recording(recording::Reader),
}

pub(super) fn read(path: &Path, collector: &mut Collector<'_>) -> Result<()> {
    let file = path.display().to_string();
    let mut lines = Lines::open(path).with_context(|| format!("cannot read {file}"))?;
    let mut requests = Requests::new(workload_of(path), collector.options.dates);
    let (mut format, mut titles, mut line) = (None, Vec::new(), String::new());
    while lines.append_to(&mut line).with_context(|| format!("{file}:{}", lines.number))? {
        let number = lines.number;
        if matches!(format, Some(Format::Table(_))) {
            table::complete_row(&mut lines, &mut line)
                .with_context(|| format!("{file}:{number}"))?;
        }
        let text = line.trim_matches(['\n', ' ']);
        let is_blank = text.chars().all(|it| it.is_whitespace() || ",;|\"\0\x1a".contains(it));
        if !is_blank && format.is_none() {
            format = Format::of(text, path).with_context(|| format!("{file}:{number}"))?;
            titles.extend(format.is_none().then_some(number));
        }
        if let Some(format) = format.as_mut().filter(|_| !is_blank)
            && let Err(error) = format.read(text, &mut requests, collector)
            // A crash can cut a recording anywhere.
            && (line.ends_with('\n') || !matches!(format, Format::Recording(_)))
        {
            collector.on_error(&format!("{file}:{number}"), error)?;
        }
        if titles.len() > TITLE_LINES_MAX && !collector.options.skip_unreadable {
            break;
        }
        titles.truncate(TITLE_LINES_MAX + 1);
        line.clear();
    }
    match (format, titles.first()) {
        (None, Some(first)) => bail!("{file}:{first}: this is not the beginning of {FORMATS}"),
        (None, None) => collector.notes.push(format!("{file} is empty")),
        (Some(format), first) => {
            let note = |first| {
                format!(
                    "{file}:{first}: what stands above the first request or the header is left out"
                )
            };
            collector.notes.extend(first.map(note));
            if let Format::Recording(reader) = format {
                reader.finish(collector).context(file)?;
            }
        }
    }
    Ok(())
}

/// Whether a file is a scenario that is named otherwise than `.yaml`.
pub(super) fn has_scenario_keys(path: &Path) -> bool {
    let mut text = String::new();
    if let Ok(mut lines) = Lines::open(path) {
        while text.len() < 16 << 20 && lines.append_to(&mut text).unwrap_or(false) {
            if lines.number == 1
                && !text.starts_with('{')
                && matches!(Format::of(&text, path), Ok(Some(_)))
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
    fn of(line: &str, path: &Path) -> Result<Option<Self>> {
        Ok(if line.starts_with(r#"{"ebbRecording""#) {
            Some(Self::Recording(recording::Reader::default()))
        } else if line.starts_with('{') {
            Some(Self::JsonLog)
        } else if access_log::is_text_log(line) {
            Some(Self::TextLog)
        } else if let Some(sheet) = azure::Sheet::with_header(line, path)? {
            Some(Self::Azure(sheet))
        } else {
            table::Table::beginning_with(line)?.map(Self::Table)
        })
    }

    fn read(&mut self, line: &str, requests: &mut Requests, to: &mut Collector<'_>) -> Result<()> {
        match self {
            Self::TextLog => requests.add(&access_log::read_text(line)?, to),
            Self::JsonLog => access_log::read_json(line, |fields| requests.add(fields, to)),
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
