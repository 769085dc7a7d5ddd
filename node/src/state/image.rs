//! A machine taken apart into bounded pieces, and put together again.

use std::sync::Arc;

use bytes::Bytes;
use namering_common::limits::CHUNK_BYTES;
use namering_common::map::RingMap;
use namering_common::op::{OVERHEAD_BYTES, Revision};
use namering_common::position::Position;
use namering_common::watch::Change;
use serde::{Deserialize, Serialize};

use super::history::{Lease, lease_weight};
use super::machine::{Machine, Stage};
use super::page::Page;
use super::shelf::Receipt;
use super::topic::Part;

/// The state at one moment. It shares its pages with the machine, which copies those that it changes.
#[derive(Debug, Default)]
pub struct Image {
    pub head: Head,
    pub pieces: Vec<Piece>,
}

/// All but the shelves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    time_ms: u64,
    fence: u64,
    map: Option<Arc<RingMap>>,
    slots: Vec<(Position, u64, Stage)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub position: Position,
    /// Counts from 0 within the position.
    pub index: u32,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Pages(Vec<Page>),
    Receipts(Vec<(u64, Receipt)>),
    End { revision: Revision },
    Leases(Vec<(Bytes, Lease)>),
    Changes(Vec<Change>),
    Topic(Bytes, Part),
}

impl Piece {
    pub fn weight(&self) -> usize {
        OVERHEAD_BYTES
            + match &self.content {
                Content::Pages(pages) => pages.iter().map(Page::used_bytes).sum(),
                Content::Receipts(receipts) => receipts.iter().map(|(_, receipt)| receipt.weight()).sum(),
                Content::End { .. } => 0,
                Content::Leases(leases) => leases.iter().map(|(prefix, _)| lease_weight(prefix)).sum(),
                Content::Changes(changes) => changes.iter().map(Change::weight).sum(),
                Content::Topic(name, part) => name.len() + part.weight(),
            }
    }
}

/// Groups `items` into chunks, closing each once it passes `CHUNK_BYTES`.
pub fn chunks<T>(items: impl IntoIterator<Item = T>, weight: impl Fn(&T) -> usize) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(item) = items.next()
        {
            bytes += weight(&item);
            chunk.push(item);
        }
        (!chunk.is_empty()).then_some(chunk)
    })
}

impl Machine {
    pub fn pieces(&self, position: Position) -> impl Iterator<Item = Piece> {
        (0..).zip(self.slot(position).shelf.contents()).map(move |(index, content)| Piece { position, index, content })
    }

    pub fn image(&self) -> Image {
        let slots = Position::all().map(|position| (position, self.slot(position).number, self.slot(position).stage));
        let slots: Vec<_> = slots.filter(|&(_, number, stage)| number > 0 || stage != Stage::Absent).collect();
        let present = slots.iter().filter(|&&(_, _, stage)| stage != Stage::Absent);
        let pieces = present.flat_map(|&(position, ..)| self.pieces(position)).collect();
        Image { head: Head { time_ms: self.time_ms, fence: self.fence, map: self.map.clone(), slots }, pieces }
    }

    pub fn from_image(Image { head, pieces }: &Image) -> Machine {
        let mut machine = Machine::default();
        (machine.time_ms, machine.fence, machine.map) = (head.time_ms, head.fence, head.map.clone());
        for &(position, number, stage) in &head.slots {
            let slot = machine.slot_mut(position);
            (slot.number, slot.stage) = (number, stage);
        }
        for piece in pieces {
            machine.slot_mut(piece.position).shelf.absorb(&piece.content);
        }
        machine.recount();
        machine
    }
}
