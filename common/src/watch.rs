//! Changes to names, as a watcher sees them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::op::{OVERHEAD_BYTES, Revision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub name: Bytes,
    pub kind: ChangeKind,
    /// `None` if the name is gone.
    pub value: Option<Bytes>,
    pub revision: Revision,
    /// Milliseconds since the Unix epoch, by the ring's clock.
    pub time_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    Created,
    Updated,
    /// Only its time to live changed.
    Renewed,
    Deleted,
    Expired,
}

impl Change {
    pub fn weight(&self) -> usize {
        2 * OVERHEAD_BYTES + self.name.len() + self.value.as_ref().map_or(0, Bytes::len)
    }
}

impl ChangeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            ChangeKind::Created => "created",
            ChangeKind::Updated => "updated",
            ChangeKind::Renewed => "renewed",
            ChangeKind::Deleted => "deleted",
            ChangeKind::Expired => "expired",
        }
    }
}
