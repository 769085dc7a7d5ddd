//! What sites say to each other.

use namering_common::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::cells::Cells;

/// Random, so that it tells nothing of a private key.
pub type RowId = u64;
/// A version of a row. Stamps have no order.
pub type Stamp = u64;

/// Above every row's ID.
pub const LAST_ID: RowId = i64::MAX as u64;
/// The shared values of one row.
pub const MAX_ROW_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub writable: bool,
}

/// Where each of `wanted` is among `offered`, or why it cannot be had.
pub fn locate(wanted: &[Column], offered: &[Column]) -> Result<Vec<usize>, String> {
    let find = |Column { name, writable }: &Column| match offered
        .iter()
        .position(|column| column.name.eq_ignore_ascii_case(name))
    {
        Some(at) if *writable && !offered[at].writable => Err(format!("the column {} is read-only", excerpt(name))),
        Some(at) => Ok(at),
        None => {
            let names: Vec<_> = offered.iter().map(|column| excerpt(&column.name)).collect();
            Err(format!("the export has no column {}; it has {}", excerpt(name), names.join(", ")))
        }
    };
    wanted.iter().map(find).collect()
}

/// A message of an export's feed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    pub id: u64,
    pub previous: u64,
    pub columns: Vec<Column>,
    pub news: News,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// The provider may have missed requests.
    Repeat,
    /// Rows that changed. With `more`, the same change goes on in the next update.
    Changes { rows: Vec<(RowId, RowState)>, more: bool },
    /// All the rows with IDs in `(after, through]`, in order. With `paused`, the next span must be asked for.
    Span { rows: Vec<(RowId, RowState)>, after: RowId, through: RowId, paused: bool },
    /// Follows the changes that the batch made. Edits that it does not list were accepted.
    Verdict { batch: u64, refusals: Vec<Refusal> },
    /// The oldest notices that `importer` has not acknowledged.
    Notices { importer: String, notices: Vec<Notice> },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RowState {
    Present {
        stamp: Stamp,
        route: Vec<String>,
        cells: Cells,
    },
    Gone,
    /// Importers keep what they have.
    TooLarge,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub edit: Stamp,
    /// Another edit came first, so one that is based on the new version may succeed.
    pub lost: bool,
    pub reason: String,
}

/// An edit that the provider accepted and passed on was refused further up.
#[derive(Debug, Serialize, Deserialize)]
pub struct Notice {
    pub id: u64,
    /// The importers that the edit had come through, before the one that this is for.
    pub trail: Vec<Hop>,
    pub conflict: Conflict,
}

/// A message of an export's inbox.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Rows {
        after: RowId,
    },
    /// It is passed over if the batch that it `follows` has not arrived.
    Edits {
        importer: String,
        batch: u64,
        follows: Option<u64>,
        edits: Vec<Edit>,
    },
    /// Acknowledges the notices up to `last`, and asks for any others.
    Notices {
        importer: String,
        last: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Edit {
    pub row: RowId,
    /// The row's version if the edit is accepted.
    pub stamp: Stamp,
    pub action: Action,
    /// The columns to set, by name, and their values.
    pub columns: Vec<String>,
    pub cells: Cells,
    /// The importers that passed the edit up to its sender, from its author on.
    pub trail: Vec<Hop>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Action {
    /// `visited` has the exports of every table that the new row has been in, so that it is not sent back to one.
    Insert {
        visited: Vec<String>,
    },
    Update {
        base: Stamp,
    },
    Delete {
        base: Stamp,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hop {
    pub importer: String,
    /// The export that it wrote to.
    pub share: String,
}

/// A change that was not made, as the conflicts table keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflict {
    pub action: String,
    pub columns: Vec<String>,
    pub cells: Cells,
    pub reason: String,
}

impl Hop {
    /// Tells this importer of this export from all others.
    pub fn address(&self) -> String {
        format!("{}/{}", self.share, self.importer)
    }
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Action::Insert { .. } => "insert",
            Action::Update { .. } => "update",
            Action::Delete { .. } => "delete",
        }
    }
}

/// The topic in which the provider of `SITE/EXPORT` publishes updates.
pub fn feed_of(share: &str) -> String {
    format!("share/{share}/feed")
}

/// The topic in which its importers publish requests.
pub fn inbox_of(share: &str) -> String {
    format!("share/{share}/inbox")
}
