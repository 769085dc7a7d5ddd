//! A match with its names filled in, as text or JSON.

use std::fmt::{self, Display};

use jiff::Timestamp;
use namering_common::text::one_line;
use serde::{Serialize, Serializer};

use crate::engine::Match;
use crate::event::{Event, Value};
use crate::schema::Schema;

/// Displays as one line without control characters, and serialises as one object.
#[derive(Serialize)]
pub struct Report<'a, Q> {
    query: Q,
    first: u64,
    last: u64,
    positions: Vec<u64>,
    events: Vec<NamedEvent<'a>>,
}

#[derive(Serialize)]
pub(crate) struct NamedEvent<'a> {
    stream: &'a str,
    #[serde(rename = "type")]
    kind: &'a str,
    time_ms: i64,
    #[serde(serialize_with = "as_map")]
    attributes: Vec<(&'a String, &'a Value)>,
}

impl<'a, Q> Report<'a, Q> {
    /// `query` is the number or name by which the user knows the query.
    pub fn new(query: Q, found: &'a Match, schema: &'a Schema) -> Self {
        let named = found.events.iter().map(|(at, event)| (*at, NamedEvent::new(event, schema)));
        let (positions, events) = named.unzip();
        Self { query, first: found.first, last: found.last, positions, events }
    }

    /// The size of the names and strings in it, which its JSON exceeds.
    pub fn text_bytes(&self) -> usize {
        let of_event = |event: &NamedEvent| {
            let attributes = event.attributes.iter().map(|(name, value)| name.len() + value.text_bytes());
            event.stream.len() + event.kind.len() + attributes.sum::<usize>()
        };
        self.events.iter().map(of_event).sum()
    }
}

impl<'a> NamedEvent<'a> {
    pub fn new(event: &'a Event, schema: &'a Schema) -> Self {
        Self {
            stream: schema.stream_name(event.stream),
            kind: schema.type_name(event.kind),
            time_ms: event.time_ms,
            attributes: schema.attributes(event.kind).keys().zip(&event.values).collect(),
        }
    }
}

fn as_map<S: Serializer>(pairs: &[(&String, &Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().copied())
}

impl<Q: Display> Display for Report<'_, Q> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Query {} matched [{}, {}]", one_line(&self.query.to_string()), self.first, self.last)?;
        let mut separator = ':';
        for (position, event) in self.positions.iter().zip(&self.events) {
            write!(out, "{separator} #{position} {}", one_line(&event.to_string()))?;
            separator = ';';
        }
        Ok(())
    }
}

impl Display for NamedEvent<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}(", self.kind)?;
        for (index, (name, value)) in self.attributes.iter().enumerate() {
            write!(out, "{}{name}=", if index == 0 { "" } else { "," })?;
            match value {
                Value::Integer(integer) => integer.fmt(out),
                Value::Double(double) => double.fmt(out),
                Value::Text(text) => text.fmt(out),
                Value::Boolean(boolean) => boolean.fmt(out),
            }?;
        }
        match Timestamp::from_millisecond(self.time_ms) {
            Ok(time) => write!(out, ") at {time}"),
            Err(_) => write!(out, ") at {} ms", self.time_ms),
        }
    }
}
