//! The edits that await a provider's verdict, and the verdicts and notices that this site has given.

use namering_common::codec::encode;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::queue::Queue;
use super::{decode, own_name, quote};
use crate::cells::Cells;
use crate::error::Result;
use crate::wire::{Edit, Notice, Refusal};

/// An importer repeats only its last two batches, but a killed one's request may arrive late.
const VERDICTS_PER_IMPORTER: i64 = 8;

#[derive(Serialize, Deserialize)]
pub struct WaitingEdit {
    pub edit: Edit,
    /// The whole row as it was written, for the conflicts table.
    pub row: Cells,
    pub by_application: bool,
}

pub struct Mail {
    /// By the import's label.
    pub edits: Queue<WaitingEdit>,
    /// By export and importer.
    pub notices: Queue<Notice>,
    verdicts: String,
}

impl Mail {
    pub fn open(db: &Connection, site: &str) -> Result<Mail> {
        let verdicts = quote(&own_name(site, "verdicts"));
        db.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {verdicts}(n INTEGER PRIMARY KEY, importer TEXT, batch INTEGER, refusals BLOB)"
        ))?;
        Ok(Mail { edits: Queue::open(db, site, "edits")?, notices: Queue::open(db, site, "notices")?, verdicts })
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
