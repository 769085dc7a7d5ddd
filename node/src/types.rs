//! The types of Raft's log and members, which both `storage` and `raft` use.

use std::fmt;
use std::sync::Arc;

use namering_common::map::DiskId;
use namering_common::position::ServerId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};

use crate::state::{Applied, Command};

/// Random for each replica, so one that lost its files can never vote as its former self.
pub type ReplicaId = u64;

/// Where a replica lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub server: ServerId,
    pub disk: DiskId,
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.fmt(f)
    }
}

openraft::declare_raft_types!(pub Types: D = Arc<Command>, R = Applied, NodeId = ReplicaId, Node = Seat);

pub type Entry = EntryOf<Types>;
pub type LogId = LogIdOf<Types>;
pub type Meta = SnapshotMetaOf<Types>;
pub type Vote = VoteOf<Types>;
