//! Checks a query against a schema and puts it in the form that the engine runs.

mod condition;
mod pattern;
mod regex;

use std::collections::BTreeSet;

use namering_common::text::excerpt;

use crate::language::syntax::{Consumption, Name, Select, Strategy, Unit, Window};
use crate::language::{self, Flaw, QueryError};
use crate::schema::{Schema, StreamId, TypeId};
use pattern::Filters;
pub(crate) use pattern::{Atom, AtomSet, ConditionBits, beginnings};

pub(crate) const MAX_QUERIES: usize = 256;
const MAX_KEYS: usize = 2;

/// A checked query, ready for an [`Engine`](crate::Engine).
#[derive(Debug)]
pub struct Query {
    text: String,
    pub(crate) strategy: Strategy,
    pub(crate) consumption: Consumption,
    pub(crate) streams: BTreeSet<StreamId>,
    pub(crate) atoms: Vec<Atom>,
    /// Indexed by [`TypeId`].
    pub(crate) types: Vec<TypePlan>,
    pub(crate) window_length: Option<i64>,
}

/// What a query reads from the events of one type.
#[derive(Debug)]
pub(crate) struct TypePlan {
    pub filters: Filters,
    /// The attributes that pick the partition. `None` if such events belong to no partition.
    pub key: Option<Vec<usize>>,
    /// `None` if the pattern does not name the type.
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Clock {
    Position,
    Time,
    Attribute(usize),
}

impl Query {
    /// Reads a text that holds exactly one query.
    pub fn parse(text: &str, schema: &Schema) -> Result<Self, QueryError> {
        Self::compile_only(&language::queries(text)?, text, schema)
    }

    /// Reads a text that holds any declarations, which it adds to `schema`, and then exactly one query.
    pub fn parse_with_declarations(text: &str, schema: &mut Schema) -> Result<Self, QueryError> {
        let (declarations, selects) = language::declarations_and_queries(text)?;
        schema.declare(&declarations).map_err(|flaw| flaw.locate(text))?;
        Self::compile_only(&selects, text, schema)
    }

    fn compile_only(selects: &[Select], text: &str, schema: &Schema) -> Result<Self, QueryError> {
        match selects {
            [select] => Self::compile(select, text, schema),
            [] => Err(Flaw::new(text.len(), "expected SELECT, found the end of the text")),
            [_, second, ..] => Err(Flaw::new(second.span.start, "expected one query only")),
        }
        .map_err(|flaw| flaw.locate(text))
    }

    /// Reads any number of queries, each ended by `;` or by the next SELECT.
    pub fn parse_all(text: &str, schema: &Schema) -> Result<Vec<Self>, QueryError> {
        let selects = language::queries(text)?;
        match selects.get(MAX_QUERIES) {
            Some(extra) => Err(Flaw::new(extra.span.start, format!("more than {MAX_QUERIES} queries"))),
            None => selects.iter().map(|select| Self::compile(select, text, schema)).collect(),
        }
        .map_err(|flaw| flaw.locate(text))
    }

    /// The query as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The streams that it reads, in declared order.
    pub fn streams(&self) -> impl Iterator<Item = StreamId> {
        self.streams.iter().copied()
    }

    fn compile(select: &Select, text: &str, schema: &Schema) -> Result<Self, Flaw> {
        let stream = |name: &Name| schema.stream(name.text).map_err(|error| name.flaw(error));
        let streams = match &select.streams {
            Some(names) => names.iter().map(stream).collect::<Result<_, _>>()?,
            None => schema.streams().collect(),
        };
        let mut builder = pattern::Builder {
            schema,
            streams: &streams,
            offset: select.span.start,
            filters: Default::default(),
            filter_size: 0,
        };
        let mut fragment = builder.build(&select.pattern)?;
        if let Some(labels) = &select.labels {
            fragment.atoms.iter_mut().for_each(|atom| atom.shown = false);
            for label in labels {
                for atom in fragment.labelled(*label)? {
                    fragment.atoms[atom].shown = true;
                }
            }
        }
        check_clauses(select)?;

        let named: BTreeSet<_> = fragment.atoms.iter().map(|atom| atom.kind).collect();
        let plan = |kind| {
            let key = key_of(kind, &select.partition, schema);
            let (key, clock) = match named.contains(&kind) {
                true => (Some(key?), Some(clock_of(kind, select.window.as_ref(), schema)?)),
                false => (key.ok(), None),
            };
            let filters = builder.filters.remove(&kind).unwrap_or_default();
            Ok(TypePlan { filters, key, clock })
        };
        Ok(Self {
            types: schema.types().map(plan).collect::<Result<_, _>>()?,
            text: text[select.span.clone()].trim_end().into(),
            strategy: select.strategy,
            consumption: select.consumption,
            streams,
            atoms: fragment.atoms,
            window_length: select.window.as_ref().map(|window| window.length),
        })
    }
}

fn check_clauses(select: &Select) -> Result<(), Flaw> {
    if let Some(extra) = select.partition.get(MAX_KEYS) {
        return Err(extra[0].flaw(format!("PARTITION BY takes at most {MAX_KEYS} groups")));
    }
    match select.window {
        Some(Window { length: 0, offset, .. }) => Err(Flaw::new(offset, "no match fits in a window of 0")),
        _ => Ok(()),
    }
}

fn key_of(kind: TypeId, groups: &[Vec<Name>], schema: &Schema) -> Result<Vec<usize>, Flaw> {
    let attribute_in = |group: &Vec<Name>| {
        let found = group.iter().find_map(|name| schema.attributes(kind).get_index_of(name.text));
        found.ok_or_else(|| {
            let kind = excerpt(schema.type_name(kind));
            group[0].flaw(format!("{kind} events have no attribute of this PARTITION BY group"))
        })
    };
    groups.iter().map(attribute_in).collect()
}

fn clock_of(kind: TypeId, window: Option<&Window>, schema: &Schema) -> Result<Clock, Flaw> {
    match window.map(|window| &window.unit) {
        None | Some(Unit::Events) => Ok(Clock::Position),
        Some(Unit::Milliseconds) => Ok(Clock::Time),
        Some(Unit::Attribute(name)) => match schema.attributes(kind).get_full(name.text) {
            Some((index, _, value_type)) if value_type.is_numeric() => Ok(Clock::Attribute(index)),
            _ => {
                let kind = excerpt(schema.type_name(kind));
                Err(name.flaw(format!("{kind} events have no numeric attribute {name}")))
            }
        },
    }
}
