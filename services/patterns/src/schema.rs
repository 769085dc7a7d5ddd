//! The declared event types and streams.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use namering_common::text::excerpt;

use crate::language::syntax::{Declaration, Name};
use crate::language::{self, Flaw, QueryError};

const RESERVED_ATTRIBUTES: [&str; 4] = ["__ts", "__stream", "__idx", "__type"];

/// An event type of the schema that gave out this ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub(crate) usize);

/// A stream of the schema that gave out this ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ValueType {
    Int,
    Long,
    Double,
    Text,
    Boolean,
}

pub(crate) type Attributes = IndexMap<String, ValueType, RandomState>;

#[derive(Clone, Debug, Default)]
pub struct Schema {
    types: IndexMap<String, Attributes, RandomState>,
    streams: IndexMap<String, IndexSet<TypeId, RandomState>, RandomState>,
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownName {
    #[error("no event type {} is declared", excerpt(.0))]
    Type(String),
    #[error("no stream {} is declared", excerpt(.0))]
    Stream(String),
    #[error("stream {} does not carry {} events", excerpt(.stream), excerpt(.kind))]
    TypeInStream { stream: String, kind: String },
}

impl Schema {
    /// Reads a series of `DECLARE EVENT` and `DECLARE STREAM`.
    pub fn parse(text: &str) -> Result<Self, QueryError> {
        let mut schema = Self::default();
        schema.declare(&language::declarations(text)?).map_err(|flaw| flaw.locate(text))?;
        Ok(schema)
    }

    pub(crate) fn declare(&mut self, declarations: &[Declaration]) -> Result<(), Flaw> {
        declarations.iter().try_for_each(|declaration| match declaration {
            Declaration::Event(name, attributes) => self.declare_event(*name, attributes),
            Declaration::Stream(name, types) => self.declare_stream(*name, types),
        })
    }

    pub fn stream(&self, name: &str) -> Result<StreamId, UnknownName> {
        let index = self.streams.get_index_of(name);
        index.map(StreamId).ok_or_else(|| UnknownName::Stream(name.into()))
    }

    pub fn event_type(&self, name: &str) -> Result<TypeId, UnknownName> {
        let index = self.types.get_index_of(name);
        index.map(TypeId).ok_or_else(|| UnknownName::Type(name.into()))
    }

    pub(crate) fn type_in_stream(&self, stream: StreamId, name: &str) -> Result<TypeId, UnknownName> {
        let kind = self.event_type(name)?;
        if self.carries(stream, kind) {
            return Ok(kind);
        }
        Err(UnknownName::TypeInStream { stream: self.stream_name(stream).into(), kind: name.into() })
    }

    pub(crate) fn carries(&self, stream: StreamId, kind: TypeId) -> bool {
        self.streams[stream.0].contains(&kind)
    }

    pub(crate) fn streams(&self) -> impl Iterator<Item = StreamId> {
        (0..self.streams.len()).map(StreamId)
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = TypeId> {
        (0..self.types.len()).map(TypeId)
    }

    pub(crate) fn attributes(&self, kind: TypeId) -> &Attributes {
        &self.types[kind.0]
    }

    pub(crate) fn type_name(&self, kind: TypeId) -> &str {
        self.types.get_index(kind.0).expect("an ID of this schema").0
    }

    pub fn stream_name(&self, stream: StreamId) -> &str {
        self.streams.get_index(stream.0).expect("an ID of this schema").0
    }

    fn declare_event(&mut self, name: Name, declared: &[(Name, Name)]) -> Result<(), Flaw> {
        let mut attributes = Attributes::default();
        for (attribute, type_name) in declared {
            if RESERVED_ATTRIBUTES.contains(&attribute.text) {
                return Err(attribute.flaw(format!("the attribute name {attribute} is reserved")));
            }
            if attributes.insert(attribute.text.into(), ValueType::named(*type_name)?).is_some() {
                return Err(attribute.flaw(format!("attribute {attribute} is declared twice")));
            }
        }
        match self.types.insert(name.text.into(), attributes) {
            Some(_) => Err(name.flaw(format!("event type {name} is declared twice"))),
            None => Ok(()),
        }
    }

    fn declare_stream(&mut self, name: Name, listed: &[Name]) -> Result<(), Flaw> {
        let mut types = IndexSet::default();
        for kind in listed {
            if !types.insert(self.event_type(kind.text).map_err(|error| kind.flaw(error))?) {
                return Err(kind.flaw(format!("event type {kind} is listed twice")));
            }
        }
        match self.streams.insert(name.text.into(), types) {
            Some(_) => Err(name.flaw(format!("stream {name} is declared twice"))),
            None => Ok(()),
        }
    }
}

impl ValueType {
    fn named(name: Name) -> Result<Self, Flaw> {
        match name.text {
            "int" => Ok(Self::Int),
            "long" => Ok(Self::Long),
            "double" => Ok(Self::Double),
            "string" => Ok(Self::Text),
            "boolean" => Ok(Self::Boolean),
            _ => Err(name.flaw(format!("{name} is not a type; use int, long, double, string or boolean"))),
        }
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Int | Self::Long | Self::Double)
    }
}
