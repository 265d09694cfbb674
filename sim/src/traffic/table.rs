//! Reads a CSV file that has a row for each request.

use anyhow::{Result, bail, ensure};
use csv_core::{ReadFieldResult, ReaderBuilder};

use super::collector::unreadable;
use super::fields::{Field, Fields, number};
use super::lines::Lines;
use super::time::{Times, quote};

const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];
/// A cell with line breaks in it may go on for so many lines.
const LINES_PER_ROW_MAX: usize = 100;

pub(super) struct Table {
    splitter: Splitter,
    columns: Vec<Option<(Field, usize)>>,
    header: Vec<String>,
}

/// Cuts rows into cells.
pub(super) struct Splitter(Box<csv_core::Reader>);

impl Table {
    /// The line must be a header with a column of times, or a row with a time and at most a name.
    pub(super) fn beginning_with(line: &str, is_one_workload: bool) -> Result<Option<Self>> {
        let (splitter, cells) = Splitter::for_line(line);
        let columns = Vec::from_iter(cells.iter().map(|cell| Field::named(cell)));
        let has_a_time = cells.iter().any(|cell| Times::is_meant_as_time(cell));
        // A title can read `Date, 2026-03-01`.
        let has_a_value = cells.iter().any(|cell| cell.starts_with(|it: char| it.is_ascii_digit()));
        if columns.iter().flatten().any(|(field, _)| field.is_time()) && !has_a_value {
            // Beside a request's own columns, an unknown one is more likely its status than a name.
            let of_a_request = [Field::Workload, Field::Host, Field::RequestLine, Field::Path];
            let is_clear =
                is_one_workload || columns.iter().flatten().any(|it| of_a_request.contains(&it.0));
            let mut unknown =
                cells.iter().zip(&columns).filter(|(cell, it)| it.is_none() && !cell.is_empty());
            if let Some((cell, _)) = unknown.next().filter(|_| !is_clear) {
                bail!(
                    "no column names the workload; if {} does, call it `name`, and otherwise give --workload",
                    quote(cell)
                );
            }
            return Ok(Some(Self { splitter, columns, header: cells }));
        }
        let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
        let is_title = cells.iter().any(|cell| {
            cell.contains(' ') && !Times::is_meant_as_time(cell) || cell.ends_with(':')
        });
        if !has_a_time || is_title {
            return Ok(None);
        }
        ensure!(
            filled <= 2,
            "a table of more than two columns needs a header, such as `time,name,seconds`"
        );
        let field = |cell: &String| match cell.is_empty() {
            true => None,
            false => Some((
                if Times::is_meant_as_time(cell) { Field::Start } else { Field::Workload },
                0,
            )),
        };
        Ok(Some(Self { splitter, columns: cells.iter().map(field).collect(), header: Vec::new() }))
    }

    pub(super) fn has_header(&self) -> bool {
        !self.header.is_empty()
    }

    /// Appends the lines over which a quoted cell goes on.
    pub(super) fn complete_row(&mut self, lines: &mut Lines, row: &mut String) -> Result<()> {
        for _ in 0..LINES_PER_ROW_MAX {
            if !self.splitter.ends_within_quotes(row) {
                return Ok(());
            }
            if !lines.append_to(row)? {
                break;
            }
        }
        bail!("a quotation mark is not closed")
    }

    /// The header is passed over wherever it stands, so that files can be joined end to end.
    pub(super) fn read(
        &mut self,
        row: &str,
        add: impl FnOnce(&Fields<'_>) -> Result<()>,
    ) -> Result<()> {
        let cells = self.splitter.split(row);
        if cells == self.header {
            return Ok(());
        }
        if cells.iter().skip(self.columns.len()).any(|cell| !cell.is_empty()) {
            bail!(unreadable("it has more cells than the first row"));
        }
        let mut fields = Fields::default();
        for (column, cell) in self.columns.iter().zip(&cells) {
            column.inspect(|&column| fields.offer(column, cell));
        }
        let has_names = self.columns.iter().flatten().any(|it| it.0 == Field::Workload);
        if has_names && fields.get(Field::Workload).or(fields.get(Field::Host)).is_none() {
            bail!(unreadable("it names no workload"));
        }
        if let Some(text) =
            fields.get(Field::Duration).filter(|it| matches!(number(it), Ok(Some(_))))
        {
            bail!(
                "the duration {} has no unit; call its column `seconds` or `duration_ms`",
                quote(text)
            );
        }
        add(&fields)
    }
}

impl Splitter {
    /// Takes the separator that gives the line the most cells, and returns those too.
    pub(super) fn for_line(line: &str) -> (Self, Vec<String>) {
        let with = |separator| {
            let mut splitter = Self(ReaderBuilder::new().delimiter(separator).build().into());
            let cells = splitter.split(line);
            (splitter, cells)
        };
        let better = |best: (Self, Vec<String>), other: (Self, Vec<String>)| {
            if other.1.len() > best.1.len() { other } else { best }
        };
        SEPARATORS[1..].iter().copied().map(with).fold(with(SEPARATORS[0]), better)
    }

    /// A quotation mark in the middle of a cell opens nothing. Only within quotes is a line break part of a cell.
    fn ends_within_quotes(&mut self, row: &str) -> bool {
        row.contains('"')
            && self.split(&format!("{}\n$", row.trim_end())).last().is_some_and(|it| it != "$")
    }

    pub(super) fn split(&mut self, row: &str) -> Vec<String> {
        self.0.reset();
        let (mut rest, mut cells) = (row.as_bytes(), Vec::new());
        let (mut cell, mut length) = (vec![0; row.len() + 1], 0);
        loop {
            let (result, read, written) = self.0.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    let text = String::from_utf8_lossy(&cell[..std::mem::take(&mut length)]);
                    cells.push(text.trim().to_owned());
                }
                ReadFieldResult::OutputFull | ReadFieldResult::End => return cells,
            }
        }
    }
}
