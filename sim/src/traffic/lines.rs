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

    /// Appends the next line to `text`, with its line break. This returns false at the end.
    pub(super) fn append_to(&mut self, text: &mut String) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        let length =
            self.reader.by_ref().take(LINE_BYTES_MAX as u64).read_until(b'\n', &mut self.line)?;
        ensure!(
            text.len() + length < LINE_BYTES_MAX,
            "the line is over {} MiB",
            LINE_BYTES_MAX >> 20
        );
        text.push_str(&String::from_utf8_lossy(&self.line));
        Ok(length > 0)
    }
}
