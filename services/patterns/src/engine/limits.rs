//! What a query may cost, and what it has cost.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// A query that passes one of these is stopped for good.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Memory for partial matches, with their events and partitions.
    pub memory_bytes: usize,
    /// Memory for the states of the automaton.
    pub automaton_bytes: usize,
    /// Steps for one event. Each part of a filter and each active state is a step. Building a new
    /// state takes more, as does LIKE on a long string.
    pub work_per_event: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 1 << 30, automaton_bytes: 16 << 20, work_per_event: 10_000_000 }
    }
}

/// Which limit stopped a query.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Stopped {
    #[error("its partial matches need more than {0} bytes; add or shorten WITHIN")]
    Memory(usize),
    #[error("its automaton needs more than {0} bytes; simplify the pattern")]
    Automaton(usize),
    #[error("one event needs more than {0} steps; simplify the pattern or its filters")]
    Work(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub events: u64,
    /// Events whose clock was behind an earlier one's, and which took that one's instead.
    pub late_events: u64,
    /// Matches taken from [`Matches`](super::Matches).
    pub matches: u64,
    /// Steps over all events, as [`Limits::work_per_event`] counts them.
    pub work: u64,
    pub states: usize,
    /// This and `memory_bytes` include what has expired but is not yet freed.
    pub partitions: usize,
    pub memory_bytes: usize,
}

impl Display for Statistics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { events, late_events, matches, work, states, partitions, memory_bytes } = self;
        write!(
            out,
            "events={events} late_events={late_events} matches={matches} work={work} \
             states={states} partitions={partitions} memory_bytes={memory_bytes}"
        )
    }
}
