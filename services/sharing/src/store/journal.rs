//! Triggers that note which rows of a table any program writes, so that only those need comparing.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{number, own_name, quote, run};
use crate::cells::{Cells, Place};
use crate::error::Result;

/// Past this many writes the journal notes no more, and the whole table is compared.
pub const MAX_WRITES: i64 = 250_000;

pub struct Journal {
    site: String,
    watched: String,
    table: String,
    /// Empty if all that matters is whether the table was written.
    locator: Vec<String>,
}

/// Each place that was written, and the place where the row that is there now started, if it is not a new one.
pub type Moves = BTreeMap<Place, Option<Place>>;

#[derive(Default)]
pub struct Notes {
    pub moves: Moves,
    /// By the place where a deleted row started, the last value of each of its private columns.
    pub last_values: HashMap<Place, Vec<(usize, Cells)>>,
}

impl Journal {
    pub fn new(site: &str, watched: &str, locator: Vec<String>) -> Journal {
        let table = quote(&own_name(site, &format!("journal/{watched}")));
        Journal { site: site.into(), watched: watched.into(), table, locator }
    }

    /// False if it was not in place, so that writes may have gone unnoted.
    pub fn install(&self, db: &Connection) -> Result<bool> {
        let Journal { table, locator, .. } = self;
        let limit = if locator.is_empty() { 1 } else { MAX_WRITES };
        let trigger = |event: &str, rows: [Option<&str>; 2]| {
            let value = |row: Option<&str>, column| row.map_or(", NULL".into(), |row| format!(", {row}.{column}"));
            let places: String = rows.iter().flat_map(|&row| locator.iter().map(move |c| value(row, c))).collect();
            let name = own_name(&self.site, &format!("{event}/{}", self.watched));
            let sql = format!(
                "CREATE TRIGGER {} AFTER {event} ON {} WHEN coalesce((SELECT max(n) FROM {table}), 0) < {limit} \
                 BEGIN INSERT INTO {table} VALUES (NULL, NULL, NULL{places}); END",
                quote(&name),
                quote(&self.watched)
            );
            (name, sql)
        };
        let (old, new) = (Some("old"), Some("new"));
        let triggers = [trigger("insert", [None, new]), trigger("update", [old, new]), trigger("delete", [old, None])];
        let found = "SELECT count(*) FROM sqlite_schema WHERE sql IN (?, ?, ?)";
        if db.query_row(found, triggers.each_ref().map(|(_, sql)| sql), |row| row.get::<_, i64>(0))? == 3 {
            return Ok(true);
        }
        let places: String = (0..2 * locator.len()).map(|column| format!(", c{column}")).collect();
        db.execute_batch(&format!(
            "DROP TABLE IF EXISTS {table}; CREATE TABLE {table}(n INTEGER PRIMARY KEY, field, value{places})"
        ))?;
        for (name, sql) in triggers {
            db.execute_batch(&format!("DROP TRIGGER IF EXISTS {}; {sql}", quote(&name)))?;
        }
        Ok(false)
    }

    /// Has a delete note the values of the `private` columns, which may be newer than the ledger's.
    pub fn keep_last_values(&self, db: &Connection, private: &[(usize, &str)]) -> Result<()> {
        let (Journal { table, locator, .. }, watched) = (self, quote(&self.watched));
        let name = quote(&own_name(&self.site, &format!("deleting/{}", self.watched)));
        let place: String = locator.iter().map(|column| format!(", old.{column}")).collect();
        let is_old: Vec<_> = locator.iter().map(|column| format!("doomed.{column} = old.{column}")).collect();
        let (is_old, nowhere) = (is_old.join(" AND "), ", NULL".repeat(locator.len()));
        // `old.column` would keep the user from dropping the column. This name falls back to the outer query's.
        let note = |&(number, column): &(usize, &str)| {
            let column = quote(column);
            format!(
                "INSERT INTO {table} SELECT NULL, {number}, (SELECT {column} FROM {watched} AS doomed WHERE {is_old})\
                 {place}{nowhere} FROM (SELECT NULL AS {column}); "
            )
        };
        let sql = format!(
            "CREATE TRIGGER {name} BEFORE DELETE ON {watched} \
             WHEN coalesce((SELECT max(n) FROM {table}), 0) < {MAX_WRITES} BEGIN {}END",
            private.iter().map(note).collect::<String>()
        );
        if !db.prepare("SELECT 1 FROM sqlite_schema WHERE sql = ?")?.exists([&sql])? {
            let create = if private.is_empty() { "" } else { &sql };
            db.execute_batch(&format!("DROP TRIGGER IF EXISTS {name}; {create}"))?;
        }
        Ok(())
    }

    /// Removes the site's journals of every table but those in `watched`.
    pub fn remove_others(db: &Connection, site: &str, watched: &[&str]) -> Result<()> {
        let triggers = ["insert/", "update/", "delete/", "deleting/"].map(|part| ("TRIGGER", part));
        for (kind, part) in triggers.into_iter().chain([("TABLE", "journal/")]) {
            let prefix = own_name(site, part);
            let mut select = db.prepare("SELECT name FROM sqlite_schema WHERE instr(name, ?) = 1")?;
            let names: Vec<String> = select.query_map([&prefix], |row| row.get(0))?.collect::<Result<_, _>>()?;
            for name in names.iter().filter(|name| !watched.contains(&&name[prefix.len()..])) {
                db.execute_batch(&format!("DROP {kind} {}", quote(name)))?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self, db: &Connection) -> Result<bool> {
        Ok(self.writes(db)? == 0)
    }

    pub fn clear(&self, db: &Connection) -> Result<()> {
        if self.is_empty(db)? { Ok(()) } else { run(db, &format!("DELETE FROM {}", self.table)) }
    }

    /// It has no moves if there were too many to note.
    pub fn read(&self, db: &Connection) -> Result<Notes> {
        let (Notes { mut moves, mut last_values }, width) = (Notes::default(), self.locator.len());
        let mut select = db.prepare_cached(&format!("SELECT * FROM {} ORDER BY n", self.table))?;
        let mut writes = select.query([])?;
        while let Some(write) = writes.next()? {
            let place = |at| (write.get_ref_unwrap(at) != ValueRef::Null).then(|| Cells::read(write, at..at + width));
            match (write.get::<_, Option<u32>>(1)?, place(3), place(3 + width)) {
                (Some(column), old, _) => {
                    if let Some(origin) = old.and_then(|old| moves.get(&old).cloned().unwrap_or(Some(old))) {
                        last_values.entry(origin).or_default().push((column as usize, Cells::read(write, 2..3)));
                    }
                }
                (None, Some(old), Some(new)) if old == new => drop(moves.entry(new).or_insert(Some(old))),
                (None, old, new) => {
                    let origin = old.and_then(|old| moves.insert(old.clone(), None).unwrap_or(Some(old)));
                    moves.extend(new.map(|new| (new, origin)));
                }
            }
        }
        if self.writes(db)? >= MAX_WRITES {
            moves.clear();
        }
        Ok(Notes { moves, last_values })
    }

    pub fn writes(&self, db: &Connection) -> Result<i64> {
        number(db, &format!("SELECT coalesce(max(n), 0) FROM {}", self.table))
    }
}
