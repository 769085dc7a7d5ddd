//! The messages of one topic, in order.
//!
//! Replicas may pack the same messages into different runs, so no answer depends on where a run ends.

use std::collections::VecDeque;

use bytes::Bytes;
use namering_common::limits::CHUNK_BYTES;
use namering_common::run::{MESSAGE_OVERHEAD_BYTES, OpenRun, Run};
use namering_common::topic::Sequence;

/// A run is sealed at this size, and a message of this size is a run by itself.
const RUN_BYTES: usize = 16 << 10;

pub struct Messages {
    /// Each with the sequence number of its first message.
    sealed: VecDeque<(Sequence, Run)>,
    open: OpenRun,
    next: Sequence,
    bytes: usize,
}

impl Messages {
    pub fn starting_at(next: Sequence) -> Messages {
        Messages { sealed: VecDeque::new(), open: OpenRun::default(), next, bytes: 0 }
    }

    pub fn first(&self) -> Sequence {
        self.sealed.front().map_or(self.first_open(), |&(first, _)| first)
    }

    fn first_open(&self) -> Sequence {
        self.next - self.open.count() as u64
    }

    pub fn next(&self) -> Sequence {
        self.next
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn oldest_ms(&self) -> Option<u64> {
        let sealed = self.sealed.front().and_then(|(_, run)| run.times_and_lengths().next());
        sealed.or_else(|| self.open.times_and_lengths().next()).map(|(time_ms, _)| time_ms)
    }

    pub fn push(&mut self, time_ms: u64, body: &Bytes) {
        if body.len() >= RUN_BYTES {
            return self.push_run(Run::single(time_ms, body.clone()));
        }
        self.open.push(time_ms, body);
        self.next += 1;
        self.bytes += body.len() + MESSAGE_OVERHEAD_BYTES;
        if self.open.bytes() >= RUN_BYTES {
            self.seal();
        }
    }

    pub fn push_run(&mut self, run: Run) {
        self.seal();
        let first = self.next;
        self.next += run.count() as u64;
        self.bytes += run.weight();
        self.sealed.push_back((first, run));
    }

    fn seal(&mut self) {
        let (first, open) = (self.first_open(), std::mem::take(&mut self.open));
        self.sealed.extend(open.last(open.count()).map(|run| (first, run)));
    }

    pub fn drop_oldest(&mut self) {
        if self.sealed.is_empty() {
            self.seal();
        }
        let Some((first, run)) = self.sealed.front_mut() else { return };
        self.bytes -= run.weight();
        run.skip(1);
        self.bytes += run.weight();
        *first += 1;
        if run.count() == 0 {
            self.sealed.pop_front();
        }
    }

    /// Every message from `from` onwards.
    pub fn runs(&self, from: Sequence) -> impl Iterator<Item = Run> {
        let start = self.sealed.partition_point(|(first, run)| first + run.count() as u64 <= from);
        let sealed = self.sealed.range(start..).map(move |(first, run)| {
            let mut run = run.clone();
            run.skip(from.saturating_sub(*first) as usize);
            run
        });
        let open = self.next.saturating_sub(from.max(self.first_open())) as usize;
        sealed.chain(std::iter::once(open).filter_map(|count| self.open.last(count)))
    }

    /// About a chunk of messages from `from` onwards.
    pub fn read(&self, from: Sequence) -> Vec<Run> {
        let (mut runs, mut bytes) = (Vec::new(), 0);
        for mut run in self.runs(from) {
            if bytes + run.weight() >= CHUNK_BYTES {
                let fits = |&(_, length): &(u64, usize)| {
                    let before = bytes;
                    bytes += length + MESSAGE_OVERHEAD_BYTES;
                    before < CHUNK_BYTES
                };
                run.truncate(run.times_and_lengths().take_while(fits).count());
                runs.push(run);
                break;
            }
            bytes += run.weight();
            runs.push(run);
        }
        runs
    }

    /// The first message published at or after `time_ms`.
    pub fn since(&self, time_ms: u64) -> Sequence {
        let is_earlier = |&(published_ms, _): &(u64, usize)| published_ms < time_ms;
        let started = self.sealed.partition_point(|(_, run)| run.times_and_lengths().take(1).all(|m| is_earlier(&m)));
        let from = started.checked_sub(1).map_or(self.first(), |last| self.sealed[last].0);
        let earlier = self.runs(from).take(2).map(|run| run.times_and_lengths().take_while(is_earlier).count());
        from + earlier.sum::<usize>() as u64
    }
}
