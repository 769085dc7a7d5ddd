//! What a site remembers besides its rows: one record, which each transaction rewrites.

use std::collections::BTreeMap;

use namering_client::{Sequence, TopicInfo};
use namering_common::codec::encode;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{decode, own_name, quote};
use crate::config::Export;
use crate::error::{Error, Result};
use crate::wire::{Column, LAST_ID, RowId};

/// Of this record and of all the site's other tables.
const FORMAT: i64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// New in each transaction, so that a file that was overwritten is noticed.
    pub commit: u64,
    pub schema_version: i64,
    /// Part of a change has arrived, and the application has not run since.
    pub application_due: bool,
    /// By name in lower case.
    pub tables: BTreeMap<String, TableState>,
    /// By name.
    pub exports: BTreeMap<String, ExportState>,
    /// By label.
    pub imports: BTreeMap<String, ImportState>,
}

/// The ledger refers to columns and imports by their place in these lists, which therefore only grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    /// `None` for one that is no longer tracked.
    pub columns: Vec<Option<String>>,
    pub imports: Vec<String>,
    pub exports: Vec<Export>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExportState {
    pub inbox: Cursor,
    pub last_update: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImportState {
    pub columns: Vec<Column>,
    pub feed: Cursor,
    pub last_update: Option<u64>,
    /// The rows up to this ID are as the last update left them.
    pub synced_through: RowId,
    /// Oldest first.
    pub batches: Vec<Batch>,
    /// `None` until an edit has been sent, for there can be no notice before that.
    pub last_notice: Option<u64>,
}

/// A run of an import's oldest waiting edits, which get one verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub id: u64,
    pub edits: usize,
    /// False while it has yet to be sent, or sent again.
    pub is_out: bool,
}

/// A reader's place in a topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    topic: Option<u64>,
    pub next: Sequence,
}

impl Cursor {
    pub fn is_in(&self, topic: &TopicInfo) -> bool {
        self.topic == Some(topic.id) && self.next <= topic.next
    }

    /// Moves to the end of `topic` unless it is already a place in it. True if it moved.
    pub fn join(&mut self, topic: &TopicInfo) -> bool {
        let is_lost = !self.is_in(topic);
        if is_lost {
            *self = Cursor { topic: Some(topic.id), next: topic.next };
        }
        is_lost
    }
}

impl ImportState {
    pub fn is_synced(&self) -> bool {
        self.synced_through == LAST_ID
    }
}

impl State {
    /// The default if the site has not used this file.
    pub fn load(db: &Connection, site: &str) -> Result<State> {
        let name = own_name(site, "state");
        if !db.table_exists(None, name.as_str())? {
            return Ok(State::default());
        }
        let mut select = db.prepare_cached(&format!("SELECT format, state FROM {}", quote(&name)))?;
        let mut rows = select.query([])?;
        let Some(row) = rows.next()? else { return Ok(State::default()) };
        match row.get(0)? {
            FORMAT => decode(row, 1),
            other => {
                Err(Error::Unfit(format!("the database was shared in format {other}, and this program has {FORMAT}")))
            }
        }
    }

    pub fn create_table(db: &Connection, site: &str) -> Result<()> {
        let table = quote(&own_name(site, "state"));
        Ok(db.execute_batch(&format!("CREATE TABLE IF NOT EXISTS {table}(format INTEGER, state BLOB)"))?)
    }

    pub fn save(&self, db: &Connection, site: &str) -> Result<()> {
        let sql = format!("REPLACE INTO {}(rowid, format, state) VALUES (1, ?, ?)", quote(&own_name(site, "state")));
        Ok(db.prepare_cached(&sql)?.execute((FORMAT, encode(self))).map(drop)?)
    }
}
