//! Events and the values of their attributes.

use serde::Serialize;

use crate::number::Number;
use crate::schema::{StreamId, TypeId};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub stream: StreamId,
    pub kind: TypeId,
    /// Milliseconds since the Unix epoch.
    pub time_ms: i64,
    /// One value for each attribute, in declared order.
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value {
    /// An `int` or a `long`.
    Integer(i64),
    Double(f64),
    Text(Box<str>),
    Boolean(bool),
}

impl Event {
    /// About how much memory keeping this event takes.
    pub(crate) fn size_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.values[..]) + self.values.iter().map(Value::text_bytes).sum::<usize>()
    }
}

impl Value {
    pub(crate) fn text_bytes(&self) -> usize {
        if let Self::Text(text) = self { text.len() } else { 0 }
    }

    pub(crate) fn number(&self) -> Option<Number> {
        match *self {
            Self::Integer(integer) => Some(Number::Whole(integer.into())),
            Self::Double(double) => Some(Number::Real(double)),
            Self::Text(_) | Self::Boolean(_) => None,
        }
    }
}
