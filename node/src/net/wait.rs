//! Holds a read until it has something to say. This is how changes and messages are pushed.
//!
//! The reader keeps its own place and asks again when it is ready, so the server queues nothing for it.

use std::time::Duration;

use futures_util::future::select_all;
use namering_common::message::{Answers, Batch, BatchResult, Refusal};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, timeout_at};

use super::listen::{Outgoing, reply};
use crate::node::Node;

/// Also bounds how long a reader stays with a server that has been cut off from its group.
const HOLD: Duration = Duration::from_secs(2);
/// The reads that one server holds. They have room of their own, so that they never keep a write out.
const WAITING_BYTES: usize = 128 << 20;
const BYTES_PER_WAIT: usize = 2 << 10;

pub struct WaitingRoom(Semaphore);

impl Default for WaitingRoom {
    fn default() -> WaitingRoom {
        WaitingRoom(Semaphore::new(WAITING_BYTES))
    }
}

impl WaitingRoom {
    fn seat(&self, batches: &[Batch]) -> Result<SemaphorePermit<'_>, Refusal> {
        let bytes = BYTES_PER_WAIT + batches.iter().map(Batch::weight).sum::<usize>();
        let seat = self.0.try_acquire_many(bytes.try_into().unwrap_or(u32::MAX));
        seat.map_err(|_| Refusal::Busy("too many watchers and subscribers are waiting".into()))
    }
}

fn is_quiet(batch: &Batch, result: &BatchResult) -> bool {
    matches!((&batch.ops[..], result.as_deref()), ([op], Ok([reply])) if !reply.is_news_for(op))
}

impl Node {
    /// Answers as `direct` does, once any batch has news or is refused, or after a while.
    pub async fn wait(&self, batches: Vec<Batch>) -> Result<Answers, Refusal> {
        let _seat = self.waiting.seat(&batches)?;
        self.hold(&batches).await
    }

    /// As `wait`, for a caller whose connection is written from `replies`.
    pub async fn wait_and_reply(&self, call: u64, batches: Vec<Batch>, replies: mpsc::Sender<Outgoing>) {
        let _seat = match self.waiting.seat(&batches) {
            Ok(seat) => seat,
            Err(refusal) => return drop(replies.try_send(reply(call, Err::<(), _>(refusal)).into())),
        };
        let answers = self.hold(&batches).await;
        // Until its turn on the connection comes, an answer shares its messages with the topic.
        if let Ok(turn) = replies.reserve().await {
            turn.send(reply(call, answers).into());
        }
    }

    async fn hold(&self, batches: &[Batch]) -> Result<Answers, Refusal> {
        if batches.is_empty() || batches.iter().any(|batch| batch.ticket.is_some()) {
            return Err(Refusal::Denied("only reads can wait".into()));
        }
        let (give_up, mut last_quiet) = (Instant::now() + HOLD, None);
        loop {
            let (map, replicas) = (self.member_map()?, self.replicas.running());
            // Listening starts before the read, so that nothing slips in between.
            let bells = batches.iter().filter_map(|batch| {
                let holder = self.holder(&map, &replicas, batch.position).ok()?;
                Some(Box::pin(replicas[holder].bell(batch.position).notified()))
            });
            let bells: Vec<_> = bells.collect();
            let answers = Box::pin(self.direct(batches.to_vec())).await?;
            // A reader that heard only how each of its waits ended would take a run of hand-offs for an outage.
            if let Some(served) = last_quiet.filter(|_| answers.results.iter().any(Result::is_err)) {
                return Ok(served);
            }
            let quiet = batches.iter().zip(&answers.results).all(|(batch, result)| is_quiet(batch, result));
            let may_wait = quiet && bells.len() == batches.len() && Instant::now() < give_up;
            if !may_wait || timeout_at(give_up, select_all(bells)).await.is_err() {
                return Ok(answers);
            }
            last_quiet = Some(answers);
        }
    }
}
