//! The queue of one client's operations on one position.
//!
//! A lane has one batch in flight at a time. That keeps its operations in order, and lets the position
//! make retries safe by remembering only each client's last batch.

use std::collections::VecDeque;
use std::time::Duration;

use namering_common::limits::CHUNK_BYTES;
use namering_common::message::{Batch, Refusal, Ticket};
use namering_common::op::{Op, Reply};
use namering_common::position::{Position, ServerId};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use crate::error::not_applied;
use crate::{Answer, Error, Path, Route};

/// How long a request is retried. With its last attempt, it ends within ten seconds.
pub(crate) const PATIENCE: Duration = Duration::from_secs(7);
/// Covers `PATIENCE` and some difference between the servers' clocks.
const TICKET_LIFE_MS: u64 = 10_000;
const IMMEDIATE_RETRIES: u32 = 2;
const LONGEST_PAUSE_MS: u64 = 32;

pub(crate) struct Submission {
    pub position: Position,
    pub route: Route,
    pub op: Op,
    pub caller: oneshot::Sender<Result<Answer<Reply>, Error>>,
    pub _room: OwnedSemaphorePermit,
}

#[derive(Default)]
pub(crate) struct Lane {
    queue: VecDeque<(Submission, Instant)>,
    flight: Option<Flight>,
    last_ticket: Option<Ticket>,
    /// The server to ask next, if it is not the owner by the map.
    pub server: Option<ServerId>,
}

/// The batch made of the first `ops` operations in the queue.
struct Flight {
    ops: usize,
    ticket: Option<Ticket>,
    failures: u32,
    /// An attempt may have reached the log.
    unsure: bool,
    cause: Option<Refusal>,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, submission: Submission, now: Instant) {
        self.queue.push_back((submission, now + PATIENCE));
    }

    /// The batch to send: the unanswered one again, or else a new one.
    pub fn batch(&mut self, client: u64, ring_ms: u64) -> (Batch, Route) {
        let Submission { position, route, .. } = self.queue[0].0;
        let flight = self.flight.get_or_insert_with(|| {
            let (mut ops, mut bytes, mut writes) = (0, 0, false);
            for (submission, _) in &self.queue {
                if submission.route != route || bytes >= CHUNK_BYTES {
                    break;
                }
                ops += 1;
                bytes += submission.op.weight();
                writes |= submission.op.writes();
            }
            // Deadlines never fall, so a receipt outlives every earlier batch that could still arrive.
            let (sequence, floor_ms) = self.last_ticket.map_or((0, 0), |last| (last.sequence + 1, last.deadline_ms));
            let ticket = Ticket { client, sequence, deadline_ms: floor_ms.max(ring_ms + TICKET_LIFE_MS) };
            self.last_ticket = Some(ticket);
            Flight { ops, ticket: writes.then_some(ticket), failures: 0, unsure: false, cause: None }
        });
        let ops = self.queue.iter().take(flight.ops).map(|(submission, _)| submission.op.clone()).collect();
        (Batch { position, ticket: flight.ticket, ops }, route)
    }

    pub fn answered(&mut self, replies: Vec<Reply>, path: &Path) {
        let sent = self.flight.take().map_or(0, |flight| flight.ops);
        for reply in replies.into_iter().take(sent) {
            let result = match reply {
                Reply::Rejected(rejection) => Err(rejection.into()),
                value => Ok(Answer { value, path: path.clone() }),
            };
            if let Some((submission, _)) = self.queue.pop_front() {
                let _ = submission.caller.send(result);
            }
        }
    }

    /// Notes a failed attempt, and returns how long to pause before the next.
    pub fn refused(&mut self, refusal: Refusal, now: Instant) -> Duration {
        let Some(flight) = &mut self.flight else { return Duration::ZERO };
        flight.failures += 1;
        flight.unsure |= matches!(refusal, Refusal::Unsure(_));
        let pause_ms = flight
            .failures
            .checked_sub(IMMEDIATE_RETRIES + 1)
            .map_or(0, |doublings| 2u64.saturating_pow(doublings).min(LONGEST_PAUSE_MS));
        let (late, denied) = (matches!(refusal, Refusal::Late { .. }), matches!(refusal, Refusal::Denied(_)));
        // A redirection says less about the cause than whatever came before it.
        if flight.cause.is_none() || !matches!(refusal, Refusal::Redirect(_)) {
            flight.cause = Some(refusal);
        }
        if denied || (late && flight.unsure) || self.queue[0].1 <= now {
            self.give_up(now);
        } else if late {
            self.flight = None;
        }
        Duration::from_millis(pause_ms)
    }

    /// Fails the batch in flight, and whatever has waited too long behind it.
    fn give_up(&mut self, now: Instant) {
        let Some(Flight { ops, unsure, cause: Some(cause), .. }) = self.flight.take() else { return };
        let overdue = self.queue.iter().take_while(|(_, deadline)| *deadline <= now).count();
        for (index, (submission, _)) in self.queue.drain(..ops.max(overdue)).enumerate() {
            let may_have_applied = index < ops && unsure && submission.op.writes();
            let error =
                if may_have_applied { Error::OutcomeUnknown(cause.to_string()) } else { not_applied(cause.clone()) };
            let _ = submission.caller.send(Err(error));
        }
    }
}
