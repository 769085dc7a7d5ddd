//! Positions as the parts of a backup, and a machine made from those parts.

use std::collections::VecDeque;

use bytes::Bytes;
use namering_common::codec::{self, Garbage};
use namering_common::message::Refusal;
use namering_common::position::Position;

use super::image::{Content, Piece, chunks};
use super::machine::{Machine, Stage};

/// One position at one instant.
pub struct Extract {
    pub names: u64,
    time_ms: u64,
    parts: VecDeque<Vec<Piece>>,
}

impl Extract {
    pub fn next_part(&mut self) -> Bytes {
        codec::encode(&(self.time_ms, self.parts.pop_front().unwrap_or_default())).into()
    }

    pub fn is_finished(&self) -> bool {
        self.parts.is_empty()
    }
}

impl Machine {
    pub fn extract(&self, position: Position) -> Result<Extract, Refusal> {
        let names = self.held(position)?.names() as u64;
        Ok(Extract { names, time_ms: self.time_ms, parts: chunks(self.pieces(position), Piece::weight).collect() })
    }

    /// Takes in the next part of a backup. A position is held once its last part has come.
    pub fn restore(&mut self, part: &[u8]) -> Result<(), Garbage> {
        let (time_ms, pieces): (u64, Vec<Piece>) = codec::decode(part)?;
        self.time_ms = self.time_ms.max(time_ms);
        for Piece { position, index, content } in pieces {
            let slot = self.slot_mut(position);
            if index == 0 {
                slot.vacate();
            }
            slot.shelf.absorb(&content);
            if matches!(content, Content::End { .. }) {
                // The old ring went on giving out revisions after the backup.
                slot.shelf.skip_revisions();
                slot.stage = Stage::Held;
            }
        }
        Ok(())
    }
}
