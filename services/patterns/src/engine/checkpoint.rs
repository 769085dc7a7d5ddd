//! Rebuilds an engine from its input, with a small note in place of a copy of its state.
//!
//! Partial matches that start at different events never affect each other, except by consumption:
//! rivals share their start. So it is enough to note the events at which the surviving ones start,
//! and to read the input again from the first of those, letting no other event start one.
//!
//! The first position alone would not do. Under CONSUME BY PARTITION, a match that started before it
//! may have consumed later events, which would then match a second time.

use std::mem::replace;

use serde::{Deserialize, Serialize};

use super::{Engine, Limits};
use crate::Query;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    next: u64,
    /// The clock at `first_needed`.
    clock: i64,
    /// Each start as its distance from the one before, or from 0, which keeps the numbers short.
    starts: Vec<u64>,
}

impl Checkpoint {
    /// Of an engine that has read nothing, and begins at `position`.
    pub fn beginning_at(position: u64) -> Self {
        Self { next: position, clock: i64::MIN, starts: Vec::new() }
    }

    /// The first position that had not been read.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// The position from which a resumed engine must be given the input.
    pub fn first_needed(&self) -> u64 {
        self.starts.first().copied().unwrap_or(self.next)
    }
}

/// The part of the input that a resumed engine reads for the second time.
#[derive(Default)]
pub(super) struct Replay {
    end: u64,
    starts: Vec<u64>,
}

impl Replay {
    #[inline]
    pub fn may_start(&self, position: u64) -> bool {
        position >= self.end || self.starts.binary_search(&position).is_ok()
    }
}

impl Engine {
    /// `next` is the first position that has not been pushed. It takes as long as a sweep, and gives
    /// `None` while a resumed engine has not yet reached its own checkpoint.
    pub fn checkpoint(&mut self, next: u64) -> Option<Checkpoint> {
        if next < self.replay.end {
            return None;
        }
        self.sweep();
        let clock = self.graph.starts().next().map_or(self.clock, |(_, clock)| clock);
        let distances = self.graph.starts().scan(0, |before, (start, _)| Some(start - replace(before, start)));
        Some(Checkpoint { next, clock, starts: distances.collect() })
    }

    /// Once it has been given the same events again, from [`Checkpoint::first_needed`] up to where
    /// the checkpoint was taken, it finds what the first engine would have found. Until then its
    /// matches are some of those that the first one gave.
    pub fn resume(query: Query, limits: Limits, checkpoint: &Checkpoint) -> Self {
        let starts = checkpoint.starts.iter().scan(0u64, |position, &distance| {
            *position = position.saturating_add(distance);
            Some(*position)
        });
        let replay = Replay { end: checkpoint.next, starts: starts.collect() };
        Self { clock: checkpoint.clock, replay, ..Self::new(query, limits) }
    }
}
