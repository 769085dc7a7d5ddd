//! Moves the active states of one partition over one event.

use std::sync::Arc;

use smallvec::smallvec;

use super::automaton::{StateId, Transition};
use super::graph::{Graph, NodeId, UnionList};
use super::partitions::{Table, table_bytes};
use crate::event::Event;

/// Builds a partition's next table. It is kept between events to reuse its buffers.
#[derive(Default)]
pub struct Step {
    next: Table,
    /// For each state, its place in `next`. Stale unless the entry there names that state.
    places: Vec<u32>,
    /// The matches that end at this event, as [`Matches`](super::Matches) walks them.
    pub ended: Vec<(NodeId, usize)>,
}

impl Step {
    /// Sends the partial matches in `list` along `transition`. Lists must come by falling latest
    /// start, which then holds for the next table too.
    #[inline]
    pub fn follow(
        &mut self,
        graph: &mut Graph,
        list: UnionList,
        Transition { shown, unshown }: Transition,
        (position, event): (u64, &Arc<Event>),
    ) {
        if shown.leads_anywhere() {
            let rest = graph.merge(&list);
            let extended = graph.extend(rest, position, event);
            if shown.ends_match {
                self.ended.push((extended, 0));
            }
            if let Some(state) = shown.next {
                self.enter(graph, state, smallvec![extended]);
            }
        }
        if unshown.ends_match {
            self.ended.push((graph.merge(&list), 0));
        }
        if let Some(state) = unshown.next {
            self.enter(graph, state, list);
        }
    }

    /// Puts the finished table in place of `emptied`, and says by how many bytes that grew.
    pub fn finish(&mut self, emptied: &mut Table) -> usize {
        let bytes_before = table_bytes(emptied);
        // A swap would hand one partition's large buffer to every other in turn.
        emptied.append(&mut self.next);
        table_bytes(emptied) - bytes_before
    }

    #[inline]
    fn enter(&mut self, graph: &mut Graph, state: StateId, list: UnionList) {
        if self.places.len() <= state as usize {
            self.places.resize(state as usize + 1, 0);
        }
        let place = &mut self.places[state as usize];
        match self.next.get_mut(*place as usize) {
            Some((present, others)) if *present == state => {
                let merged = graph.merge(&list);
                graph.insert(others, merged);
            }
            _ => {
                *place = self.next.len() as u32;
                self.next.push((state, list));
            }
        }
    }
}
