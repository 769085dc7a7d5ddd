//! Triggers that note which rows of a table any program writes, so that only those need comparing.

use std::collections::BTreeMap;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::rows::Place;
use super::{number, own_name, quote, run};
use crate::cells::Cells;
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
                 BEGIN INSERT INTO {table} VALUES (NULL{places}); END",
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
            "DROP TABLE IF EXISTS {table}; CREATE TABLE {table}(n INTEGER PRIMARY KEY{places})"
        ))?;
        for (name, sql) in triggers {
            db.execute_batch(&format!("DROP TRIGGER IF EXISTS {}; {sql}", quote(&name)))?;
        }
        Ok(false)
    }

    /// Removes the site's journals of every table but those in `watched`.
    pub fn remove_others(db: &Connection, site: &str, watched: &[&str]) -> Result<()> {
        for (kind, part) in
            [("TRIGGER", "insert/"), ("TRIGGER", "update/"), ("TRIGGER", "delete/"), ("TABLE", "journal/")]
        {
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

    /// Empty if there were too many to note.
    pub fn moves(&self, db: &Connection) -> Result<Moves> {
        if self.writes(db)? >= MAX_WRITES {
            return Ok(Moves::new());
        }
        let (mut moves, width) = (Moves::new(), self.locator.len());
        let mut select = db.prepare_cached(&format!("SELECT * FROM {} ORDER BY n", self.table))?;
        let mut writes = select.query([])?;
        while let Some(write) = writes.next()? {
            let place = |at| (write.get_ref_unwrap(at) != ValueRef::Null).then(|| Cells::read(write, at..at + width));
            match (place(1), place(1 + width)) {
                (Some(old), Some(new)) if old == new => drop(moves.entry(new).or_insert(Some(old))),
                (old, new) => {
                    let origin = old.and_then(|old| moves.insert(old.clone(), None).unwrap_or(Some(old)));
                    moves.extend(new.map(|new| (new, origin)));
                }
            }
        }
        Ok(moves)
    }

    pub fn writes(&self, db: &Connection) -> Result<i64> {
        number(db, &format!("SELECT coalesce(max(n), 0) FROM {}", self.table))
    }
}
