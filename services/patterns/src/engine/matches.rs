//! Lists the matches that end at one event, by walking the graph only as far as it is asked to.

use std::sync::Arc;

use super::graph::{Graph, NodeId, Shape};
use crate::event::Event;

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// The position of the first event, even if SELECT hides it.
    pub first: u64,
    /// The position of the last event, even if SELECT hides it.
    pub last: u64,
    /// The selected events and their positions, ascending.
    pub events: Vec<(u64, Arc<Event>)>,
}

/// There may be exponentially many. Those left unread cost nothing.
pub struct Matches<'a> {
    pub(super) graph: &'a Graph,
    pub(super) horizon: i64,
    pub(super) last: u64,
    /// Branches still to walk, each with the length of `path` that leads to it.
    pub(super) pending: &'a mut Vec<(NodeId, usize)>,
    pub(super) path: Vec<(u64, &'a Arc<Event>)>,
    pub(super) listed: &'a mut u64,
}

impl Iterator for Matches<'_> {
    type Item = Match;

    #[inline]
    fn next(&mut self) -> Option<Match> {
        let (node, depth) = self.pending.pop()?;
        self.path.truncate(depth);
        *self.listed += 1;
        Some(self.walk_left(node))
    }
}

impl Matches<'_> {
    fn walk_left(&mut self, mut node: NodeId) -> Match {
        loop {
            match self.graph.node(node).shape {
                Shape::Union { left, right } => {
                    if self.graph.latest_start(right) >= self.horizon {
                        self.pending.push((right, self.path.len()));
                    }
                    node = left;
                }
                Shape::Extend { position, ref event, rest, .. } => {
                    self.path.push((position, event));
                    node = rest;
                }
                Shape::Start { position: first } => {
                    let events = self.path.iter().rev().map(|&(at, event)| (at, event.clone()));
                    return Match { first, last: self.last, events: events.collect() };
                }
            }
        }
    }
}
