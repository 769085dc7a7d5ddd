//! The parts of a running server, which the other modules give their behaviour.

use std::sync::Arc;

use namering_common::host::Host;
use namering_common::link::Links;
use namering_common::map::RingMap;
use namering_common::message::Refusal;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::identity::Identity;
use crate::net::backup::Backups;
use crate::net::peer::Peers;
use crate::net::wait::WaitingRoom;
use crate::raft::Surroundings;
use crate::replicas::Replicas;

pub struct Node {
    pub identity: Arc<Identity>,
    pub surroundings: Arc<Surroundings>,
    pub replicas: Replicas,
    pub waiting: WaitingRoom,
    pub backups: Backups,
    /// Walks have connections of their own, so that they never hold up a heartbeat.
    pub walks: Links,
    /// Addresses at which the ring may be found, whatever the map says.
    pub contacts: Vec<String>,
    pub max_memory_bytes: u64,
    /// Held while the directory's leader judges a change.
    pub admitting: Mutex<()>,
    pub told_to_end: CancellationToken,
    pub stopped: CancellationToken,
}

impl Node {
    pub fn host(&self) -> &Arc<dyn Host> {
        &self.surroundings.host
    }

    pub fn peers(&self) -> &Peers {
        &self.surroundings.peers
    }

    /// Runs `task` until the server stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    pub fn member_map(&self) -> Result<Arc<RingMap>, Refusal> {
        self.identity.map().ok_or_else(|| Refusal::Unavailable(format!("server {} is not in a ring", self.identity.id)))
    }
}
