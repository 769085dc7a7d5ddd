//! Queries typed on standard input while the streams run.

use std::io::{self, IsTerminal, Read};
use std::sync::Arc;

use super::lines::Lines;
use super::log::Log;
use crate::{MAX_TEXT_BYTES, Query, Schema};

/// Gives the queries that arrived together. One that is wrong is reported and left out.
pub struct TypedQueries {
    lines: Lines,
    schema: Arc<Schema>,
    log: Log,
    /// The lines of the query being typed.
    text: String,
}

impl TypedQueries {
    pub fn new(input: Box<dyn Read + Send>, schema: &Arc<Schema>, log: &Log) -> Self {
        if io::stdin().is_terminal() {
            log.say("Type queries. A line that ends with ; ends a query.");
        }
        Self { lines: Lines::new(input), schema: schema.clone(), log: log.clone(), text: String::new() }
    }

    fn take_queries(&mut self) -> Vec<Query> {
        Query::parse_all(&std::mem::take(&mut self.text), &self.schema).unwrap_or_else(|error| {
            self.log.error(error);
            Vec::new()
        })
    }
}

impl Iterator for TypedQueries {
    type Item = Vec<Query>;

    fn next(&mut self) -> Option<Vec<Query>> {
        let mut queries = Vec::new();
        while queries.is_empty() || self.lines.has_more_ready() {
            match self.lines.next() {
                Ok(Some((_, Ok("")))) if self.text.is_empty() => {}
                Ok(Some((_, Ok(line)))) => {
                    self.text.extend([line, "\n"]);
                    if line.ends_with(';') || self.text.len() > MAX_TEXT_BYTES {
                        queries.extend(self.take_queries());
                    }
                }
                Ok(Some((number, Err(cause)))) => {
                    self.log.error(format_args!("standard input: line {number}: {cause}"));
                    self.text.clear();
                }
                Ok(None) => {
                    queries.extend(self.take_queries());
                    break;
                }
                Err(error) => {
                    self.log.error(format_args!("standard input: {error}"));
                    break;
                }
            }
        }
        (!queries.is_empty()).then_some(queries)
    }
}
