//! Reads and writes the rows of a user's table.

use std::cell::RefCell;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::forecast::Forecast;
use super::ledger::Entry;
use super::state::TableState;
use super::time_limit::TimeLimit;
use super::{number, quote};
use crate::cells::{Cell, Cells, Place};
use crate::error::{Error, Result};

pub struct Row {
    pub place: Place,
    pub cells: Cells,
    /// A bit for each export whose filter it passes.
    pub shown: u64,
}

pub struct Rows {
    /// `None` for one that is no longer tracked, which reads as NULL.
    pub columns: Vec<Option<String>>,
    /// The columns that put a deleted row back as it was.
    pub restorable: Vec<usize>,
    table: String,
    locator: Vec<String>,
    primary_key: Vec<String>,
    without_rowid: bool,
    /// Overrides a table that would settle a clash by replacing or skipping a row.
    on_conflict: &'static str,
    at_place: String,
    select_all: String,
    select_one: String,
    filters: usize,
    /// On each row, with the name to blame. `None` where there is no filter.
    time_limit: Option<(TimeLimit, String)>,
    /// `None` where only SQLite can say what a write leaves.
    forecast: Option<Forecast>,
    /// Successive rows mostly need the same statement.
    last_put: RefCell<Put>,
}

/// A statement that updates or inserts some columns.
#[derive(Default)]
struct Put {
    is_update: bool,
    columns: Vec<usize>,
    sql: String,
    returns_place: bool,
}

impl Rows {
    pub fn new(
        db: &Connection,
        name: &str,
        state: &TableState,
        locator: Vec<String>,
        primary_key: Vec<String>,
        without_rowid: bool,
        restorable: Vec<usize>,
    ) -> Result<Rows> {
        // An override would also apply inside the table's triggers, so it is used only where it is needed.
        let has_policy = "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE AND sql LIKE '%on%conflict%'";
        let on_conflict = if db.prepare(has_policy)?.exists([name])? { "OR ABORT" } else { "" };
        let table = format!("main.{}", quote(name));
        let cells = state.columns.iter().map(|column| column.as_deref().map_or("NULL".into(), quote));
        let filters = state.exports.iter().map(|export| export.filter.as_deref().map_or("1".into(), passes));
        let selected: Vec<_> = locator.iter().cloned().chain(cells).chain(filters).collect();
        let select_all = format!("SELECT {} FROM {table}", selected.join(", "));
        let at_place = format!("WHERE {} = ?", locator.join(" = ? AND "));
        let select_one = format!("{select_all} {at_place}");
        let (columns, filters) = (state.columns.clone(), state.exports.len());
        let has_filter = state.exports.iter().any(|export| export.filter.is_some());
        Ok(Rows {
            forecast: Forecast::of(db, name, &state.columns)?.filter(|_| !has_filter),
            last_put: RefCell::default(),
            time_limit: None,
            columns,
            restorable,
            table,
            locator,
            primary_key,
            without_rowid,
            on_conflict,
            at_place,
            select_all,
            select_one,
            filters,
        })
    }

    pub fn name_of(&self, column: usize) -> &str {
        self.columns[column].as_deref().expect("the column is tracked")
    }

    pub fn count(&self, db: &Connection) -> Result<i64> {
        number(db, &format!("SELECT count(*) FROM {}", self.table))
    }

    pub fn read(&self, db: &Connection, place: &Place) -> Result<Option<Row>> {
        if place.iter().count() != self.locator.len() {
            return Ok(None);
        }
        let mut select = db.prepare_cached(&self.select_one)?;
        let row = self.next(&mut select.query(params_from_iter(place.iter()))?)?;
        // A collation may take a key that has changed for the same.
        Ok(row.filter(|row| row.place == *place))
    }

    pub fn each(&self, db: &Connection, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut select = db.prepare_cached(&self.select_all)?;
        let mut selected = select.query([])?;
        while let Some(row) = self.next(&mut selected)? {
            visit(row)?;
        }
        Ok(())
    }

    fn next(&self, selected: &mut rusqlite::Rows) -> Result<Option<Row>> {
        let mut step = || Ok(selected.next()?.map(|row| self.unpack(row)));
        match &self.time_limit {
            Some((limit, subject)) => limit.bound(subject, step),
            None => step(),
        }
    }

    pub fn bound_filters(&mut self, limit: &TimeLimit) {
        self.time_limit = Some((limit.clone(), format!("a `where` on {}", self.table)));
    }

    /// Updates the row of `entry`, or inserts one if it has no place. Gives the row as the table then has it.
    pub fn put(&self, db: &Connection, entry: &Entry, values: &[(usize, Cell)]) -> Result<Row> {
        let (place, mut put) = (entry.place.as_ref(), self.last_put.borrow_mut());
        let columns = values.iter().map(|&(column, _)| column);
        if put.is_update != place.is_some() || !columns.clone().eq(put.columns.iter().copied()) {
            *put = self.compose(place.is_some(), columns.collect());
        }
        let bound = values.iter().map(|&(_, cell)| cell).chain(place.into_iter().flat_map(Cells::iter));
        let place = if put.returns_place {
            let read = |row: &rusqlite::Row| Ok(Cells::read(row, 0..self.locator.len()));
            db.prepare_cached(&put.sql)?.query_one(params_from_iter(bound), read).optional()?
        } else {
            let written = db.prepare_cached(&put.sql)?.execute(params_from_iter(bound))? > 0;
            written.then(|| place.cloned().unwrap_or_else(|| Cells::pack([ValueRef::Integer(db.last_insert_rowid())])))
        };
        let (place, before) = (place.ok_or_else(skipped)?, put.is_update.then_some(&entry.cells));
        match self.forecast.as_ref().and_then(|forecast| forecast.after(before, values)) {
            Some(cells) => Ok(Row { place, cells, shown: (0..self.filters).map(|export| 1 << export).sum() }),
            None => self.read(db, &place)?.ok_or_else(skipped),
        }
    }

    /// For a file in which a write can set off another.
    pub fn always_read_back(&mut self) {
        self.forecast = None;
    }

    fn compose(&self, is_update: bool, columns: Vec<usize>) -> Put {
        let Rows { table, on_conflict, at_place, .. } = self;
        let names: Vec<_> = columns.iter().map(|&column| quote(self.name_of(column))).collect();
        let mut sql = if is_update {
            format!("UPDATE {on_conflict} {table} SET {} = ? {at_place}", names.join(" = ?, "))
        } else {
            let marks = ", ?".repeat(names.len() - 1);
            format!("INSERT {on_conflict} INTO {table}({}) VALUES (?{marks})", names.join(", "))
        };
        let sets_key = columns.iter().any(|&column| self.primary_key.iter().any(|key| key == self.name_of(column)));
        // RETURNING is slow, so it is left out where the place is known without it.
        let returns_place = if is_update { sets_key } else { self.without_rowid };
        if returns_place {
            sql += &format!(" RETURNING {}", self.locator.join(", "));
        }
        Put { is_update, columns, sql, returns_place }
    }

    pub fn delete(&self, db: &Connection, place: &Place) -> Result<()> {
        let mut delete = db.prepare_cached(&format!("DELETE FROM {} {}", self.table, self.at_place))?;
        if delete.execute(params_from_iter(place.iter()))? > 0 { Ok(()) } else { Err(skipped()) }
    }

    fn unpack(&self, row: &rusqlite::Row) -> Row {
        let (cells, filters) = (self.locator.len(), self.locator.len() + self.columns.len());
        let bit = |export| u64::from(row.get_ref_unwrap(filters + export) == ValueRef::Integer(1)) << export;
        Row {
            place: Cells::read(row, 0..cells),
            cells: Cells::read(row, cells..filters),
            shown: (0..self.filters).map(bit).sum(),
        }
    }
}

/// An expression that is 1 for a row that passes `filter`, which may end in a comment.
pub fn passes(filter: &str) -> String {
    format!("CASE WHEN ({filter}\n) THEN 1 END")
}

fn skipped() -> Error {
    Error::Refused("a trigger skipped the write".into())
}
