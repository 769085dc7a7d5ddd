//! Waits for news at many positions, with requests held open at the servers that have them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared, WeakShared};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use namering_common::codec;
use namering_common::limits::LEASE_MS;
use namering_common::message::{Answers, Batch, BatchResult, Refusal, Request};
use namering_common::op::{Op, Reply};
use namering_common::position::{Position, ServerId};
use tokio::time::{Instant, sleep, timeout};

use crate::Error;
use crate::error::not_applied;
use crate::lane::PATIENCE;
use crate::ring::{Attempt, Ring};

/// A lease outlives two renewals that fail.
pub(crate) const RENEW_EVERY: Duration = Duration::from_millis(LEASE_MS / 4);
/// Servers hold a request for less than this.
const ATTEMPT_WAIT: Duration = Duration::from_secs(4);
const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// One piece of news makes the server read, and the client ask again, every position of its request.
const POSITIONS_PER_REQUEST: usize = 32;
const LONGEST_PAUSE_MS: u64 = 128;

#[derive(Clone, Copy)]
struct Spot {
    position: Position,
    /// The server to ask, if it is not the owner by the map.
    server: Option<ServerId>,
    failures: u32,
    failing_since: Option<Instant>,
}

type Round = (ServerId, Vec<(Spot, BatchResult)>);

/// Takes an attempt out of [`Ring::held`] when it is answered or abandoned.
struct Holding(Arc<Ring>, Vec<u8>);

impl Drop for Holding {
    fn drop(&mut self) {
        self.0.held.lock().remove(&self.1);
    }
}

pub(crate) struct Waits {
    ring: Arc<Ring>,
    unasked: Vec<Spot>,
    rounds: FuturesUnordered<BoxFuture<'static, Round>>,
    /// One outage fails many requests, and is not reported for each.
    reported: Option<Instant>,
}

impl Waits {
    pub fn new(ring: Arc<Ring>, positions: impl IntoIterator<Item = Position>) -> Waits {
        let spot = |position| Spot { position, server: None, failures: 0, failing_since: None };
        Waits {
            ring,
            unasked: positions.into_iter().map(spot).collect(),
            rounds: FuturesUnordered::new(),
            reported: None,
        }
    }

    /// The replies to one request, with news or without. Nothing is lost if this is cancelled or fails.
    pub async fn next(&mut self, read: impl Fn(Position) -> Op) -> Result<Vec<(Position, Reply)>, Error> {
        self.ask(read);
        let (server, results) = self.rounds.next().await.expect("every position is being asked for");
        let (now, mut replies, mut answered, mut failure) = (Instant::now(), Vec::new(), Vec::new(), None);
        for (mut spot, result) in results {
            match result.map(|mut replies| replies.pop()) {
                Ok(reply) => {
                    spot = Spot { server: Some(server), failures: 0, failing_since: None, ..spot };
                    // What did not fit in this answer goes first in the next.
                    if reply.is_some() { &mut answered } else { &mut self.unasked }.push(spot);
                    replies.extend(reply.map(|reply| (spot.position, reply)));
                }
                Err(refusal) => {
                    spot.failures += 1;
                    spot.server = Some(refusal.whom_to_ask_after(server));
                    let since = *spot.failing_since.get_or_insert(now);
                    let overdue = now >= since.max(self.reported.unwrap_or(since)) + PATIENCE;
                    if overdue || matches!(refusal, Refusal::Denied(_)) {
                        (self.reported, failure) = (Some(now), Some(refusal));
                    }
                    self.unasked.push(spot);
                }
            }
        }
        self.unasked.extend(answered);
        // The replies are only reads, and their positions are asked again.
        failure.map_or(Ok(replies), |refusal| Err(not_applied(refusal)))
    }

    fn ask(&mut self, read: impl Fn(Position) -> Op) {
        let map = self.ring.map();
        let mut reachable = BTreeMap::new();
        let mut groups: BTreeMap<(ServerId, u64), Vec<Spot>> = BTreeMap::new();
        for spot in self.unasked.drain(..) {
            let wanted = spot.server.unwrap_or_else(|| map.owner(spot.position));
            let server = *reachable.entry(wanted).or_insert_with(|| self.ring.reachable(wanted));
            let pause_ms = (2u64.saturating_pow(spot.failures) / 4).min(LONGEST_PAUSE_MS);
            groups.entry((server, pause_ms)).or_default().push(spot);
        }
        let requests = groups
            .iter()
            .flat_map(|(key, spots)| spots.chunks(POSITIONS_PER_REQUEST).map(|some| (*key, some.to_vec())));
        for ((server, pause_ms), spots) in requests {
            let batch = |spot: &Spot| Batch { position: spot.position, ticket: None, ops: vec![read(spot.position)] };
            let (ring, request) = (self.ring.clone(), Request::Wait(spots.iter().map(batch).collect()));
            self.rounds.push(Box::pin(async move {
                if pause_ms > 0 {
                    sleep(Duration::from_millis(pause_ms)).await;
                }
                let results = match shared_attempt(&ring, server, request).await {
                    Ok(answers) if answers.results.len() == spots.len() => answers.results,
                    Ok(_) => vec![Err(Refusal::Unsure("the reply does not fit the request".into())); spots.len()],
                    Err(refusal) => vec![Err(refusal); spots.len()],
                };
                (server, spots.into_iter().zip(results).collect())
            }));
        }
    }
}

/// Readers that wait for the same thing share one request, and so the bytes of its answer.
fn shared_attempt(ring: &Arc<Ring>, server: ServerId, request: Request) -> Shared<Attempt> {
    let key = codec::encode(&(server, &request));
    let mut held = ring.held.lock();
    held.get(&key).and_then(WeakShared::upgrade).unwrap_or_else(|| {
        let holding = Holding(ring.clone(), key.clone());
        let shared = async move {
            let answers = attempt(&holding.0, server, request).await;
            drop(holding);
            answers
        };
        let shared = shared.boxed().shared();
        held.extend(shared.downgrade().map(|weak| (key, weak)));
        shared
    })
}

/// Asks once, and fetches the map if the answer suggests that it has changed.
async fn attempt(ring: &Ring, server: ServerId, request: Request) -> Result<Answers, Refusal> {
    let answers = ring.ask_within(ATTEMPT_WAIT, server, request).await;
    if !answers.as_ref().is_ok_and(|answers| answers.map_version <= ring.map().version) {
        let _ = timeout(REFRESH_WAIT, ring.refresh(answers.is_ok().then_some(server))).await;
    }
    answers
}
