//! The state of one group, and the commands in its log.

use std::collections::BTreeSet;
use std::fmt;
use std::hint::black_box;
use std::sync::Arc;

use namering_common::codec::{self, Garbage};
use namering_common::map::RingMap;
use namering_common::message::{Batch, BatchResult, Refusal};
use namering_common::op::Op;
use namering_common::position::{POSITIONS, Position};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::hand_off::HandOff;
use super::page::Page;
use super::shelf::Shelf;
use super::step::Moment;

/// Bounds the time that one log entry takes to apply.
const EXPIRIES_PER_SWEEP: usize = 2000;
/// Few enough to stay in the processor's cache from being decoded to being run.
const BATCHES_AT_ONCE: usize = 32;
const COMPACTED_BYTES_AT_ONCE: usize = 2 << 20;
/// Once the watched changes of a group take this much, a busy position keeps only its share of as much again.
const HISTORY_BYTES: usize = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Run {
        time_ms: u64,
        memory_full: bool,
        batches: Packed,
    },
    /// Removes what has expired.
    Sweep {
        time_ms: u64,
    },
    /// Comes before a change of members, and fails if one was made for a newer map.
    Fence {
        map_version: u64,
    },
    /// For the directory: fails unless this is the next version.
    SetMap(Arc<RingMap>),
    HandOff {
        number: u64,
        step: HandOff,
    },
}

/// Batches that the leader has encoded, so that logging and sending them are only copies.
#[derive(Debug, Serialize, Deserialize)]
pub struct Packed(#[serde(with = "serde_bytes")] Vec<u8>);

impl Packed {
    pub fn of<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Packed {
        let mut bytes = Vec::with_capacity(1024);
        batches.into_iter().for_each(|batch| codec::encode_into(&mut bytes, batch));
        Packed(bytes)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("command")
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Applied {
    Ran(Vec<BatchResult>),
    Done,
    /// A newer command got there first.
    Outdated,
}

pub struct Machine {
    /// Log time: the latest that any entry carried.
    pub time_ms: u64,
    pub fence: u64,
    /// Only the directory has one.
    pub map: Option<Arc<RingMap>>,
    slots: Vec<Slot>,
    names: usize,
    bytes: usize,
    history_bytes: usize,
    /// Positions whose waiting readers should look again. Whoever applies commands empties it.
    pub news: BTreeSet<Position>,
}

#[derive(Default)]
pub struct Slot {
    /// The last hand-off that touched the position here.
    pub number: u64,
    pub stage: Stage,
    pub shelf: Shelf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Absent,
    Incoming {
        attempt: u64,
        next_piece: u32,
    },
    Held,
    /// On its way out: neither read nor changed.
    Frozen,
}

impl Default for Machine {
    fn default() -> Machine {
        let slots = (0..POSITIONS).map(|_| Slot::default()).collect();
        Machine { time_ms: 0, fence: 0, map: None, slots, names: 0, bytes: 0, history_bytes: 0, news: BTreeSet::new() }
    }
}

impl Machine {
    pub fn slot(&self, position: Position) -> &Slot {
        &self.slots[position.index()]
    }

    pub fn slot_mut(&mut self, position: Position) -> &mut Slot {
        &mut self.slots[position.index()]
    }

    pub(super) fn held(&self, position: Position) -> Result<&Shelf, Refusal> {
        match self.slot(position) {
            Slot { stage: Stage::Held, shelf, .. } => Ok(shelf),
            _ => Err(Refusal::Busy(format!("position {position} is being handed over"))),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn names(&self) -> usize {
        self.names
    }

    pub fn recount(&mut self) {
        let present = self.slots.iter().filter(|slot| matches!(slot.stage, Stage::Held | Stage::Frozen));
        self.names = present.map(|slot| slot.shelf.names()).sum();
        self.bytes = self.slots.iter().map(|slot| slot.shelf.bytes()).sum();
        self.history_bytes = self.slots.iter().map(|slot| slot.shelf.history.change_bytes()).sum();
    }

    /// Compacts ragged tables, up to a bounded amount of work. False if there were none.
    pub fn compact_some(&mut self) -> bool {
        let mut done_bytes = 0;
        for table in self.slots.iter_mut().map(|slot| &mut slot.shelf.table).filter(|table| table.is_ragged()) {
            if done_bytes < COMPACTED_BYTES_AT_ONCE {
                table.compact();
                done_bytes += table.bytes();
            }
        }
        if done_bytes > 0 {
            self.recount();
        }
        done_bytes > 0
    }

    pub fn needs_sweep(&self, now_ms: u64) -> bool {
        self.slots.iter().any(|slot| slot.stage == Stage::Held && slot.shelf.needs_sweep(now_ms))
    }

    /// The shelf and time for a leader to read at. `None` means that the read must go through the log,
    /// so that a later leader with a slower clock cannot bring an expired name back.
    pub fn readable(&self, position: Position, now_ms: u64) -> Result<Option<(&Shelf, u64)>, Refusal> {
        let shelf = self.held(position)?;
        Ok((!shelf.expires_between(self.time_ms, now_ms)).then_some((shelf, now_ms.max(self.time_ms))))
    }

    /// The page that may have each of `names`, with its record drawn into the processor's cache. In these short
    /// loops the waits for memory overlap, where running the operations would take them one after another.
    pub fn warm_pages<'a>(
        &self,
        names: impl Iterator<Item = (Position, &'a [u8])>,
    ) -> SmallVec<[(Option<&Page>, &'a [u8]); BATCHES_AT_ONCE]> {
        let pages: SmallVec<_> =
            names.map(|(position, name)| (self.slot(position).shelf.table.page_of(name), name)).collect();
        let present = || pages.iter().filter_map(|&(page, name): &(Option<&Page>, _)| Some((page?, name)));
        black_box(present().fold(0, |all, (page, _)| all ^ page.touch_head()));
        let records: SmallVec<[_; BATCHES_AT_ONCE]> =
            present().filter_map(|(page, name)| page.likely_record(name)).collect();
        black_box(
            records.iter().fold(0, |all, bytes| all ^ bytes[0] ^ bytes[bytes.len() / 2] ^ bytes[bytes.len() - 1]),
        );
        pages
    }

    pub fn warm_for(&self, batches: &[Batch]) {
        if batches.len() >= 4 {
            let receipt = |batch: &Batch| Some(self.slot(batch.position).shelf.touch_receipt(batch.ticket?.client));
            black_box(batches.iter().filter_map(receipt).fold(0, |all, byte| all ^ byte));
            self.warm_pages(
                batches
                    .iter()
                    .flat_map(|batch| batch.ops.iter().flat_map(Op::names).map(|name| (batch.position, &name[..]))),
            );
        }
    }

    pub fn apply(&mut self, command: &Command) -> Result<Applied, Garbage> {
        let accepted = match command {
            Command::Run { time_ms, memory_full, batches } => {
                self.time_ms = self.time_ms.max(*time_ms);
                let moment = Moment { now_ms: self.time_ms, memory_full: *memory_full };
                let (mut batches, mut results) = (codec::decode_each(&batches.0), Vec::new());
                let mut some = Vec::with_capacity(BATCHES_AT_ONCE);
                loop {
                    batches.by_ref().take(BATCHES_AT_ONCE).try_for_each(|batch| batch.map(|batch| some.push(batch)))?;
                    if some.is_empty() {
                        return Ok(Applied::Ran(results));
                    }
                    self.warm_for(&some);
                    results.extend(some.drain(..).map(|batch| self.run(&batch, moment)));
                }
            }
            Command::Sweep { time_ms } => {
                self.time_ms = self.time_ms.max(*time_ms);
                let (now_ms, mut allowance) = (self.time_ms, EXPIRIES_PER_SWEEP);
                for position in Position::all() {
                    let slot = self.slot(position);
                    if slot.stage == Stage::Held && slot.shelf.needs_sweep(now_ms) {
                        self.change_shelf(position, |shelf| shelf.sweep(now_ms, &mut allowance));
                    }
                }
                true
            }
            Command::Fence { map_version } => {
                self.fence = self.fence.max(*map_version);
                self.fence == *map_version
            }
            Command::SetMap(map) => {
                let current = self.map.as_mut().filter(|current| current.version + 1 == map.version);
                current.map(|current| *current = map.clone()).is_some()
            }
            Command::HandOff { number, step } => self.hand_off(*number, step),
        };
        self.recount();
        Ok(if accepted { Applied::Done } else { Applied::Outdated })
    }

    fn run(&mut self, batch: &Batch, moment: Moment) -> BatchResult {
        self.held(batch.position)?;
        self.change_shelf(batch.position, |shelf| shelf.run(batch, moment))
    }

    fn change_shelf<T>(&mut self, position: Position, change: impl FnOnce(&mut Shelf) -> T) -> T {
        let shelf = &mut self.slots[position.index()].shelf;
        self.names -= shelf.names();
        self.bytes -= shelf.bytes();
        self.history_bytes -= shelf.history.change_bytes();
        let result = change(shelf);
        if std::mem::take(&mut shelf.has_news) {
            self.news.insert(position);
            shelf.history.shrink_to(HISTORY_BYTES.saturating_sub(self.history_bytes).max(HISTORY_BYTES / POSITIONS));
        }
        self.names += shelf.names();
        self.bytes += shelf.bytes();
        self.history_bytes += shelf.history.change_bytes();
        result
    }
}
