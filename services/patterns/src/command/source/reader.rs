//! Reads events from lines of text, and reports each line that is not one.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Deliver;
use crate::command::lines::{BadLine, Lines};
use crate::command::log::Log;
use crate::{CsvDecoder, Decoded, Event, Schema, StreamId};

#[derive(Clone)]
pub struct Origin {
    /// What messages call the source.
    pub name: String,
    pub stream: StreamId,
    pub schema: Arc<Schema>,
    pub log: Log,
}

/// What the next line holds.
pub enum Format {
    Calls,
    CsvHeader,
    CsvRow(Box<CsvDecoder>),
}

pub struct EventReader {
    lines: Lines,
    format: Format,
    origin: Origin,
}

impl EventReader {
    pub fn new(input: impl Read + Send + 'static, format: Format, origin: Origin) -> Self {
        Self { lines: Lines::new(input), format, origin }
    }

    /// Whether events carry a time of their own, and not the time at which they were read.
    pub fn is_timed(&self) -> bool {
        !matches!(self.format, Format::Calls)
    }

    pub fn next(&mut self) -> Result<Option<Event>> {
        let Origin { name, stream, schema, log } = &self.origin;
        while let Some((number, line)) = self.lines.next().with_context(|| name.clone())? {
            let decoded = match (line, &mut self.format) {
                // Spreadsheets save an empty row as its separators.
                (Ok(line), _) if line.bytes().all(|byte| b";, \t".contains(&byte)) => continue,
                (Ok(line), Format::Calls) => schema.decode_call(*stream, line, Timestamp::now().as_millisecond()),
                (Ok(line), Format::CsvRow(decoder)) => decoder.decode(schema, *stream, line),
                (Err(cause @ (BadLine::TooLong | BadLine::CarriageReturn)), Format::CsvHeader) => {
                    bail!("{name}: line {number}: {cause}")
                }
                (header, Format::CsvHeader) => {
                    let header = header.unwrap_or_default();
                    let mut decoder = CsvDecoder::new(header, TimeZone::system());
                    if decoder.decode(schema, *stream, header).is_ok() {
                        log.skipped(name, number, "the first line is the header, though it reads as an event");
                    }
                    self.format = Format::CsvRow(decoder.into());
                    continue;
                }
                (Err(cause), _) => {
                    log.skipped(name, number, cause);
                    continue;
                }
            };
            match decoded {
                Ok(Decoded { event, doubt }) => {
                    if let Some(doubt) = doubt {
                        log.warn(format_args!("{name}: line {number}: {doubt}"));
                    }
                    return Ok(Some(event));
                }
                Err(cause) => log.skipped(name, number, cause),
            }
        }
        Ok(None)
    }

    pub fn warn(&self, message: &str) {
        self.origin.log.warn(format_args!("{}: {message}", self.origin.name));
    }

    pub fn deliver_all(mut self, deliver: Deliver) -> Result<()> {
        while let Some(event) = self.next()? {
            deliver(event)?;
        }
        Ok(())
    }
}
