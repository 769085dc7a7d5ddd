//! GETs straight from the replicas that this server leads. They are answered a few at a time, so that they
//! share one confirmation and their waits for memory overlap.

use std::ops::Range;

use futures_util::FutureExt;
use namering_common::limits::{CHUNK_BYTES, MAX_NAME_BYTES};
use namering_common::position::Position;
use tokio::time::Instant;

use super::value::Output;
use crate::node::Node;
use crate::state::Stage;

const GETS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Gets {
    names: Vec<u8>,
    spans: Vec<(Position, Range<usize>)>,
}

impl Gets {
    /// False if the GET must go the usual way.
    pub fn add(&mut self, name: &[u8]) -> bool {
        let fits = name.len() <= MAX_NAME_BYTES;
        if fits {
            self.spans.push((Position::of(name), self.names.len()..self.names.len() + name.len()));
            self.names.extend_from_slice(name);
        }
        fits
    }

    pub fn is_full(&self) -> bool {
        self.spans.len() >= GETS_AT_ONCE
    }

    fn each(&self) -> impl Iterator<Item = (Position, &[u8])> {
        self.spans.iter().map(|(position, span)| (*position, &self.names[span.clone()]))
    }

    /// Writes the replies, up to a chunk of them or the first that only the ring can give. The rest go to `ask_ring`.
    pub fn answer(&mut self, node: &Node, output: &mut Output, ask_ring: impl FnMut(&[u8])) {
        if !self.spans.is_empty() {
            let start = Instant::now();
            let answered = self.answer_locally(node, output);
            node.surroundings.counters.reads.add(answered, start.elapsed());
            self.each().skip(answered).map(|(_, name)| name).for_each(ask_ring);
            self.names.clear();
            self.spans.clear();
        }
    }

    fn answer_locally(&self, node: &Node, output: &mut Output) -> usize {
        if node.identity.read(|saved| saved.map.is_none()) {
            return 0;
        }
        let (replicas, first) = (node.replicas.running(), self.spans[0].0);
        let Some(replica) = replicas.iter().find(|replica| {
            replica.raft.is_leader()
                && replica.machine().slot(first).stage == Stage::Held
                // If the lease must first be renewed, the client does the waiting.
                && replica.confirm_lead().now_or_never() == Some(Ok(()))
        }) else {
            return 0;
        };
        let (machine, now_ms) = (replica.machine(), node.host().now_ms());
        // Asked first, because a refusal is put into words.
        let held = self.each().take_while(|&(position, _)| machine.slot(position).stage == Stage::Held);
        let enough_bytes = output.bytes.len() + CHUNK_BYTES;
        let answered = self.each().zip(machine.warm_pages(held)).map_while(|((position, _), (page, name))| {
            let (_, now_ms) = machine.readable(position, now_ms).ok()?.filter(|_| output.bytes.len() < enough_bytes)?;
            let record = page.and_then(|page| page.find(name)).filter(|(_, record)| record.is_live(now_ms));
            output.put_bulk(record.map(|(_, record)| record.value));
            Some(())
        });
        answered.count()
    }
}
