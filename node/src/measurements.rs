//! What a server says about itself, for monitoring.

use std::sync::atomic::Ordering::Relaxed;

use namering_common::map::RingMap;
use namering_common::position::ServerId;

use crate::Server;
use crate::counters::Latencies;
use crate::raft::Replica;

/// Counts are since the server started.
#[derive(Clone, Debug)]
pub struct Measurements {
    /// The operations that this server answered as their arc's leader.
    pub reads: Latencies,
    pub writes: Latencies,
    /// Batches that it redirected or could not answer.
    pub refusals: u64,
    /// The times that one of its replicas became leader.
    pub elections_won: u64,
    /// The hand-offs that it finished as the giver's leader, and the positions that it gave.
    pub hand_offs: u64,
    pub positions_given: u64,
    pub memory_bytes: u64,
    pub max_memory_bytes: u64,
    pub storage_failed: bool,
    pub replicas: Vec<ReplicaMeasurements>,
}

#[derive(Clone, Debug)]
pub struct ReplicaMeasurements {
    /// The owner of the arc, or `None` for the directory.
    pub arc: Option<ServerId>,
    pub leads: bool,
    pub names: u64,
    /// At a leader, how many log entries each other server lacks.
    pub lags: Vec<(ServerId, u64)>,
}

impl Server {
    pub fn measurements(&self) -> Measurements {
        let (node, map) = (&self.node, self.map());
        let (counters, replicas) = (&node.surroundings.counters, node.replicas.running());
        Measurements {
            reads: counters.reads.read(),
            writes: counters.writes.read(),
            refusals: counters.refusals.load(Relaxed),
            elections_won: counters.elections_won.load(Relaxed),
            hand_offs: counters.hand_offs.load(Relaxed),
            positions_given: counters.positions_given.load(Relaxed),
            memory_bytes: node.replicas.used_bytes(),
            max_memory_bytes: node.max_memory_bytes,
            storage_failed: node.replicas.has_fault(),
            replicas: replicas.iter().filter_map(|replica| measure(replica, map.as_ref()?)).collect(),
        }
    }
}

fn measure(replica: &Replica, map: &RingMap) -> Option<ReplicaMeasurements> {
    let home = map.home(replica.group)?;
    let lags = replica.metrics(|metrics| {
        let followers = metrics.replication.iter().flatten().filter(|&(&id, _)| id != replica.id);
        let lag = |matched: u64| metrics.last_log_index.unwrap_or(0).saturating_sub(matched);
        let lags = followers.filter_map(|(id, matched)| {
            Some((metrics.membership_config.get_node(id)?.server, lag(matched.map_or(0, |matched| matched.index))))
        });
        lags.collect()
    });
    let (arc, names) = ((replica.group != map.directory).then_some(home), replica.machine().names() as u64);
    Some(ReplicaMeasurements { arc, leads: replica.raft.is_leader(), names, lags })
}
