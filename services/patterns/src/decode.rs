//! Turns one line of text into an event.

use std::io::{Cursor, SeekFrom};

use fixedbitset::FixedBitSet;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use namering_common::text::excerpt;

use crate::event::{Event, Value};
use crate::schema::{Schema, StreamId, TypeId, UnknownName, ValueType};

/// The longest line of a file, or message of a topic, that is read as an event.
pub(crate) const MAX_EVENT_BYTES: usize = 64 * 1024;
const SEPARATORS: [u8; 3] = *b";,\t";

/// Why a line is not an event.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    #[error("expected Type(name=value,...), found {}", excerpt(.0))]
    NotACall(String),
    #[error("attribute {} is missing or out of its declared order", excerpt(.0))]
    Missing(String),
    #[error("attribute {} takes {expected}, found {}", excerpt(.attribute), excerpt(.found))]
    Value { attribute: String, expected: &'static str, found: String },
    #[error("expected a time such as 2031-04-30 17:05:00, found {}", excerpt(.0))]
    Time(String),
    #[error("a double quote is not closed; a row must fit on one line")]
    OpenQuote,
    #[error("more fields than the header has; put a value that holds a comma in double quotes")]
    SplitValue,
    #[error("it is longer than {MAX_EVENT_BYTES} bytes")]
    TooLong,
    #[error("it is not UTF-8")]
    Encoding,
}

#[derive(Debug)]
pub struct Decoded {
    pub event: Event,
    /// Set when a value was read in a way that its writer may not have meant.
    pub doubt: Option<String>,
}

impl Schema {
    /// Reads a topic's message, which holds what [`Schema::decode_call`] reads.
    pub fn decode_message(&self, stream: StreamId, body: &[u8], time_ms: u64) -> Result<Decoded, DecodeError> {
        if body.len() > MAX_EVENT_BYTES {
            return Err(DecodeError::TooLong);
        }
        let text = str::from_utf8(body).or(Err(DecodeError::Encoding))?;
        self.decode_call(stream, text, time_ms.try_into().unwrap_or(i64::MAX))
    }

    /// Reads `Type(name=value,...)`, with the attributes in declared order.
    pub fn decode_call(&self, stream: StreamId, line: &str, time_ms: i64) -> Result<Decoded, DecodeError> {
        let not_a_call = || DecodeError::NotACall(line.into());
        let call = line.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        let (type_name, arguments) = call.ok_or_else(not_a_call)?;
        let kind = self.type_in_stream(stream, type_name.trim())?;
        let mut names = self.attributes(kind).keys();
        let mut rest = match names.next() {
            Some(first) => after_name(arguments, first),
            None if arguments.trim().is_empty() => None,
            None => return Err(not_a_call()),
        };
        // Values have no quotes, so one ends only at the comma that the next name follows.
        let fields = std::iter::from_fn(|| {
            let (text, next) = (rest.take()?, names.next());
            let Some(next) = next else { return Some(text) };
            let end = text.match_indices(',').find_map(|(comma, _)| {
                rest = after_name(&text[comma + 1..], next);
                rest.map(|_| comma)
            });
            // With no next name, the error that matters is the missing attribute.
            end.map(|end| &text[..end]).or_else(|| text.split(',').next())
        });
        self.decode_fields(stream, kind, time_ms, fields)
    }

    fn decode_fields<'a>(
        &self,
        stream: StreamId,
        kind: TypeId,
        time_ms: i64,
        mut fields: impl Iterator<Item = &'a str>,
    ) -> Result<Decoded, DecodeError> {
        let attributes = self.attributes(kind);
        let mut values = Vec::with_capacity(attributes.len());
        let mut doubt = None;
        for (name, value_type) in attributes {
            let field = fields.next().ok_or_else(|| DecodeError::Missing(name.clone()))?.trim();
            let value = value_type.decode(field).map_err(|expected| DecodeError::Value {
                attribute: name.clone(),
                expected,
                found: field.into(),
            })?;
            if value == Value::Boolean(false) && !field.eq_ignore_ascii_case("false") {
                doubt = Some(format!("{} is read as false; only \"true\" is true", excerpt(field)));
            }
            values.push(value);
        }
        Ok(Decoded { event: Event { stream, kind, time_ms, values }, doubt })
    }
}

fn after_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.trim_start().strip_prefix(name)?.trim_start().strip_prefix('=')
}

impl ValueType {
    /// On failure, says what was expected.
    fn decode(self, field: &str) -> Result<Value, &'static str> {
        match self {
            Self::Int => {
                field.parse::<i32>().map(|int| Value::Integer(int.into())).or(Err("a whole number of 32 bits"))
            }
            Self::Long => field.parse().map(Value::Integer).or(Err("a whole number of 64 bits")),
            Self::Double => {
                let double = field.parse().or_else(|_| field.replacen(',', ".", 1).parse());
                double.ok().filter(|double: &f64| double.is_finite()).map(Value::Double).ok_or("a number")
            }
            Self::Text => Ok(Value::Text(field.into())),
            Self::Boolean => Ok(Value::Boolean(field.eq_ignore_ascii_case("true"))),
        }
    }
}

/// Reads rows of event type, time and attributes.
///
/// It is given a line at a time, so that a stray quote spoils one row and not the rows after it.
pub struct CsvDecoder {
    /// One for each of `SEPARATORS`.
    splitters: [csv::Reader<Cursor<Vec<u8>>>; 3],
    fields: csv::StringRecord,
    header: csv::StringRecord,
    header_commas: usize,
    /// The event types that have been compared with the header.
    checked: FixedBitSet,
    zone: TimeZone,
}

impl CsvDecoder {
    /// Times without an offset are taken to be in `zone`.
    pub fn new(header: &str, zone: TimeZone) -> Self {
        let splitter = |separator| {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(separator).has_headers(false).flexible(true);
            let mut reader = builder.from_reader(Cursor::default());
            // Or the first seek would read a row, to serve as the headers.
            reader.set_headers(csv::StringRecord::new());
            reader
        };
        let mut decoder = Self {
            splitters: SEPARATORS.map(splitter),
            fields: csv::StringRecord::new(),
            header: csv::StringRecord::new(),
            header_commas: header.matches(',').count(),
            checked: FixedBitSet::new(),
            zone,
        };
        if decoder.split(header).is_ok() {
            decoder.header = decoder.fields.clone();
        }
        decoder
    }

    pub fn decode(&mut self, schema: &Schema, stream: StreamId, line: &str) -> Result<Decoded, DecodeError> {
        let separator = self.split(line)?;
        let mut fields = self.fields.iter();
        let kind = schema.type_in_stream(stream, fields.next().unwrap_or("").trim())?;
        let time = fields.next().unwrap_or("").trim();
        let time_ms = self.time_ms(time).ok_or_else(|| DecodeError::Time(time.into()))?;
        // Extra fields are ignored, unless they look like the second half of `4,2`.
        let expected = (2 + schema.attributes(kind).len()).max(self.header_commas + 1);
        if separator == b',' && self.fields.iter().skip(expected).any(|extra| !extra.trim().is_empty()) {
            return Err(DecodeError::SplitValue);
        }
        let mut decoded = schema.decode_fields(stream, kind, time_ms, fields)?;
        if !self.checked.contains(kind.0) {
            self.checked.grow_and_insert(kind.0);
            decoded.doubt = self.misplaced_column(schema, kind).or(decoded.doubt);
        }
        Ok(decoded)
    }

    /// Columns are read by their place, so two of one type could be swapped with no error.
    fn misplaced_column(&self, schema: &Schema, kind: TypeId) -> Option<String> {
        (3..).zip(schema.attributes(kind).keys()).find_map(|(column, name)| {
            let mut named =
                (1..).zip(&self.header).skip(2).filter(|(_, title)| title.trim().eq_ignore_ascii_case(name));
            let (other, _) = named.clone().next().filter(|_| named.all(|(titled, _)| titled != column))?;
            let (name, kind) = (excerpt(name), excerpt(schema.type_name(kind)));
            Some(format!(
                "{name} of {kind} is read from column {column}, as declared, but the header has it in {other}"
            ))
        })
    }

    /// Splits `line` at the separator that follows its event type, and gives that separator.
    fn split(&mut self, line: &str) -> Result<u8, DecodeError> {
        let choice = line.bytes().find_map(|byte| SEPARATORS.iter().position(|&s| s == byte));
        let choice = choice.unwrap_or(0);
        let splitter = &mut self.splitters[choice];
        let buffer = splitter.get_mut().get_mut();
        buffer.clear();
        buffer.extend_from_slice(line.as_bytes());
        buffer.push(b'\n');
        splitter
            .seek_raw(SeekFrom::Start(0), csv::Position::new())
            .and_then(|()| splitter.read_record(&mut self.fields))
            .expect("text in memory, split at ASCII");
        if self.fields.as_slice().ends_with('\n') {
            return Err(DecodeError::OpenQuote);
        }
        Ok(SEPARATORS[choice])
    }

    fn time_ms(&self, text: &str) -> Option<i64> {
        let pieces = Pieces::parse(text).ok()?;
        let civil = pieces.date().to_datetime(pieces.time()?);
        let instant = match pieces.to_numeric_offset() {
            Some(offset) => offset.to_timestamp(civil),
            // A zone in brackets would be passed over, and the time read as local.
            None if pieces.time_zone_annotation().is_some() => return None,
            None => self.zone.to_timestamp(civil),
        };
        instant.ok().map(|instant| instant.as_millisecond())
    }
}
