//! Reads the lines of a text file that may be compressed, and counts them.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;

/// A recording has a whole Kubernetes object on one line.
const LINE_BYTES_MAX: usize = 64 << 20;
const GZIP: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Lines {
    reader: Box<dyn BufRead>,
    line: Vec<u8>,
    /// The number of the line that was read last.
    pub(super) number: u64,
}

impl Lines {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP) {
            true => Box::new(MultiGzDecoder::new(file)),
            false => Box::new(file),
        };
        let reader = Box::new(BufReader::new(DecodeReaderBytes::new(bytes)));
        Ok(Self { reader, line: Vec::new(), number: 0 })
    }

    /// Appends the next line to `text`, and `\n` for its line break of any kind. This returns false at the end.
    pub(super) fn append_to(&mut self, text: &mut String) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        while !self.line.ends_with(b"\n") {
            let bytes = self.reader.fill_buf()?;
            if bytes.is_empty() {
                break;
            }
            let end = bytes.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.map_or(bytes.len(), |end| end + 1);
            self.line.extend_from_slice(&bytes[..length]);
            self.reader.consume(length);
            if let Some(last @ b'\r') = self.line.last_mut() {
                *last = b'\n';
                let has_line_feed = self.reader.fill_buf()?.starts_with(b"\n");
                self.reader.consume(has_line_feed.into());
            }
            let is_within_limit = text.len() + self.line.len() < LINE_BYTES_MAX;
            ensure!(is_within_limit, "the line is over {} MiB", LINE_BYTES_MAX >> 20);
        }
        text.push_str(&String::from_utf8_lossy(&self.line));
        Ok(!self.line.is_empty())
    }
}
