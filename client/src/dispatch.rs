//! The task behind a client: it gathers the lanes that are ready into one request for each server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use namering_common::limits::CHUNK_BYTES;
use namering_common::message::{Answers, Batch, Refusal, Request};
use namering_common::position::{POSITIONS, Position, ServerId};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::lane::{Lane, Submission};
use crate::ring::Ring;
use crate::{Path, Route};

/// Servers give up on an attempt sooner. This bounds one that lives but never answers.
const ATTEMPT_WAIT: Duration = Duration::from_millis(2800);
const REFRESH_PAUSE: Duration = Duration::from_millis(10);

enum Event {
    Answered { server: ServerId, positions: Vec<Position>, answers: Result<Answers, Refusal> },
    Paused(Vec<Position>),
    Refreshed,
}

pub(crate) struct Dispatcher {
    ring: Arc<Ring>,
    client: u64,
    lanes: Vec<Lane>,
    /// Lanes with work that are neither in flight nor pausing.
    ready: Vec<Position>,
    events: FuturesUnordered<BoxFuture<'static, Event>>,
    refreshing: bool,
    map_version: u64,
}

impl Dispatcher {
    pub fn new(ring: Arc<Ring>, client: u64) -> Dispatcher {
        let lanes = (0..POSITIONS).map(|_| Lane::default()).collect();
        let map_version = ring.map().version;
        Dispatcher {
            ring,
            client,
            lanes,
            ready: Vec::new(),
            events: FuturesUnordered::new(),
            refreshing: false,
            map_version,
        }
    }

    /// Runs until every clone of the client is gone and its last request has ended.
    pub async fn run(mut self, mut submissions: mpsc::UnboundedReceiver<Submission>) {
        let mut arrived = Vec::new();
        loop {
            tokio::select! {
                biased;
                Some(event) = self.events.next() => self.handle(event),
                1.. = submissions.recv_many(&mut arrived, usize::MAX) => {}
                else => return,
            }
            while let Some(Some(event)) = self.events.next().now_or_never() {
                self.handle(event);
            }
            let now = Instant::now();
            for submission in arrived.drain(..) {
                let lane = &mut self.lanes[submission.position.index()];
                if lane.is_empty() {
                    self.ready.push(submission.position);
                }
                lane.push(submission, now);
            }
            self.send_ready(now);
        }
    }

    fn send_ready(&mut self, now: Instant) {
        let (map, ring_ms) = (self.ring.map(), self.ring.now_ms(now));
        let mut reachable = BTreeMap::new();
        // Reads travel apart from writes, so that they do not wait for the disk.
        let mut requests: BTreeMap<(ServerId, bool), (Vec<Batch>, usize)> = BTreeMap::new();
        for position in std::mem::take(&mut self.ready) {
            let lane = &mut self.lanes[position.index()];
            let (batch, route) = lane.batch(self.client, ring_ms);
            if route == Route::Walk {
                self.send(
                    self.ring.reachable(self.ring.home),
                    vec![position],
                    Request::Walk { batch, path: Vec::new() },
                );
                continue;
            }
            let wanted = *lane.server.get_or_insert_with(|| map.owner(position));
            let server = *reachable.entry(wanted).or_insert_with(|| self.ring.reachable(wanted));
            let (batches, bytes) = requests.entry((server, batch.ticket.is_some())).or_default();
            *bytes += batch.weight();
            batches.push(batch);
            if *bytes >= CHUNK_BYTES {
                *bytes = 0;
                self.send_direct(server, std::mem::take(batches));
            }
        }
        for ((server, _), (batches, _)) in requests.into_iter().filter(|(_, (batches, _))| !batches.is_empty()) {
            self.send_direct(server, batches);
        }
    }

    fn send_direct(&mut self, server: ServerId, batches: Vec<Batch>) {
        self.send(server, batches.iter().map(|batch| batch.position).collect(), Request::Direct(batches));
    }

    fn send(&mut self, server: ServerId, positions: Vec<Position>, request: Request) {
        let ring = self.ring.clone();
        self.events.push(Box::pin(async move {
            let answers = ring.ask_within(ATTEMPT_WAIT, server, request).await;
            Event::Answered { server, positions, answers }
        }));
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Answered { server, positions, answers } => self.handle_answers(server, positions, answers),
            Event::Paused(positions) => self.ready.extend(positions),
            Event::Refreshed => {
                self.refreshing = false;
                let version = self.ring.map().version;
                if std::mem::replace(&mut self.map_version, version) != version {
                    self.lanes.iter_mut().for_each(|lane| lane.server = None);
                }
            }
        }
    }

    fn handle_answers(&mut self, server: ServerId, positions: Vec<Position>, answers: Result<Answers, Refusal>) {
        let (results, path) = match answers {
            Ok(answers) if answers.results.len() == positions.len() && !answers.path.is_empty() => {
                if answers.map_version > self.map_version {
                    self.refresh(answers.path.first().copied());
                }
                (answers.results, Path::new(answers.path))
            }
            failed => {
                self.refresh(None);
                let refusal = failed.err().unwrap_or(Refusal::Unsure("the reply does not fit the request".into()));
                (vec![Err(refusal); positions.len()], Path::new(vec![server]))
            }
        };
        let now = Instant::now();
        let mut paused: BTreeMap<Duration, Vec<Position>> = BTreeMap::new();
        for (position, result) in positions.into_iter().zip(results) {
            let lane = &mut self.lanes[position.index()];
            let pause = match result {
                Ok(replies) => {
                    lane.server = Some(path.server());
                    lane.answered(replies, &path);
                    Duration::ZERO
                }
                Err(refusal) => {
                    match refusal {
                        Refusal::Busy(_) => {}
                        Refusal::Late { now_ms } => self.ring.saw_time(now_ms),
                        _ => lane.server = Some(refusal.whom_to_ask_after(server)),
                    }
                    lane.refused(refusal, now)
                }
            };
            match pause {
                _ if lane.is_empty() => {}
                Duration::ZERO => self.ready.push(position),
                _ => paused.entry(pause).or_default().push(position),
            }
        }
        for (pause, positions) in paused {
            self.events.push(Box::pin(sleep(pause).map(|()| Event::Paused(positions))));
        }
    }

    fn refresh(&mut self, source: Option<ServerId>) {
        if std::mem::replace(&mut self.refreshing, true) {
            return;
        }
        let ring = self.ring.clone();
        self.events.push(Box::pin(async move {
            let _ = timeout(ATTEMPT_WAIT, ring.refresh(source)).await;
            sleep(REFRESH_PAUSE).await;
            Event::Refreshed
        }));
    }
}
