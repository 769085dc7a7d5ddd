//! Makes a table's imported rows what their providers say, as far as its constraints allow.

use rusqlite::types::ValueRef;

use super::work::{AttemptKey, MAX_ROUNDS, Work, conflict};
use crate::cells::{Cell, Cells};
use crate::error::{Error, Result};
use crate::store::ledger::{Entry, Offer};
use crate::store::rows::Row;
use crate::store::table::Table;
use crate::wire::RowId;

impl<'a> Work<'a> {
    /// Stores `entry`, and writes the table if it differs. Gives the reason if it could not.
    pub fn settle(&mut self, table: &'a Table, mut entry: Entry) -> Result<Option<String>> {
        entry.offers.retain(|offer| table.import(offer.source.import).is_some());
        let wanted = wanted(&entry);
        let is_kept = match &entry.source {
            None => entry.place.is_some(),
            // The rows of an import that the site file no longer has stay as they are.
            Some(source) => wanted.is_none() && table.import(source.import).is_none(),
        };
        let written = if is_kept { Ok(unchanged(&entry)) } else { self.write_wanted(table, &entry, wanted.as_ref())? };
        match written {
            Ok(row) => {
                let source = wanted.filter(|_| !is_kept).map(|offer| offer.source).or(entry.source.clone());
                let is_rerouted = entry.place.is_some()
                    && source.as_ref().zip(entry.source.as_ref()).is_some_and(|(new, old)| !new.is_same_way(old));
                let stamp = is_rerouted.then(|| self.new_id());
                self.record(table, Entry { source, obstacle: None, ..entry }, row, stamp)?;
                self.catch_up().map(|()| None)
            }
            Err(reason) => self.block(table, entry).map(|()| Some(reason)),
        }
    }

    /// Gives the row as the table then has it.
    fn write_wanted(
        &mut self,
        table: &Table,
        entry: &Entry,
        wanted: Option<&Offer>,
    ) -> Result<Result<Option<Row>, String>> {
        let (key, rows) = (AttemptKey::Row(entry.id), &table.rows);
        let mut put = |values: &[(usize, Cell)]| {
            self.attempt(key, false, |work| work.write(|db| rows.put(db, entry, values).map(Some)))
        };
        match (&entry.place, wanted) {
            (None, None) => Ok(Ok(None)),
            (Some(place), None) => {
                self.attempt(key, false, |work| work.write(|db| rows.delete(db, place).map(|()| None)))
            }
            (Some(_), Some(wanted)) => match differences(table, entry, wanted) {
                values if values.is_empty() => Ok(Ok(unchanged(entry))),
                values => put(&values),
            },
            (None, Some(wanted)) => {
                let columns = table.import(wanted.source.import).map_or(&[][..], |import| &import.columns);
                let imported: Vec<_> = wanted.cells.iter().enumerate().filter(|(at, _)| columns.contains(at)).collect();
                // A row that was deleted here gets its private values back, if they still fit.
                let is_private = |(at, _): &(usize, Cell)| rows.restorable.contains(at) && !columns.contains(at);
                let private: Vec<_> = entry.cells.iter().enumerate().filter(is_private).collect();
                if !private.is_empty()
                    && let Ok(row) = put(&[&imported[..], &private].concat())?
                {
                    return Ok(Ok(row));
                }
                if imported.is_empty() { Ok(Ok(None)) } else { put(&imported) }
            }
        }
    }

    fn block(&self, table: &Table, mut entry: Entry) -> Result<()> {
        entry.obstacle.get_or_insert_default();
        table.ledger.put(self.db, &entry, true)
    }

    pub fn undo_forbidden(&mut self) -> Result<()> {
        for round in 0..=MAX_ROUNDS {
            // Last first, so that an inserted row frees its key for a deleted one.
            for (table, id) in std::mem::take(&mut self.unsettled).into_iter().rev() {
                let entry = table.ledger.get(self.db, id)?;
                if round < MAX_ROUNDS { self.settle(table, entry).map(drop)? } else { self.block(table, entry)? }
            }
        }
        Ok(())
    }

    /// Tries again the rows that a constraint kept out, and reports those that it still does.
    pub fn retry_blocked(&mut self) -> Result<()> {
        let mut blocked = Vec::new();
        for table in &self.layout.tables {
            blocked.extend(table.ledger.blocked(self.db)?.into_iter().map(|id| (table, id, String::new())));
        }
        // One row may be waiting for another, in either order.
        while !blocked.is_empty() {
            let before = blocked.len();
            for (table, id, _) in std::mem::take(&mut blocked).into_iter().rev() {
                let reason = self.settle(table, table.ledger.get(self.db, id)?)?;
                blocked.extend(reason.map(|reason| (table, id, reason)));
            }
            if blocked.len() == before && self.attempt(AttemptKey::Swap, true, |work| work.swap(&blocked))?.is_err() {
                break;
            }
        }
        for (table, id, reason) in blocked {
            self.report(table, table.ledger.get(self.db, id)?, reason)?;
        }
        self.undo_forbidden()
    }

    /// Rows that have exchanged unique values each block the next, until they have been moved aside.
    fn swap(&mut self, blocked: &[(&'a Table, RowId, String)]) -> Result<()> {
        let mut moved = Vec::new();
        for (table, id, reason) in blocked.iter().filter(|(_, _, reason)| reason.starts_with("UNIQUE")) {
            let entry = table.ledger.get(self.db, *id)?;
            let Some(wanted) = wanted(&entry).filter(|_| entry.place.is_some()) else { continue };
            let mut clashing = differences(table, &entry, &wanted);
            clashing.retain(|&(column, _)| reason.contains(table.rows.name_of(column)));
            let (number, text) = (self.new_id() as i64, self.next_id.to_string());
            let aside = Cells::pack(clashing.iter().map(|(_, cell)| match cell.value() {
                ValueRef::Text(_) => ValueRef::Text(text.as_bytes()),
                ValueRef::Blob(_) => ValueRef::Blob(text.as_bytes()),
                ValueRef::Real(_) => ValueRef::Real(f64::from(number as u32) + 0.5),
                _ => ValueRef::Integer(number),
            }));
            let values: Vec<_> = clashing.iter().map(|&(column, _)| column).zip(aside.iter()).collect();
            if !values.is_empty() {
                let row = self.write(|db| table.rows.put(db, &entry, &values))?;
                self.record(table, entry, Some(row), None)?;
                moved.push((*table, *id));
            }
        }
        for &(table, id) in &moved {
            if let Some(reason) = self.settle(table, table.ledger.get(self.db, id)?)? {
                return Err(Error::Refused(reason));
            }
        }
        if moved.is_empty() { Err(Error::Refused("no rows have exchanged values".into())) } else { Ok(()) }
    }

    fn report(&mut self, table: &Table, entry: Entry, reason: String) -> Result<()> {
        if entry.obstacle.as_ref() == Some(&reason) {
            return Ok(());
        }
        let wanted = wanted(&entry);
        let (source, cells) =
            wanted.as_ref().map_or((entry.source.as_ref(), &entry.cells), |w| (Some(&w.source), &w.cells));
        let share = source.and_then(|source| table.import(source.import)).map_or("", |import| &import.name);
        let explained = format!("the provider's change waits until the table can take it: {reason}");
        self.keep_conflict(share, &table.name, &conflict(table, "receive", cells, explained))?;
        table.ledger.put(self.db, &Entry { obstacle: Some(reason), ..entry }, true)
    }
}

/// What the table should hold: the site's own edits until they are decided, and then the nearest provider's row.
fn wanted(entry: &Entry) -> Option<Offer> {
    if entry.waiting_edits > 0 {
        return Some(Offer { source: entry.source.clone()?, cells: entry.draft.clone()? });
    }
    entry.offers.iter().min_by_key(|offer| (offer.source.route.len(), offer.source.import)).cloned()
}

fn unchanged(entry: &Entry) -> Option<Row> {
    entry.place.clone().map(|place| Row { place, cells: entry.cells.clone(), shown: entry.shown })
}

/// The cells to set. If the row passes to another import, the columns of the old one are emptied.
fn differences<'w>(table: &Table, entry: &Entry, wanted: &'w Offer) -> Vec<(usize, Cell<'w>)> {
    let imports = || entry.source.iter().chain([&wanted.source]).filter_map(|source| table.import(source.import));
    let is_imported = |column| imports().any(|import| import.columns.contains(&column));
    entry.cells.changes_to(&wanted.cells).filter(|&(column, _)| is_imported(column)).collect()
}
