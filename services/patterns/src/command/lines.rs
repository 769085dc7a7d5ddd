//! Reads text a line at a time, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use namering_common::files::without_mark;

use crate::decode::MAX_EVENT_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    #[error("it is longer than {MAX_EVENT_BYTES} bytes")]
    TooLong,
    #[error("it is not UTF-8; save the file as UTF-8")]
    Encoding,
}

/// Turns CR and CRLF into LF, without waiting to see what follows a CR.
struct LineFeeds<R> {
    input: R,
    is_after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.input.read(buffer)?;
            if count == 0 || !self.is_after_return && !buffer[..count].contains(&b'\r') {
                return Ok(count);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                let was_after_return = std::mem::replace(&mut self.is_after_return, byte == b'\r');
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!was_after_return || byte != b'\n');
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

pub struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: u64,
}

impl Lines {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        let input = LineFeeds { input: without_mark(input), is_after_return: false };
        Self { input: BufReader::new(Box::new(input)), line: Vec::new(), number: 0 }
    }

    /// The next line, trimmed, with its number.
    pub fn next(&mut self) -> io::Result<Option<(u64, Result<&str, BadLine>)>> {
        // The rest of an overlong line is passed over only now, so that it was refused at once.
        if self.is_overlong() {
            self.input.skip_until(b'\n')?;
        }
        self.line.clear();
        let mut bounded = self.input.by_ref().take(MAX_EVENT_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        let line = match str::from_utf8(&self.line).map(str::trim) {
            _ if self.is_overlong() => Err(BadLine::TooLong),
            Ok(line) => Ok(line),
            Err(_) => Err(BadLine::Encoding),
        };
        Ok(Some((self.number, line)))
    }

    /// Whether a whole further line has already arrived.
    pub fn has_more_ready(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }

    fn is_overlong(&self) -> bool {
        self.line.len() > MAX_EVENT_BYTES && !self.line.ends_with(b"\n")
    }
}
