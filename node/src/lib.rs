//! The namering server.
//!
//! | Module | Job |
//! |---|---|
//! | `state` | the replicated state of a group, with no I/O |
//! | `storage` | logs and snapshots, behind the [`Disk`] seam |
//! | `raft` | one replica of one group, on openraft |
//! | `net` | connections in and out, and the routing of requests |
//! | `ring` | the directory, group membership, hand-off, entry, exit and eviction |
//! | `redis` | the Redis port |

mod counters;
mod error;
mod identity;
mod measurements;
mod net;
mod node;
mod pacer;
mod raft;
mod redis;
mod replicas;
mod ring;
mod server;
mod state;
mod storage;
mod types;

pub use counters::{LATENCY_BOUNDS, Latencies};
pub use error::Error;
pub use identity::Standing;
pub use measurements::{Measurements, ReplicaMeasurements};
pub use redis::RedisOptions;
pub use ring::lifecycle::{Entered, Exited};
pub use ring::seed::Seed;
pub use server::{Options, Server};
pub use storage::disk::{Disk, File};
pub use storage::folder::StateFolder;
