//! Runs one query over a sequence of events.
//!
//! Each active state of the [automaton] points into the [graph] of partial matches. An event moves
//! each state once, whatever number of partial matches it stands for, so the work for an event
//! depends on the query and not on the window. Memory is reclaimed in sweeps, spaced so that their
//! cost per event is constant too.

mod automaton;
mod checkpoint;
mod graph;
mod limits;
mod matches;
mod partitions;
mod rivals;
mod step;

use std::sync::Arc;

use smallvec::smallvec;

use crate::compile::{Clock, Query};
use crate::event::{Event, Value};
use crate::language::syntax::{Consumption, Strategy};
use automaton::{Automaton, LetterId, START};
pub use checkpoint::Checkpoint;
use checkpoint::Replay;
use graph::Graph;
pub use limits::{Limits, Statistics, Stopped};
pub use matches::{Match, Matches};
use partitions::Partitions;
use step::Step;

const MIN_BYTES_BETWEEN_SWEEPS: usize = 64 << 10;

/// Every event brings the next sweep this much nearer, so that a quiet query frees its memory too.
const IDLE_BYTES_PER_EVENT: usize = 8;

pub struct Engine {
    query: Query,
    limits: Limits,
    automaton: Automaton,
    graph: Graph,
    partitions: Partitions,
    step: Step,
    /// The highest clock seen.
    clock: i64,
    replay: Replay,
    sweep_at_bytes: usize,
    statistics: Statistics,
    stopped: Option<Stopped>,
}

impl Engine {
    pub fn new(query: Query, limits: Limits) -> Self {
        Self {
            automaton: Automaton::new(&query),
            query,
            limits,
            graph: Graph::default(),
            partitions: Partitions::default(),
            step: Step::default(),
            clock: i64::MIN,
            replay: Replay::default(),
            sweep_at_bytes: 0,
            statistics: Statistics::default(),
            stopped: None,
        }
    }

    /// Reads the next event, which must be of the query's schema, and gives the matches that end at
    /// it. Positions must rise from call to call. After an error, every call gives that error.
    pub fn push(&mut self, position: u64, event: &Arc<Event>) -> Result<Matches<'_>, Stopped> {
        if let Some(reason) = self.stopped {
            return Err(reason);
        }
        self.statistics.events += 1;
        self.step.ended.clear();
        let outcome = self.sweep_if_due().and_then(|()| self.read(position, event));
        self.statistics.work += std::mem::take(&mut self.automaton.work);
        if let Err(reason) = outcome {
            self.stopped = Some(reason);
            self.graph = Graph::default();
            self.partitions = Partitions::default();
            return Err(reason);
        }
        Ok(Matches {
            horizon: self.horizon(),
            graph: &self.graph,
            last: position,
            pending: &mut self.step.ended,
            path: Vec::new(),
            listed: &mut self.statistics.matches,
        })
    }

    /// Drops every partial match. For a gap in the input, across which a match could be wrong.
    pub fn forget(&mut self) {
        self.partitions.clear();
    }

    pub fn statistics(&self) -> Statistics {
        Statistics {
            states: self.automaton.state_count(),
            partitions: self.partitions.count(),
            memory_bytes: self.memory_bytes(),
            ..self.statistics
        }
    }

    fn read(&mut self, position: u64, event: &Arc<Event>) -> Result<(), Stopped> {
        let plan = &self.query.types[event.kind.0];
        let mut letter = None;
        if let Some(clock) = plan.clock
            && self.query.streams.contains(&event.stream)
        {
            let now = clock.read(position, event).unwrap_or(self.clock);
            self.statistics.late_events += u64::from(now < self.clock);
            self.clock = self.clock.max(now);
            self.automaton.work += plan.filters.steps_for(event);
            self.automaton.check(&self.limits)?;
            letter = self.automaton.letter(&self.query, event);
        }
        match (letter, &plan.key) {
            (Some(letter), _) => return self.advance(letter, position, event),
            (None, Some(key)) if self.query.strategy == Strategy::Strict => {
                self.partitions.table(key, &event.values).clear();
            }
            // Every partial match skips the event and stays where it is.
            _ => {}
        }
        Ok(())
    }

    fn advance(&mut self, letter: LetterId, position: u64, event: &Arc<Event>) -> Result<(), Stopped> {
        let horizon = self.horizon();
        let Self { query, limits, automaton, graph, step, .. } = self;
        let key = query.types[event.kind.0].key.as_ref().expect("a type in the pattern has a key");
        let table = self.partitions.table(key, &event.values);
        partitions::expire(table, graph, horizon);

        let opening = automaton.transition(query, START, letter);
        if (opening.shown.leads_anywhere() || opening.unshown.leads_anywhere()) && self.replay.may_start(position) {
            let start = graph.start(position, self.clock);
            step.follow(graph, smallvec![start], opening, (position, event));
        }
        automaton.work += table.len() as u64;
        automaton.check(limits)?;
        for (state, list) in table.drain(..) {
            let transition = automaton.transition(query, state, letter);
            automaton.check(limits)?;
            step.follow(graph, list, transition, (position, event));
        }
        let grown_bytes = step.finish(table);

        match query.consumption {
            Consumption::Any if !step.ended.is_empty() => self.partitions.clear(),
            Consumption::Partition if !step.ended.is_empty() => table.clear(),
            _ => {}
        }
        self.partitions.bytes += grown_bytes;
        Ok(())
    }

    /// The earliest clock at which a match that ends now may start.
    fn horizon(&self) -> i64 {
        self.query.window_length.map_or(i64::MIN, |length| self.clock.saturating_sub(length - 1))
    }

    fn memory_bytes(&self) -> usize {
        self.graph.bytes + self.partitions.bytes
    }

    fn sweep(&mut self) {
        let horizon = self.horizon();
        self.partitions.expire(&self.graph, horizon);
        self.graph.collect(horizon, |visit| self.partitions.roots().for_each(visit));
    }

    fn sweep_if_due(&mut self) -> Result<(), Stopped> {
        self.sweep_at_bytes = self.sweep_at_bytes.saturating_sub(IDLE_BYTES_PER_EVENT);
        if self.memory_bytes() < self.sweep_at_bytes {
            return Ok(());
        }
        self.sweep();
        let (live, limit) = (self.memory_bytes(), self.limits.memory_bytes);
        if live > limit {
            return Err(Stopped::Memory(limit));
        }
        self.sweep_at_bytes = live + (3 * live).min(limit / 2).max(MIN_BYTES_BETWEEN_SWEEPS);
        Ok(())
    }
}

impl Clock {
    fn read(self, position: u64, event: &Event) -> Option<i64> {
        match self {
            Self::Position => position.try_into().ok(),
            Self::Time => Some(event.time_ms),
            Self::Attribute(index) => Some(event.values.get(index).and_then(Value::number)?.truncated()),
        }
    }
}
