//! One replica of one group: openraft with this server's log, state and network.

mod log_store;
mod network;
mod proposals;
mod replica;
mod store;
mod surroundings;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use network::{Follower, RaftCall};
pub use replica::Replica;
pub use store::{founding_meta, replay_everything};
pub use surroundings::Surroundings;

use crate::types::Types;

pub type Raft = openraft::Raft<Types, Arc<store::Store>>;

/// Followers stay loyal for `election_timeout_max`. The difference allows for clocks that run at
/// different rates.
pub const READ_LEASE: Duration = Duration::from_millis(400);

fn config() -> Arc<openraft::Config> {
    let config = openraft::Config {
        heartbeat_interval: 100,
        heartbeat_min_interval: Some(80),
        election_timeout_min: 300,
        election_timeout_max: 500,
        enable_pre_vote: Some(true),
        enable_local_lease_read: Some(true),
        // A follower that went back in time halts itself; this only keeps its leader alive meanwhile.
        allow_log_reversion: Some(true),
        // Snapshots are taken by the size of the log, which openraft does not know.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 32,
        backoff: Some("20ms 50ms 100ms".into()),
        ..Default::default()
    };
    Arc::new(config.validate().expect("the settings are consistent"))
}
