//! Finds how a table differs from its ledger, and which old row each new one is.

use foldhash::HashMap;
use rusqlite::Connection;

use super::journal::{MAX_WRITES, Moves, Notes};
use super::ledger::Entry;
use super::rows::Row;
use super::table::Table;
use crate::cells::Cells;
use crate::error::Result;

/// Fewer writes are looked up one by one, whatever the size of the table.
const BULK_WRITES: i64 = 4096;
/// Looking one row up takes as long as reading this many in order.
const SEEK_COST: i64 = 4;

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
    let writes = table.journal.writes(db)?;
    let is_bulk = writes >= MAX_WRITES || writes > BULK_WRITES && writes * SEEK_COST > table.rows.count(db)?;
    let is_noted = !is_bulk && (scope == Scope::Noted || scope == Scope::Written && !table.has_wide_filter);
    let noted = if is_noted { compare_noted(db, table, &table.journal.read(db)?.moves, scope)? } else { None };
    let mut found = noted.map_or_else(|| compare_all(db, table, writes as usize), Ok)?;
    if !found.deleted.is_empty() && (!found.inserted.is_empty() || !table.imports.is_empty()) {
        let (Notes { moves, last_values }, keyless) = (table.journal.read(db)?, table.key.is_empty());
        let identity =
            |cells: &Cells| Some(if keyless { cells.clone() } else { cells.pick(table.key.iter().copied()) });
        let origin = |row: &Row| moves.get(&row.place).cloned().unwrap_or_else(|| keyless.then(|| row.place.clone()));
        let by_origin = |found: &mut Differences| found.pair(|entry| entry.place.clone(), origin);
        if keyless && scope != Scope::Renumbered {
            by_origin(&mut found);
        }
        found.pair(|entry| identity(&entry.cells), |row| identity(&row.cells));
        by_origin(&mut found);
        // After a `VACUUM` the values could be those of another row.
        for entry in found.deleted.iter_mut().filter(|_| !keyless || scope != Scope::Renumbered) {
            if let Some(values) = entry.place.as_ref().and_then(|place| last_values.get(place)) {
                let cells = values.iter().flat_map(|(column, value)| value.iter().map(|cell| (*column, cell)));
                entry.cells = entry.cells.with(&cells.collect::<Vec<_>>());
            }
        }
    }
    table.journal.clear(db)?;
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

/// Reads the table beside the ledger for as long as they are in the same order, and looks up the other rows.
fn compare_all(db: &Connection, table: &Table, writes: usize) -> Result<Differences> {
    let mut found = Differences { updated: Vec::with_capacity(writes), ..Differences::default() };
    let (mut entries, mut rows) = (HashMap::default(), Vec::new());
    table.ledger.by_place(db, |ledger| {
        let mut next = ledger.next().transpose()?;
        table.rows.each(db, |row| {
            while let Some(entry) = next.take_if(|entry| entry.place.as_ref() <= Some(&row.place)) {
                next = ledger.next().transpose()?;
                if entry.place.as_ref() == Some(&row.place) {
                    found.add(table, Some(entry), Some(row));
                    return Ok(());
                }
                entries.insert(entry.place.clone(), entry);
            }
            rows.push(row);
            Ok(())
        })?;
        next.map(Ok)
            .into_iter()
            .chain(ledger)
            .try_for_each(|entry| entry.map(|entry| drop(entries.insert(entry.place.clone(), entry))))
    })?;
    for row in rows {
        found.add(table, entries.remove(&Some(row.place.clone())), Some(row));
    }
    found.deleted.extend(entries.into_values());
    found.deleted.sort_by_key(|entry| entry.id);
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
