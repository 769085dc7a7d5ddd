//! Reads and writes the rows of a user's table.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::state::TableState;
use super::{number, quote};
use crate::cells::{Cell, Cells};
use crate::error::{Error, Result};

/// Where a row is in its table: its rowid, or the primary key of a table that has none.
pub type Place = Cells;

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
        Ok(Rows {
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
        let row = select.query_row(params_from_iter(place.iter()), |row| Ok(self.unpack(row))).optional()?;
        // A collation may take a key that has changed for the same.
        Ok(row.filter(|row| row.place == *place))
    }

    pub fn each(&self, db: &Connection, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut select = db.prepare_cached(&self.select_all)?;
        select.query_map([], |row| Ok(self.unpack(row)))?.try_for_each(|row| visit(row?))
    }

    /// Updates the row at `place`, or without one inserts a row. Gives the row as the table then has it.
    pub fn put(&self, db: &Connection, place: Option<&Place>, values: &[(usize, Cell)]) -> Result<Row> {
        let Rows { table, on_conflict, at_place, .. } = self;
        let names: Vec<_> = values.iter().map(|&(column, _)| quote(self.name_of(column))).collect();
        let mut sql = match place {
            Some(_) => format!("UPDATE {on_conflict} {table} SET {} = ? {at_place}", names.join(" = ?, ")),
            None => {
                let marks = ", ?".repeat(names.len() - 1);
                format!("INSERT {on_conflict} INTO {table}({}) VALUES (?{marks})", names.join(", "))
            }
        };
        let bound = values.iter().map(|&(_, cell)| cell).chain(place.into_iter().flat_map(Cells::iter));
        let sets_key =
            || values.iter().any(|&(column, _)| self.primary_key.iter().any(|key| key == self.name_of(column)));
        // RETURNING is slow, so it is left out where the place is known without it.
        let place = if place.map_or(self.without_rowid, |_| sets_key()) {
            sql += &format!(" RETURNING {}", self.locator.join(", "));
            let read = |row: &rusqlite::Row| Ok(Cells::read(row, 0..self.locator.len()));
            db.prepare_cached(&sql)?.query_one(params_from_iter(bound), read).optional()?
        } else {
            let written = db.prepare_cached(&sql)?.execute(params_from_iter(bound))? > 0;
            written.then(|| place.cloned().unwrap_or_else(|| Cells::pack([ValueRef::Integer(db.last_insert_rowid())])))
        };
        place.map_or(Ok(None), |place| self.read(db, &place))?.ok_or_else(skipped)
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
