//! Reads ledger entries a run at a time, for a task that knows which it will need.

use std::collections::VecDeque;

use rusqlite::Connection;

use super::ledger::{Entry, Ledger};
use crate::error::Result;
use crate::wire::RowId;

/// Few enough to stay in the processor's cache.
const RUN: usize = 256;

/// The task may change no entry but the last that it got.
#[derive(Default)]
pub struct ReadAhead {
    expected: std::vec::IntoIter<RowId>,
    entries: VecDeque<Entry>,
}

impl ReadAhead {
    pub fn of(ids: Vec<RowId>) -> ReadAhead {
        ReadAhead { expected: ids.into_iter(), entries: VecDeque::new() }
    }

    pub fn get(&mut self, db: &Connection, ledger: &Ledger, id: RowId) -> Result<Entry> {
        let expected = self.expected.as_slice();
        if self.entries.is_empty() && !expected.is_empty() {
            self.entries = ledger.get_run(db, &expected[..expected.len().min(RUN)])?;
        }
        assert!(self.expected.next().is_none_or(|expected| expected == id), "entries are asked for in turn");
        self.entries.pop_front().map_or_else(|| ledger.get(db, id), Ok)
    }
}
