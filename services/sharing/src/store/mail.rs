//! The edits that await a provider's verdict, and the verdicts that this site has given.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{decode, own_name, quote};
use crate::cells::Cells;
use crate::error::Result;
use crate::wire::{Edit, Refusal, encode};

/// An importer repeats only its last batch, but a killed one's request may arrive late.
const VERDICTS_PER_IMPORTER: i64 = 4;

#[derive(Serialize, Deserialize)]
pub struct WaitingEdit {
    pub edit: Edit,
    /// The whole row as it was written, for the conflicts table.
    pub row: Cells,
    pub by_application: bool,
}

pub struct Mail {
    edits: String,
    verdicts: String,
}

impl Mail {
    pub fn open(db: &Connection, site: &str) -> Result<Mail> {
        let [edits, order, verdicts] = ["edits", "order", "verdicts"].map(|part| quote(&own_name(site, part)));
        db.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {edits}(n INTEGER PRIMARY KEY, import TEXT, edit BLOB);
             CREATE INDEX IF NOT EXISTS {order} ON {edits}(import);
             CREATE TABLE IF NOT EXISTS {verdicts}(n INTEGER PRIMARY KEY, importer TEXT, batch INTEGER, refusals BLOB)"
        ))?;
        Ok(Mail { edits, verdicts })
    }

    pub fn queue(&self, db: &Connection, import: &str, edit: &WaitingEdit) -> Result<()> {
        let sql = format!("INSERT INTO {}(import, edit) VALUES (?, ?)", self.edits);
        Ok(db.prepare_cached(&sql)?.execute((import, encode(edit))).map(drop)?)
    }

    pub fn count(&self, db: &Connection, import: &str) -> Result<i64> {
        let sql = format!("SELECT count(*) FROM {} WHERE import = ?", self.edits);
        Ok(db.prepare_cached(&sql)?.query_row([import], |row| row.get(0))?)
    }

    /// Up to `count` of the oldest edits, ending with the one that takes them past `bytes`.
    pub fn oldest(&self, db: &Connection, import: &str, count: usize, bytes: usize) -> Result<Vec<WaitingEdit>> {
        let sql = format!("SELECT edit, length(edit) FROM {} WHERE import = ? ORDER BY n LIMIT ?", self.edits);
        let mut select = db.prepare_cached(&sql)?;
        let (mut rows, mut edits, mut taken) = (select.query((import, count as i64))?, Vec::new(), 0);
        while taken < bytes
            && let Some(row) = rows.next()?
        {
            edits.push(decode(row, 0)?);
            taken += row.get::<_, u32>(1)? as usize;
        }
        Ok(edits)
    }

    pub fn remove_oldest(&self, db: &Connection, import: &str, count: usize) -> Result<()> {
        let sql =
            format!("DELETE FROM {0} WHERE n IN (SELECT n FROM {0} WHERE import = ? ORDER BY n LIMIT ?)", self.edits);
        Ok(db.prepare_cached(&sql)?.execute((import, count as i64)).map(drop)?)
    }

    pub fn verdict(&self, db: &Connection, batch: u64) -> Result<Option<Vec<Refusal>>> {
        let mut select = db.prepare_cached(&format!("SELECT refusals FROM {} WHERE batch = ?", self.verdicts))?;
        select.query([batch as i64])?.next()?.map(|row| decode(row, 0)).transpose()
    }

    pub fn keep_verdict(&self, db: &Connection, importer: &str, batch: u64, refusals: &[Refusal]) -> Result<()> {
        let table = &self.verdicts;
        let mut insert = db.prepare_cached(&format!("INSERT INTO {table} VALUES (NULL, ?, ?, ?)"))?;
        insert.execute((importer, batch as i64, encode(&refusals)))?;
        let old =
            format!("SELECT n FROM {table} WHERE importer = ? ORDER BY n DESC LIMIT -1 OFFSET {VERDICTS_PER_IMPORTER}");
        Ok(db.prepare_cached(&format!("DELETE FROM {table} WHERE n IN ({old})"))?.execute([importer]).map(drop)?)
    }
}
