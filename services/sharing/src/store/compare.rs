//! Finds how a table differs from its ledger, and which old row each new one is.

use std::ops::ControlFlow;

use foldhash::HashMap;
use rusqlite::Connection;

use super::journal::Moves;
use super::ledger::Entry;
use super::rows::Row;
use super::table::Table;
use crate::cells::Cells;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The rows in the journal.
    Noted,
    /// Those, and any that `REPLACE` removed.
    Written,
    Everything,
    /// Everything, after a change of schema. `VACUUM` is one, and renumbers the rows of a table without a key.
    Renumbered,
}

#[derive(Default)]
pub struct Differences {
    pub deleted: Vec<Entry>,
    pub updated: Vec<(Entry, Row)>,
    pub inserted: Vec<Row>,
}

/// Leaves the journal empty.
pub fn compare(db: &Connection, table: &Table, scope: Scope) -> Result<Differences> {
    let moves = table.journal.moves(db)?;
    table.journal.clear(db)?;
    let noted = match &moves {
        Some(moves) if scope == Scope::Noted || scope == Scope::Written && !table.has_wide_filter => {
            compare_noted(db, table, moves, scope)?
        }
        _ => None,
    };
    let mut found = noted.map_or_else(|| compare_all(db, table), Ok)?;
    let (moves, keyless) = (moves.unwrap_or_default(), table.key.is_empty());
    let identity = |cells: &Cells| Some(if keyless { cells.clone() } else { cells.pick(table.key.iter().copied()) });
    let origin = |row: &Row| moves.get(&row.place).cloned().unwrap_or_else(|| keyless.then(|| row.place.clone()));
    let by_origin = |found: &mut Differences| found.pair(|entry| entry.place.clone(), origin);
    if keyless && scope != Scope::Renumbered {
        by_origin(&mut found);
    }
    found.pair(|entry| identity(&entry.cells), |row| identity(&row.cells));
    by_origin(&mut found);
    Ok(found)
}

/// `None` if the journal does not account for the number of rows.
fn compare_noted(db: &Connection, table: &Table, moves: &Moves, scope: Scope) -> Result<Option<Differences>> {
    let mut found = Differences::default();
    for place in moves.keys() {
        found.add(table, table.ledger.at(db, place)?, table.rows.read(db, place)?);
    }
    let growth = found.inserted.len() as i64 - found.deleted.len() as i64;
    let may_lack_deletes = scope == Scope::Written && table.has_unique_index && !moves.is_empty();
    Ok((!may_lack_deletes || table.ledger.placed(db)? + growth == table.rows.count(db)?).then_some(found))
}

fn compare_all(db: &Connection, table: &Table) -> Result<Differences> {
    let (mut found, mut known) = (Differences::default(), 0);
    table.ledger.each(db, 0, |entry| {
        if let Some(place) = &entry.place {
            let row = table.rows.read(db, place)?;
            known += i64::from(row.is_some());
            found.add(table, Some(entry), row);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if known != table.rows.count(db)? {
        table.rows.each(db, |row| {
            if known == 0 || table.ledger.at(db, &row.place)?.is_none() {
                found.inserted.push(row);
            }
            Ok(())
        })?;
    }
    Ok(found)
}

impl Differences {
    /// False if rows have at most been moved.
    pub fn has_new_values(&self) -> bool {
        let differs = |(entry, row): &(Entry, Row)| entry.cells.changes_to(&row.cells).next().is_some();
        !self.deleted.is_empty() || !self.inserted.is_empty() || self.updated.iter().any(differs)
    }

    /// Takes what one place held and holds.
    fn add(&mut self, table: &Table, entry: Option<Entry>, row: Option<Row>) {
        let keeps_identity = |entry: &Entry, row: &Row| {
            entry.cells.changes_to(&row.cells).all(|(column, _)| !table.key.is_empty() && !table.key.contains(&column))
        };
        match (entry, row) {
            (Some(entry), Some(row)) if entry.cells == row.cells && entry.shown == row.shown => {}
            (Some(entry), Some(row)) if keeps_identity(&entry, &row) => self.updated.push((entry, row)),
            (entry, row) => {
                self.deleted.extend(entry);
                self.inserted.extend(row);
            }
        }
    }

    /// Makes an update of each delete and insert that have the same mark.
    fn pair(&mut self, of_entry: impl Fn(&Entry) -> Option<Cells>, of_row: impl Fn(&Row) -> Option<Cells>) {
        if self.deleted.is_empty() || self.inserted.is_empty() {
            return;
        }
        let mut marked: HashMap<_, Vec<usize>> = HashMap::default();
        self.deleted
            .iter()
            .enumerate()
            .rev()
            .for_each(|(at, entry)| marked.entry(of_entry(entry)).or_default().push(at));
        let mut deleted: Vec<_> = self.deleted.drain(..).map(Some).collect();
        for row in std::mem::take(&mut self.inserted) {
            match marked.get_mut(&of_row(&row)).and_then(|twins| deleted[twins.pop()?].take()) {
                Some(entry) => self.updated.push((entry, row)),
                None => self.inserted.push(row),
            }
        }
        self.deleted.extend(deleted.into_iter().flatten());
    }
}
