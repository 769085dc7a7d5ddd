//! The table in which users find the changes that were not made. Agents only ever add to it.

use namering_common::text::{json_line, one_line};
use rusqlite::Connection;
use serde_json::Map;

use crate::cells::Cell;
use crate::error::Result;
use crate::wire::Conflict;

pub const TABLE: &str = "namering_conflicts";

pub fn create_table(db: &Connection) -> Result<()> {
    Ok(db.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS {TABLE}(id INTEGER PRIMARY KEY, time TEXT, site TEXT, share TEXT, \
         table_name TEXT, action TEXT, row TEXT, reason TEXT)"
    ))?)
}

pub fn keep(db: &Connection, site: &str, share: &str, table: &str, conflict: &Conflict) -> Result<()> {
    let row: Map<_, _> = conflict.columns.iter().cloned().zip(conflict.cells.iter().map(Cell::json)).collect();
    let sql = format!(
        "INSERT INTO {TABLE}(time, site, share, table_name, action, row, reason) \
         VALUES (strftime('%Y-%m-%dT%H:%M:%fZ'), ?, ?, ?, ?, ?, ?)"
    );
    // Another site may have written these, and `sqlite3` would print them as they are.
    let values = (site, share, table, one_line(&conflict.action), json_line(&row), one_line(&conflict.reason));
    Ok(db.prepare_cached(&sql)?.execute(values).map(drop)?)
}
