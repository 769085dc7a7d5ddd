//! What clients and servers say to each other. Every reply is a `Result<T, Refusal>`.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::bounded;
use crate::map::{DiskId, Phase, RingId, RingMap};
use crate::op::{Op, Reply};
use crate::position::{Position, Range, ServerId};

pub const PROTOCOL_VERSION: u32 = 1;

/// Opens every connection, and is answered in kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    /// `None` from a server outside any ring, and from a client that has not met one yet.
    pub ring: Option<RingId>,
    /// `None` from a client.
    pub card: Option<Card>,
}

/// How a server introduces itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub id: ServerId,
    pub disk: DiskId,
    pub address: String,
    pub redis_address: Option<String>,
    /// Random for each start of the program.
    pub run: u64,
    /// A count kept on the disk, which grows as the disk changes.
    pub epoch: u64,
    /// The epoch that this run found. If a peer saw a higher one, the disk is an older copy.
    pub first_epoch: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Answers`].
    Direct(#[serde(deserialize_with = "bounded::batches")] Vec<Batch>),
    /// Answered with [`Answers`]. `path` holds the servers visited so far.
    Walk { batch: Batch, path: Vec<ServerId> },
    /// As `Direct`, with one read in each batch, but held for a while until one of them has news.
    Wait(#[serde(deserialize_with = "bounded::batches")] Vec<Batch>),
    /// Answered with a [`Directions`].
    Map,
    /// Answered with a [`RingStatus`].
    Status,
    /// Answered with an [`Eviction`].
    Evict { id: ServerId, force: bool },
    /// Answered with a [`BackupPart`]: the one that `token` stands for, or else the position's first.
    Backup { position: Position, token: Option<u64> },
}

/// Operations on one position, run in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub position: Position,
    /// Present if any operation writes.
    pub ticket: Option<Ticket>,
    #[serde(deserialize_with = "bounded::ops")]
    pub ops: Vec<Op>,
}

impl Batch {
    pub fn weight(&self) -> usize {
        self.ops.iter().map(Op::weight).sum::<usize>() + crate::op::OVERHEAD_BYTES
    }
}

/// Makes a retry safe: a position runs each client's batches at most once, in rising order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub client: u64,
    pub sequence: u64,
    /// In log time. The batch is refused after this, and its receipt is kept until then.
    pub deadline_ms: u64,
}

/// The replies to a batch. Large ones cut it short: the operations without a reply did not run.
pub type BatchResult = Result<Vec<Reply>, Refusal>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answers {
    pub results: Vec<BatchResult>,
    /// The servers visited, ending with the one that answered.
    pub path: Vec<ServerId>,
    pub map_version: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Directions {
    pub map: RingMap,
    pub server: ServerId,
    pub now_ms: u64,
}

/// Why a request got no answer. Only after `Unsure` may it have taken effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("server {0} should answer, and does not")]
    Redirect(ServerId),
    /// Ask the same server again shortly.
    #[error("{0}")]
    Busy(String),
    /// Ask another server.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Unsure(String),
    #[error("the request arrived after its deadline")]
    Late { now_ms: u64 },
    /// Asking again will not help.
    #[error("{0}")]
    Denied(String),
    #[error("it belongs to ring {theirs:016x}, not to ring {ours:016x}")]
    OtherRing { ours: RingId, theirs: RingId },
    #[error("the server's state is an older copy of what its peers have seen")]
    OldDisk,
}

impl Refusal {
    /// The last refusal does not speak for an earlier attempt that may have taken effect.
    pub fn unsure_if(self, unsure: bool) -> Refusal {
        if unsure { Refusal::Unsure(self.to_string()) } else { self }
    }

    /// Where to try next, now that `server` has refused.
    pub fn whom_to_ask_after(&self, server: ServerId) -> ServerId {
        match self {
            Refusal::Redirect(to) => *to,
            Refusal::Busy(_) | Refusal::Late { .. } => server,
            // The next server is in the same group, or knows who is.
            _ => server.next(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RingStatus {
    /// Every arc is led by its owner and fully copied, and no change is in progress.
    pub healthy: bool,
    pub servers: Vec<ServerStatus>,
    pub transfer: Option<TransferStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerStatus {
    pub id: ServerId,
    pub address: String,
    /// It answered just now.
    pub up: bool,
    pub evicted: bool,
    pub phase: Phase,
    pub range: Range,
    /// `None` if no copy of its arc answered.
    pub names: Option<u64>,
    /// The server that answers for its arc.
    pub leader: Option<ServerId>,
    /// The servers with a current copy of its arc.
    pub copies: Vec<ServerId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TransferStatus {
    pub giver: ServerId,
    pub taker: ServerId,
    pub range: Range,
    pub positions_moved: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Eviction {
    /// One sentence for each group that was rebuilt, saying what may be lost.
    pub losses: Vec<String>,
    /// If false, the server is out for good and its arc is still moving.
    pub finished: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackupPart {
    pub bytes: Bytes,
    /// The token for the position's next part, if it has one.
    pub rest: Option<u64>,
    /// The names in the whole position.
    pub names: u64,
}
