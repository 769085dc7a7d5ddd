//! What all the replicas of a server share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use namering_common::host::Host;

use super::store::Snapshots;
use crate::counters::Counters;
use crate::net::peer::Peers;
use crate::storage::disk::Disk;

pub struct Surroundings {
    pub host: Arc<dyn Host>,
    pub disk: Arc<dyn Disk>,
    pub peers: Peers,
    pub memory_full: AtomicBool,
    pub stopping: AtomicBool,
    pub snapshots: Arc<Snapshots>,
    pub counters: Arc<Counters>,
}
