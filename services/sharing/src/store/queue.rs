//! Messages that stay in the file, in order, until the site that they are for has answered.

use std::marker::PhantomData;
use std::ops::Range;

use namering_common::codec::encode;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{decode, own_name, quote};
use crate::error::Result;

/// Each recipient has a line of its own.
pub struct Queue<T> {
    table: String,
    push: String,
    holds: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Queue<T> {
    pub fn open(db: &Connection, site: &str, name: &str) -> Result<Queue<T>> {
        let [table, order] = [name, &format!("order/{name}")].map(|part| quote(&own_name(site, part)));
        db.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {table}(n INTEGER PRIMARY KEY, recipient TEXT, message BLOB);
             CREATE INDEX IF NOT EXISTS {order} ON {table}(recipient)"
        ))?;
        Ok(Queue { push: format!("INSERT INTO {table} VALUES (NULL, ?, ?)"), table, holds: PhantomData })
    }

    pub fn push(&self, db: &Connection, recipient: &str, message: &T) -> Result<()> {
        Ok(db.prepare_cached(&self.push)?.execute((recipient, encode(message))).map(drop)?)
    }

    pub fn count(&self, db: &Connection, recipient: &str) -> Result<i64> {
        let sql = format!("SELECT count(*) FROM {} WHERE recipient = ?", self.table);
        Ok(db.prepare_cached(&sql)?.query_row([recipient], |row| row.get(0))?)
    }

    /// The messages at `places` from the oldest, ending early with one that takes them past `bytes`.
    pub fn read(&self, db: &Connection, recipient: &str, places: Range<usize>, bytes: usize) -> Result<Vec<T>> {
        let table = &self.table;
        let sql =
            format!("SELECT message, length(message) FROM {table} WHERE recipient = ? ORDER BY n LIMIT -1 OFFSET ?");
        let mut select = db.prepare_cached(&sql)?;
        let (mut rows, mut messages, mut taken) = (select.query((recipient, places.start as i64))?, Vec::new(), 0);
        while taken < bytes
            && messages.len() < places.len()
            && let Some(row) = rows.next()?
        {
            messages.push(decode(row, 0)?);
            taken += row.get::<_, u32>(1)? as usize;
        }
        Ok(messages)
    }

    pub fn remove_oldest(&self, db: &Connection, recipient: &str, count: usize) -> Result<()> {
        let last =
            format!("SELECT max(n) FROM (SELECT n FROM {} WHERE recipient = ?1 ORDER BY n LIMIT ?2)", self.table);
        let sql = format!("DELETE FROM {} WHERE recipient = ?1 AND n <= ({last})", self.table);
        Ok(db.prepare_cached(&sql)?.execute((recipient, count as i64)).map(drop)?)
    }
}
