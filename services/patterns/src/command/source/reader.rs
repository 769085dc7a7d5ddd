//! Reads events from lines of text, and reports each line that is not one.

use std::fmt::Display;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Deliver;
use crate::command::lines::{BadLine, Lines};
use crate::command::log::Log;
use crate::{CsvDecoder, DecodeError, Decoded, Event, Schema, StreamId};

#[derive(Clone)]
pub struct Origin {
    /// What messages call the source.
    pub name: String,
    pub stream: StreamId,
    pub schema: Arc<Schema>,
    pub log: Log,
}

impl Origin {
    /// The event, if there is one. Whatever is wrong with it is logged, with its `place` in the source.
    pub fn accept(&self, place: impl Display, decoded: Result<Decoded, DecodeError>) -> Option<Event> {
        let Decoded { event, doubt } = decoded.inspect_err(|cause| self.skip(&place, cause)).ok()?;
        if let Some(doubt) = doubt {
            self.log.warn(format_args!("{}: {place}: {doubt}", self.name));
        }
        Some(event)
    }

    fn skip(&self, place: impl Display, cause: impl Display) {
        self.log.skipped(format_args!("{}: {place} skipped: {cause}", self.name));
    }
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
        let origin @ Origin { name, stream, schema, .. } = &self.origin;
        while let Some((number, line)) = self.lines.next().with_context(|| name.clone())? {
            let place = format_args!("line {number}");
            let decoded = match (line, &mut self.format) {
                // Spreadsheets save an empty row as its separators.
                (Ok(line), _) if line.bytes().all(|byte| b";, \t".contains(&byte)) => continue,
                (Ok(line), Format::Calls) => schema.decode_call(*stream, line, Timestamp::now().as_millisecond()),
                (Ok(line), Format::CsvRow(decoder)) => decoder.decode(schema, *stream, line),
                (Err(cause @ BadLine::TooLong), Format::CsvHeader) => {
                    bail!("{name}: line {number}: {cause}")
                }
                (header, Format::CsvHeader) => {
                    let header = header.unwrap_or_default();
                    let mut decoder = CsvDecoder::new(header, TimeZone::system());
                    if decoder.decode(schema, *stream, header).is_ok() {
                        origin.skip(place, "the first line is the header, though it reads as an event");
                    }
                    self.format = Format::CsvRow(decoder.into());
                    continue;
                }
                (Err(cause), _) => {
                    origin.skip(place, cause);
                    continue;
                }
            };
            if let Some(event) = origin.accept(place, decoded) {
                return Ok(Some(event));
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
