//! GET straight from a replica that this server leads.

use std::sync::Arc;

use futures_util::FutureExt;
use namering_common::limits::MAX_NAME_BYTES;
use namering_common::position::Position;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::value::Output;
use crate::node::Node;
use crate::raft::Replica;
use crate::state::Stage;

/// The replicas that held every acknowledged write at one moment. It serves only commands that had arrived
/// by then, and only until their connection has a write answered.
pub struct LocalReads {
    leaders: SmallVec<[Arc<Replica>; 2]>,
    now_ms: u64,
    confirmed: Instant,
    answered: usize,
}

impl LocalReads {
    pub fn confirm(node: &Node) -> LocalReads {
        let directory = node.identity.read(|saved| saved.map.as_ref().map(|map| map.directory));
        let is_confirmed = |replica: &&Arc<Replica>| {
            directory.is_some_and(|directory| replica.group != directory)
                && replica.raft.is_leader()
                // If the lease must first be renewed, the client does the waiting.
                && replica.confirm_lead().now_or_never() == Some(Ok(()))
        };
        let leaders = node.replicas.running().iter().filter(is_confirmed).cloned().collect();
        LocalReads { leaders, now_ms: node.host().now_ms(), confirmed: Instant::now(), answered: 0 }
    }

    /// Writes the reply to a GET of `name`, or returns false if the ring must be asked.
    pub fn get(&mut self, name: &[u8], output: &mut Output) -> bool {
        let position = Position::of(name);
        name.len() <= MAX_NAME_BYTES
            && self.leaders.iter().any(|replica| {
                let machine = replica.machine();
                // Asked first, because a refusal is put into words.
                if machine.slot(position).stage != Stage::Held {
                    return false;
                }
                let Ok(Some((shelf, now_ms))) = machine.readable(position, self.now_ms) else { return false };
                output.put_bulk(shelf.live(name, now_ms).map(|record| record.value));
                self.answered += 1;
                true
            })
    }
}

impl Drop for LocalReads {
    fn drop(&mut self) {
        if let Some(replica) = self.leaders.first() {
            replica.surroundings.counters.reads.add(self.answered, self.confirmed.elapsed());
        }
    }
}
