//! The giver's side of a hand-off: freeze a few positions, install them at the taker, release them.

use std::sync::atomic::Ordering::Relaxed;

use namering_common::map::Transfer;
use namering_common::message::Refusal;
use namering_common::position::Position;

use crate::net::peer::PeerRequest;
use crate::node::Node;
use crate::raft::Replica;
use crate::state::{Applied, Command, HandOff, Machine, Piece, Stage, chunks};

impl Node {
    /// Finishes the hand-off in progress, if `replica` leads the group that gives in it.
    pub async fn give(&self, replica: &Replica) -> Result<(), Refusal> {
        loop {
            let map = self.member_map()?;
            let giving = map.transfer.filter(|transfer| map.members[&transfer.giver].group == replica.group);
            let Some(transfer @ Transfer { number, taker, .. }) = giving else { return Ok(()) };
            let Some(positions) = next_positions(&replica.machine(), transfer) else { return Ok(()) };
            replica.propose(Command::HandOff { number, step: HandOff::Freeze(positions.clone()) }).await?;

            let (time_ms, pieces) = frozen_pieces(&replica.machine(), number, &positions);
            let (attempt, group) = (self.host().random(), map.members[&taker].group);
            for pieces in chunks(pieces, Piece::weight).collect::<Vec<_>>() {
                let request =
                    PeerRequest::HandOff { group, number, step: HandOff::Install { attempt, time_ms, pieces } };
                let Applied::Done = self.peers().call_leader(&map, group, &request).await? else {
                    return Err(Refusal::Busy("another leader is sending the same positions".into()));
                };
            }
            let (counters, given) = (&self.surroundings.counters, positions.len() as u64);
            replica.propose(Command::HandOff { number, step: HandOff::Release(positions) }).await?;
            counters.positions_given.fetch_add(given, Relaxed);
            counters.hand_offs.fetch_add(next_positions(&replica.machine(), transfer).is_none().into(), Relaxed);
        }
    }
}

/// About a chunk's worth, so that no name stays frozen for long.
fn next_positions(machine: &Machine, transfer: Transfer) -> Option<Vec<Position>> {
    let left = transfer.range.positions().filter(|&position| !machine.slot(position).has_released(transfer.number));
    chunks(left, |&position| machine.slot(position).shelf.bytes()).next()
}

fn frozen_pieces(machine: &Machine, number: u64, positions: &[Position]) -> (u64, Vec<Piece>) {
    let frozen = positions.iter().filter(|&&position| {
        let slot = machine.slot(position);
        slot.number == number && slot.stage == Stage::Frozen
    });
    (machine.time_ms, frozen.flat_map(|&position| machine.pieces(position)).collect())
}
