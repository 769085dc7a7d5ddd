//! Gathers writes into log entries. An entry costs as much as a hundred writes, so each should be large.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use namering_common::limits::CHUNK_BYTES;
use namering_common::message::{Batch, BatchResult};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::replica::{COMMIT_WAIT, Replica};
use crate::state::{Applied, Command, Packed};

const QUEUED_PROPOSALS: usize = 1024;
/// An entry that is not full waits for all earlier ones, and grows meanwhile.
const FULL_ENTRIES_IN_FLIGHT: usize = 3;
/// After a quicker commit, a pause would be shorter than a timer can measure.
const SLOW_COMMIT: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

struct Proposal {
    batches: Vec<Batch>,
    caller: oneshot::Sender<Vec<BatchResult>>,
}

pub struct Proposals(mpsc::Sender<Proposal>);

pub struct Queue(mpsc::Receiver<Proposal>);

/// The next entry.
#[derive(Default)]
struct Draft {
    proposals: Vec<Proposal>,
    batches: usize,
    bytes: usize,
}

/// Callers that were just answered often write again at once. When commits are slow, it pays to wait for them.
struct Pause {
    for_batches: usize,
    until: Instant,
}

impl Proposals {
    pub fn new() -> (Proposals, Queue) {
        let (sender, queue) = mpsc::channel(QUEUED_PROPOSALS);
        (Proposals(sender), Queue(queue))
    }

    /// Empty if the outcome is not known in time.
    pub async fn run(&self, batches: Vec<Batch>) -> Vec<BatchResult> {
        let (caller, results) = oneshot::channel();
        let committed = async {
            self.0.send(Proposal { batches, caller }).await.ok()?;
            results.await.ok()
        };
        timeout(COMMIT_WAIT, committed).await.ok().flatten().unwrap_or_default()
    }
}

impl Queue {
    pub async fn fill_entries(mut self, replica: Arc<Replica>) {
        let (mut draft, mut in_flight, mut pause) = (Draft::default(), FuturesUnordered::new(), None::<Pause>);
        loop {
            while !draft.is_full()
                && let Ok(proposal) = self.0.try_recv()
            {
                draft.add(proposal);
            }
            pause.take_if(|pause| draft.batches >= pause.for_batches || Instant::now() >= pause.until);
            let is_due = match draft.is_full() {
                true => in_flight.len() < FULL_ENTRIES_IN_FLIGHT,
                false => draft.batches > 0 && in_flight.is_empty() && pause.is_none(),
            };
            if is_due {
                in_flight.push(std::mem::take(&mut draft).commit(&replica));
                continue;
            }
            let until = pause.as_ref().filter(|_| draft.batches > 0).map(|pause| pause.until);
            tokio::select! {
                biased;
                Some((answered, took)) = in_flight.next() => {
                    pause = (took > SLOW_COMMIT).then(|| Pause {
                        for_batches: draft.batches + answered * 3 / 4,
                        until: Instant::now() + LONGEST_PAUSE.min(took / 2),
                    });
                }
                Some(proposal) = self.0.recv(), if !draft.is_full() => draft.add(proposal),
                () = sleep_until(until.unwrap_or_else(Instant::now)), if until.is_some() => {}
                else => return,
            }
        }
    }
}

impl Draft {
    fn add(&mut self, proposal: Proposal) {
        self.batches += proposal.batches.len();
        self.bytes += proposal.batches.iter().map(Batch::weight).sum::<usize>();
        self.proposals.push(proposal);
    }

    fn is_full(&self) -> bool {
        self.bytes >= CHUNK_BYTES
    }

    /// Answers the callers. Returns how many batches they had, and how long it took.
    async fn commit(mut self, replica: &Replica) -> (usize, Duration) {
        self.proposals.retain(|proposal| !proposal.caller.is_closed());
        let memory_full = replica.surroundings.memory_full.load(Relaxed)
            || replica.followers.lock().values().any(|follower| follower.vitals.memory_full);
        let batches = Packed::of(self.proposals.iter().flat_map(|proposal| &proposal.batches));
        let callers = self.proposals.into_iter().map(|proposal| (proposal.caller, proposal.batches.len()));
        let callers: Vec<_> = callers.collect();
        let (start, time_ms) = (Instant::now(), replica.surroundings.host.now_ms());
        let mut results = match replica.commit(Command::Run { time_ms, memory_full, batches }).await {
            Ok(Applied::Ran(results)) => results,
            Ok(_) => Vec::new(),
            Err(refusal) => vec![Err(refusal); self.batches],
        }
        .into_iter();
        for (caller, count) in callers {
            let _ = caller.send(results.by_ref().take(count).collect());
        }
        (self.batches, start.elapsed())
    }
}
