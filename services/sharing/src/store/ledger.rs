//! What a site knows about each row of a shared table, as of its last transaction.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;

use namering_common::codec::encode;
use namering_common::text::excerpt;
use rusqlite::{Connection, Params};
use serde::{Deserialize, Serialize};

use super::ledger_writer::{LedgerWriter, Record};
use super::{decode, number, own_name, quote};
use crate::cells::{Cells, Place};
use crate::error::{Error, Result};
use crate::wire::{LAST_ID, RowId, Stamp};

/// A larger one could not be decoded.
const MAX_ENTRY_BYTES: usize = 60 << 20;
const RUN_BYTES: usize = 1 << 20;
/// How many unwanted entries a run may pass, beyond one for each that is wanted.
const RUN_SLACK: usize = 8;

/// Cells follow the table's tracked columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub id: RowId,
    /// `None` while the row is not in the table.
    pub place: Option<Place>,
    /// The row as it was last seen in the table.
    pub cells: Cells,
    pub shown: u64,
    /// The version that this site's importers see.
    pub stamp: Stamp,
    /// `None` for a row of the site's own.
    pub source: Option<Source>,
    /// The row as each provider has it.
    pub offers: Vec<Offer>,
    /// Edits that await a verdict. Until there are none the table follows `draft`, and not the offers.
    pub waiting_edits: u32,
    /// The row as those edits leave it.
    pub draft: Option<Cells>,
    /// Set while a constraint keeps the table from following. Empty until the cause has been reported.
    pub obstacle: Option<String>,
}

/// The import that a row in the table belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub import: usize,
    /// The provider's version that an edit would be based on.
    pub base: Stamp,
    pub route: Vec<String>,
}

impl Source {
    pub fn is_same_way(&self, other: &Source) -> bool {
        self.import == other.import && self.route == other.route
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub source: Source,
    pub cells: Cells,
}

pub struct Ledger {
    of: String,
    table: String,
    by_id: String,
    by_place: String,
    writer: RefCell<LedgerWriter>,
}

impl Ledger {
    pub fn open(db: &Connection, site: &str, of: &str) -> Result<Ledger> {
        let [table, places, blocked] =
            ["rows", "places", "blocked"].map(|part| quote(&own_name(site, &format!("{part}/{of}"))));
        db.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {table}(id INTEGER PRIMARY KEY, place BLOB, blocked INTEGER, entry BLOB);
             CREATE INDEX IF NOT EXISTS {places} ON {table}(place);
             CREATE INDEX IF NOT EXISTS {blocked} ON {table}(blocked) WHERE blocked"
        ))?;
        Ok(Ledger {
            of: of.into(),
            by_id: format!("SELECT entry FROM {table} WHERE id = ?"),
            by_place: format!("SELECT entry FROM {table} WHERE place = ?"),
            writer: RefCell::new(LedgerWriter::new(&table)),
            table,
        })
    }

    /// A blank entry if there is none.
    pub fn get(&self, db: &Connection, id: RowId) -> Result<Entry> {
        self.flush(db)?;
        Ok(first(db, &self.by_id, [id as i64])?.unwrap_or_else(|| Entry { id, ..Entry::default() }))
    }

    /// The entries for the first of `ids`, for as long as one pass is quicker than looking each up.
    pub fn get_run(&self, db: &Connection, ids: &[RowId]) -> Result<VecDeque<Entry>> {
        self.flush(db)?;
        let ascending = ids.chunk_by(|a, b| a < b).next().filter(|ids| ids[ids.len() - 1] < LAST_ID);
        let Some(ids @ [first, ..]) = ascending else { return Ok(VecDeque::new()) };
        let (mut entries, mut seen, mut bytes) = (VecDeque::with_capacity(ids.len()), 0, 0);
        let mut select =
            db.prepare_cached(&format!("SELECT id, entry FROM {} WHERE id >= ? ORDER BY id", self.table))?;
        let mut rows = select.query([*first as i64])?;
        while entries.len() < ids.len() && seen <= 2 * entries.len() + RUN_SLACK && bytes < RUN_BYTES {
            let row = rows.next()?;
            let found = row.map_or(Ok(i64::MAX), |row| row.get(0))? as RowId;
            while let Some(&id) = ids.get(entries.len()).filter(|&&id| id <= found) {
                let entry = row.filter(|_| id == found).map(|row| decode(row, 1)).transpose()?;
                entries.push_back(entry.unwrap_or_else(|| Entry { id, ..Entry::default() }));
            }
            seen += 1;
            bytes += entries.back().map_or(0, |entry| entry.cells.0.len());
        }
        Ok(entries)
    }

    pub fn at(&self, db: &Connection, place: &Place) -> Result<Option<Entry>> {
        first(db, &self.by_place, [&place.0[..]])
    }

    /// `moved` is a hint that the entry is new or has another place.
    pub fn put(&self, db: &Connection, entry: &Entry, moved: bool) -> Result<()> {
        let is_blocked = entry.obstacle.is_some();
        if entry.place.is_none() && entry.offers.is_empty() && entry.waiting_edits == 0 {
            self.flush(db)?;
            db.prepare_cached(&format!("DELETE FROM {} WHERE id = ?", self.table))?.execute([entry.id as i64])?;
            return Ok(());
        }
        let bytes = encode(entry);
        if bytes.len() > MAX_ENTRY_BYTES {
            return Err(Error::Unfit(format!(
                "a row of table {} is too large to share; shorten it",
                excerpt(&self.of)
            )));
        }
        let record = Record { id: entry.id as i64, place: entry.place.clone(), is_blocked, entry: bytes };
        self.writer.borrow_mut().put(db, record, moved)
    }

    /// Runs `task` with its puts written together. It may read only by ID, and not roll a put back.
    pub fn batched<T>(&self, db: &Connection, task: impl FnOnce() -> Result<T>) -> Result<T> {
        self.writer.borrow_mut().is_batching = true;
        let result = task().and_then(|done| self.flush(db).map(|()| done));
        let mut writer = self.writer.borrow_mut();
        writer.discard();
        writer.is_batching = false;
        result
    }

    fn flush(&self, db: &Connection) -> Result<()> {
        self.writer.borrow_mut().flush(db)
    }

    /// Visits the entries with IDs above `after`, in order.
    pub fn each(
        &self,
        db: &Connection,
        after: RowId,
        mut visit: impl FnMut(Entry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut select = db.prepare_cached(&format!("SELECT entry FROM {} WHERE id > ? ORDER BY id", self.table))?;
        let mut rows = select.query([after as i64])?;
        while let Some(row) = rows.next()?
            && visit(decode(row, 0)?)?.is_continue()
        {}
        Ok(())
    }

    /// Gives `read` the entries that have a place, in the order of their places.
    pub fn by_place(
        &self,
        db: &Connection,
        read: impl FnOnce(&mut dyn Iterator<Item = Result<Entry>>) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("SELECT entry FROM {} WHERE place IS NOT NULL ORDER BY place", self.table);
        read(&mut db.prepare_cached(&sql)?.query_and_then([], |row| decode(row, 0))?)
    }

    pub fn blocked(&self, db: &Connection) -> Result<Vec<RowId>> {
        let mut select = db.prepare_cached(&format!("SELECT id FROM {} WHERE blocked", self.table))?;
        Ok(select.query_map([], |row| Ok(row.get::<_, i64>(0)? as RowId))?.collect::<Result<_, _>>()?)
    }

    /// How many rows the table had.
    pub fn placed(&self, db: &Connection) -> Result<i64> {
        let count = format!("SELECT count(*) FROM {}", self.table);
        number(db, &format!("SELECT ({count}) - ({count} WHERE place IS NULL)"))
    }
}

fn first(db: &Connection, sql: &str, params: impl Params) -> Result<Option<Entry>> {
    db.prepare_cached(sql)?.query(params)?.next()?.map(|row| decode(row, 0)).transpose()
}
