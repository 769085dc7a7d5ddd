//! Every statement that runs on a site's file. Names come from the site file and are quoted; values are bound.

pub mod application;
pub mod compare;
pub mod conflicts;
mod forecast;
pub mod journal;
pub mod ledger;
mod ledger_writer;
pub mod mail;
pub mod queue;
pub mod read_ahead;
pub mod rows;
pub mod state;
pub mod table;
mod time_limit;

use namering_common::codec;
use rusqlite::{Connection, ffi};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// Starts the name of everything that agents keep in a file.
const PREFIX: &str = "_namering/";

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The name of one of a site's own tables or triggers. Several sites may use one file.
fn own_name(site: &str, rest: &str) -> String {
    format!("{PREFIX}{site}/{rest}")
}

fn decode<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> Result<T> {
    let decoded = row.get_ref(column)?.as_blob().ok().and_then(|bytes| codec::decode(bytes).ok());
    decoded.ok_or_else(|| Error::Unfit(format!("a {PREFIX} table in the database is damaged; restore a backup")))
}

pub fn run(db: &Connection, sql: &str) -> Result<()> {
    Ok(db.prepare_cached(sql)?.execute([]).map(drop)?)
}

pub fn number(db: &Connection, sql: &str) -> Result<i64> {
    Ok(db.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
}

/// Whether a write can be found wanting after it has changed something.
pub fn has_late_checks(db: &Connection) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND instr(name, ?) <> 1 OR sql LIKE '%deferred%'";
    Ok(db.prepare(sql)?.exists([PREFIX])?)
}

/// Whether a write changes only its own row and `site`'s journal.
pub fn has_plain_writes(db: &Connection, site: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND instr(name, ?) <> 1 OR sql LIKE '%references%'";
    Ok(!db.prepare(sql)?.exists([own_name(site, "")])?)
}

/// Fails now if a deferred foreign key would fail the commit, while the write at fault is still known.
pub fn check_deferred_keys(db: &Connection) -> Result<()> {
    let (mut broken, mut unused) = (0, 0);
    // SAFETY: the handle is open for as long as `db` is borrowed, and the call only fills in the two numbers.
    unsafe { ffi::sqlite3_db_status(db.handle(), ffi::SQLITE_DBSTATUS_DEFERRED_FKS, &mut broken, &mut unused, 0) };
    if broken == 0 { Ok(()) } else { Err(Error::Refused("FOREIGN KEY constraint failed".into())) }
}
