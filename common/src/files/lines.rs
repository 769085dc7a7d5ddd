//! The lines of a text file that say something, however the file was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::{FileError, without_mark};
use crate::limits::MAX_LINE_BYTES;

pub struct Lines {
    path: PathBuf,
    reader: Box<dyn BufRead + Send>,
    number: u64,
    after_carriage_return: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Lines, FileError> {
        let unreadable = |cause| FileError { path: path.into(), line: None, cause };
        if path.is_dir() {
            return Err(unreadable("this is a folder, not a file".into()));
        }
        let file = File::open(path).map_err(|error| unreadable(format!("cannot be opened: {error}")))?;
        Ok(Lines::new(path, file))
    }

    /// Reads `source`, and calls it `path` in errors.
    pub fn new(path: &Path, source: impl Read + Send + 'static) -> Lines {
        let text = without_mark(source);
        Lines { path: path.into(), reader: Box::new(BufReader::new(text)), number: 0, after_carriage_return: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of the line last read.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// An error about the line last read.
    pub fn error(&self, cause: impl ToString) -> FileError {
        FileError { path: self.path.clone(), line: Some(self.number), cause: cause.to_string() }
    }

    /// The next line that is neither blank nor a comment, trimmed.
    pub fn next_line(&mut self) -> Result<Option<String>, FileError> {
        while let Some(bytes) = self.next_raw().map_err(|error| self.error(error))? {
            // Files that were joined together have byte-order marks inside.
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            if str::from_utf8(&bytes).is_err() || bytes.contains(&0) {
                return Err(self.error("this is not UTF-8 text; save the file as UTF-8"));
            }
            if line.starts_with(char::is_control) {
                return Err(self.error("the line starts with a control character; save the file as plain text"));
            }
            return Ok(Some(line.to_owned()));
        }
        Ok(None)
    }

    /// A line ends with LF, CRLF or CR.
    fn next_raw(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.number += 1;
        if std::mem::take(&mut self.after_carriage_return) && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
            if line.len() > MAX_LINE_BYTES {
                return Err(io::Error::other(format!("the line is over the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            }
            self.after_carriage_return = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(used);
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}
