//! The active states of each partition.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::automaton::StateId;
use super::graph::{Graph, NodeId, UnionList};
use crate::event::Value;

/// Active states with their partial matches, by falling latest start.
pub type Table = Vec<(StateId, UnionList)>;

type Key = SmallVec<[KeyPart; 2]>;

#[derive(PartialEq, Eq, Hash)]
enum KeyPart {
    Whole(i64),
    Bits(u64),
    Text(Box<str>),
    Boolean(bool),
}

#[derive(Default)]
pub struct Partitions {
    /// The only table of a query without PARTITION BY, which so needs no hashing.
    unkeyed: Table,
    /// Keys come from the input, so this keeps the standard hasher.
    keyed: HashMap<Key, Table>,
    /// What the keys and tables take. Whoever makes a table grow adds to it.
    pub bytes: usize,
}

impl Partitions {
    pub fn count(&self) -> usize {
        self.keyed.len() + usize::from(!self.unkeyed.is_empty())
    }

    pub fn table(&mut self, key_attributes: &[usize], values: &[Value]) -> &mut Table {
        if key_attributes.is_empty() {
            return &mut self.unkeyed;
        }
        let parts = key_attributes.iter().filter_map(|&index| values.get(index));
        self.keyed.entry(parts.map(KeyPart::from).collect()).or_insert_with_key(|key| {
            self.bytes += size_bytes(key);
            Table::new()
        })
    }

    pub fn clear(&mut self) {
        self.unkeyed.clear();
        // Clearing in place would cost as much as the map's largest size, at every match.
        self.keyed = HashMap::new();
        self.bytes = 0;
    }

    /// Forgets what starts before `horizon`, and the partitions that this leaves empty.
    pub fn expire(&mut self, graph: &Graph, horizon: i64) {
        expire(&mut self.unkeyed, graph, horizon);
        self.keyed.retain(|_, table| {
            expire(table, graph, horizon);
            !table.is_empty()
        });
        self.keyed.shrink_to(4 * self.keyed.len());
        self.bytes = self.keyed.iter().map(|(key, table)| size_bytes(key) + table_bytes(table)).sum();
    }

    pub fn roots(&mut self) -> impl Iterator<Item = &mut NodeId> {
        let entries = self.keyed.values_mut().flatten().chain(&mut self.unkeyed);
        entries.flat_map(|(_, list)| list)
    }
}

pub fn expire(table: &mut Table, graph: &Graph, horizon: i64) {
    table.retain_mut(|(_, list)| {
        while list.last().is_some_and(|&node| graph.latest_start(node) < horizon) {
            list.pop();
        }
        !list.is_empty()
    });
}

pub fn table_bytes(table: &Table) -> usize {
    table.capacity() * size_of::<(StateId, UnionList)>()
}

fn size_bytes(key: &Key) -> usize {
    let text_bytes = key.iter().map(|part| match part {
        KeyPart::Text(text) => text.len(),
        _ => 0,
    });
    size_of::<(Key, Table)>() + text_bytes.sum::<usize>()
}

impl From<&Value> for KeyPart {
    fn from(value: &Value) -> Self {
        match *value {
            Value::Integer(whole) => Self::Whole(whole),
            // 2 and 2.0 are one key, as they are equal in a filter.
            Value::Double(real) if value.number() == Value::Integer(real as i64).number() => Self::Whole(real as i64),
            Value::Double(real) => Self::Bits(real.to_bits()),
            Value::Text(ref text) => Self::Text(text.clone()),
            Value::Boolean(boolean) => Self::Boolean(boolean),
        }
    }
}
