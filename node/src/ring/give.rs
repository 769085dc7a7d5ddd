//! The giver's side of a hand-off: freeze a few positions, install them at the taker, release them.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;
use namering_common::map::{RingMap, Transfer};
use namering_common::message::Refusal;
use namering_common::position::Position;

use crate::net::peer::PeerRequest;
use crate::node::Node;
use crate::pacer::Pacer;
use crate::raft::Replica;
use crate::state::{Applied, Command, HandOff, Machine, Piece, Stage, chunks};

/// While one waits for a disk, the other can use the processor.
const CHUNKS_AT_ONCE: usize = 2;

impl Node {
    /// Finishes the hand-off in progress, if `replica` leads the group that gives in it.
    pub async fn give(&self, replica: &Replica) -> Result<(), Refusal> {
        let (mut has_given, mut pacer) = (false, Pacer::new(&self.surroundings.counters));
        loop {
            let map = self.member_map()?;
            let giving = map.transfer.filter(|transfer| map.members[&transfer.giver].group == replica.group);
            let next = giving.map_or_else(Vec::new, |transfer| next_chunks(&replica.machine(), transfer));
            let Some(transfer) = giving.filter(|_| !next.is_empty()) else {
                self.surroundings.counters.hand_offs.fetch_add(has_given.into(), Relaxed);
                return Ok(());
            };
            try_join_all(next.into_iter().map(|positions| self.give_chunk(replica, &map, transfer, positions))).await?;
            pacer.rest().await;
            has_given = true;
        }
    }

    async fn give_chunk(
        &self,
        replica: &Replica,
        map: &RingMap,
        Transfer { number, taker, .. }: Transfer,
        positions: Vec<Position>,
    ) -> Result<(), Refusal> {
        replica.propose(Command::HandOff { number, step: HandOff::Freeze(positions.clone()) }).await?;
        let (time_ms, pieces) = frozen_pieces(&replica.machine(), number, &positions);
        let (attempt, group) = (self.host().random(), map.members[&taker].group);
        for pieces in chunks(pieces, Piece::weight).collect::<Vec<_>>() {
            let request = PeerRequest::HandOff { group, number, step: HandOff::Install { attempt, time_ms, pieces } };
            let Applied::Done = self.peers().call_leader(map, group, &request).await? else {
                return Err(Refusal::Busy("another leader is sending the same positions".into()));
            };
        }
        let given = positions.len() as u64;
        replica.propose(Command::HandOff { number, step: HandOff::Release(positions) }).await?;
        self.surroundings.counters.positions_given.fetch_add(given, Relaxed);
        Ok(())
    }
}

/// Each is small, so that no name stays frozen for long.
fn next_chunks(machine: &Machine, transfer: Transfer) -> Vec<Vec<Position>> {
    let left = transfer.range.positions().filter(|&position| !machine.slot(position).has_released(transfer.number));
    chunks(left, |&position| machine.slot(position).shelf.bytes()).take(CHUNKS_AT_ONCE).collect()
}

fn frozen_pieces(machine: &Machine, number: u64, positions: &[Position]) -> (u64, Vec<Piece>) {
    let frozen = positions.iter().filter(|&&position| {
        let slot = machine.slot(position);
        slot.number == number && slot.stage == Stage::Frozen
    });
    (machine.time_ms, frozen.flat_map(|&position| machine.pieces(position)).collect())
}
