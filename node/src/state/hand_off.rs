//! The steps by which positions move from one group's state to another's.
//!
//! ```text
//! giver:  Held --Freeze--> Frozen ------------------------------Release--> Absent
//! taker:  Absent ----------------Install--> Incoming --(last piece)--> Held
//! ```
//! Each step carries its hand-off's number, and each slot remembers the last number that touched it.
//! So any step may be repeated or arrive late, and at most one group holds a position.

use namering_common::map::RingMap;
use namering_common::position::{Position, Range, ServerId};
use serde::{Deserialize, Serialize};

use super::image::{Content, Piece};
use super::machine::{Machine, Slot, Stage};
use super::shelf::Shelf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HandOff {
    Freeze(Vec<Position>),
    /// `attempt` keeps apart the pieces of two leaders, who may have cut them differently.
    Install {
        attempt: u64,
        time_ms: u64,
        pieces: Vec<Piece>,
    },
    Release(Vec<Position>),
    /// Ends a hand-off at the taker. It finds work only if a forced eviction lost positions on the way.
    Claim(Range),
}

impl Slot {
    fn freeze(&mut self, number: u64) {
        if self.number < number {
            self.number = number;
            if self.stage != Stage::Absent {
                self.stage = Stage::Frozen;
            }
        }
    }

    /// False if the piece is out of turn, and the giver must start the position again.
    fn install(&mut self, number: u64, attempt: u64, piece: &Piece) -> bool {
        if self.has_received(number) {
            return true;
        }
        let next_piece = match self.stage {
            Stage::Incoming { attempt: current, next_piece } if self.number == number && current == attempt => {
                next_piece
            }
            _ if piece.index == 0 => {
                (self.number, self.shelf) = (number, Shelf::default());
                0
            }
            _ => return false,
        };
        if piece.index == next_piece {
            self.shelf.absorb(&piece.content);
            self.stage = match piece.content {
                Content::End { .. } => Stage::Held,
                _ => Stage::Incoming { attempt, next_piece: next_piece + 1 },
            };
        }
        piece.index <= next_piece
    }

    fn has_received(&self, number: u64) -> bool {
        self.number > number || (self.number == number && self.stage == Stage::Held)
    }

    pub(super) fn vacate(&mut self) {
        (self.stage, self.shelf) = (Stage::Absent, Shelf::default());
    }

    pub fn has_released(&self, number: u64) -> bool {
        self.number > number || (self.number == number && self.stage == Stage::Absent)
    }
}

impl Machine {
    pub(super) fn hand_off(&mut self, number: u64, step: &HandOff) -> bool {
        match step {
            HandOff::Freeze(positions) => {
                positions.iter().for_each(|&position| self.slot_mut(position).freeze(number));
                self.news.extend(positions);
            }
            HandOff::Install { attempt, time_ms, pieces } => {
                self.time_ms = self.time_ms.max(*time_ms);
                return pieces.iter().all(|piece| self.slot_mut(piece.position).install(number, *attempt, piece));
            }
            HandOff::Release(positions) => {
                for &position in positions {
                    let slot = self.slot_mut(position);
                    if slot.number == number && slot.stage == Stage::Frozen {
                        slot.vacate();
                    }
                }
            }
            HandOff::Claim(range) => {
                for position in range.positions() {
                    let slot = self.slot_mut(position);
                    if !slot.has_received(number) {
                        (slot.number, slot.stage) = (number, Stage::Held);
                        slot.shelf.skip_revisions();
                    }
                }
            }
        }
        true
    }

    /// Makes a surviving copy, which may be behind, hold what `map` says that `owner`'s group holds.
    pub fn salvage(&mut self, map: &RingMap, owner: ServerId) {
        for position in Position::all() {
            let slot = self.slot_mut(position);
            slot.shelf.skip_revisions();
            match map.transfer.filter(|transfer| transfer.range.contains(position)) {
                // The taker may already be serving it.
                Some(transfer) if transfer.giver == owner => slot.freeze(transfer.number),
                Some(transfer) if transfer.taker == owner && slot.number == transfer.number => {}
                // The number outranks every earlier hand-off, which this copy may have missed, and no later one.
                None if map.owner(position) == owner => (slot.number, slot.stage) = (map.version, Stage::Held),
                _ => slot.vacate(),
            }
        }
        self.recount();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_salvaged_position_outranks_past_hand_offs_and_obeys_the_next() {
        let (members, transfer, foundings, exits) = Default::default();
        let map = RingMap { ring: 1, version: 9, directory: 1, members, transfer, foundings, exits };
        let (mut machine, position) = (Machine::default(), Position::BOOTSTRAP);
        machine.salvage(&map, map.owner(position));
        assert!(machine.slot(position).has_received(map.version));
        machine.hand_off(map.version + 1, &HandOff::Freeze(vec![position]));
        assert_eq!(machine.slot(position).stage, Stage::Frozen);
    }
}
