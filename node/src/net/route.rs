//! Takes a request to the replica that holds its position, or on to the next server.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use namering_common::frame::Channel;
use namering_common::limits::{MAX_OP_BYTES, MAX_REQUEST_BYTES};
use namering_common::map::RingMap;
use namering_common::message::{Answers, Batch, BatchResult, Directions, Refusal, Request};
use namering_common::op::{Op, Reply};
use namering_common::position::{POSITIONS, Position, ServerId};
use tokio::time::{Instant, sleep, timeout};

use crate::node::Node;
use crate::raft::Replica;
use crate::state::Stage;

/// How long a walk waits at a position that is being handed over.
const FROZEN_WAIT: Duration = Duration::from_millis(500);
/// How long a walk waits for a sign of life from a server that failed last time.
const SUSPECT_WAIT: Duration = Duration::from_millis(100);

fn check(batch: &Batch) -> Result<(), Refusal> {
    batch
        .ops
        .iter()
        .try_for_each(|op| op.check(batch.position))
        .map_err(|rejection| Refusal::Denied(rejection.to_string()))?;
    if batch.ticket.is_none() && batch.ops.iter().any(Op::writes) {
        return Err(Refusal::Denied("a write needs a ticket".into()));
    }
    Ok(())
}

impl Node {
    pub fn directions(&self) -> Result<Directions, Refusal> {
        let mut map = RingMap::clone(&*self.member_map()?);
        for id in map.members.keys().copied().collect::<Vec<_>>() {
            if let Some(address) = self.identity.address_of(&map, id) {
                map.members.entry(id).and_modify(|member| member.address = address);
            }
        }
        Ok(Directions { map, server: self.identity.id, now_ms: self.host().now_ms() })
    }

    /// Which of `replicas` holds `position`, by their own states. The map is only for pointing elsewhere.
    pub fn holder(&self, map: &RingMap, replicas: &[Arc<Replica>], position: Position) -> Result<usize, Refusal> {
        let slots = replicas.iter().enumerate().map(|(index, replica)| {
            let machine = replica.machine();
            let slot = machine.slot(position);
            let progress = match slot.stage {
                Stage::Incoming { .. } => 0,
                Stage::Frozen => 1,
                Stage::Absent => 2,
                Stage::Held => 3,
            };
            (slot.number, progress, index, slot.stage)
        });
        let latest = slots.max_by_key(|&(number, progress, ..)| (number, progress));
        let released = match latest {
            Some((_, _, index, Stage::Held | Stage::Frozen)) => return Ok(index),
            Some((number, _, _, Stage::Absent)) => number,
            _ => 0,
        };
        let likely = match map.transfer.filter(|transfer| transfer.range.contains(position)) {
            Some(transfer) if released >= transfer.number => transfer.taker,
            Some(transfer) => transfer.giver,
            None => map.owner(position),
        };
        Err(if likely == self.identity.id { self.not_hosting() } else { Refusal::Redirect(likely) })
    }

    pub async fn direct(&self, batches: Vec<Batch>) -> Result<Answers, Refusal> {
        if batches.len() > POSITIONS || batches.iter().map(Batch::weight).sum::<usize>() > MAX_REQUEST_BYTES {
            return Err(Refusal::Denied("the request is too large".into()));
        }
        let (map, replicas) = (self.member_map()?, self.replicas.running());
        let (mut shares, start) = (vec![Vec::new(); replicas.len()], Instant::now());
        let holders: Vec<_> = batches
            .into_iter()
            .map(|batch| {
                let holder = check(&batch).and_then(|()| self.holder(&map, &replicas, batch.position));
                let writes = batch.ticket.is_some();
                holder.inspect(|&holder| shares[holder].push(batch)).map(|holder| (holder, writes))
            })
            .collect();
        let runs = replicas.iter().zip(shares).map(async |(replica, share)| {
            if share.is_empty() { Vec::new() } else { replica.run(share).await }.into_iter()
        });
        let mut shares = join_all(runs).await;
        let (mut reply_bytes, mut answered) = (0, [0, 0]);
        let results = holders.into_iter().map(|holder| -> BatchResult {
            let (holder, writes) = holder?;
            let replies = shares[holder].next().expect("a replica answers every batch")?;
            // What does not fit is asked for again, and comes from its receipt if it wrote.
            if reply_bytes > MAX_OP_BYTES {
                return Err(Refusal::Unsure("the replies were too large to send together".into()));
            }
            reply_bytes += replies.iter().map(Reply::weight).sum::<usize>();
            answered[usize::from(writes)] += replies.len();
            Ok(replies)
        });
        let results: Vec<_> = results.collect();
        let (counters, latency) = (&self.surroundings.counters, start.elapsed());
        counters.reads.add(answered[0], latency);
        counters.writes.add(answered[1], latency);
        counters.refusals.fetch_add(results.iter().filter(|result| result.is_err()).count() as u64, Relaxed);
        Ok(Answers { results, path: vec![self.identity.id], map_version: map.version })
    }

    /// Answers `batch` here if this server leads its arc, and otherwise passes it clockwise.
    pub async fn walk(&self, batch: Batch, mut path: Vec<ServerId>) -> Result<Answers, Refusal> {
        if path.len() >= POSITIONS {
            return Err(Refusal::Denied("the walk is longer than the ring".into()));
        }
        let give_up = Instant::now() + FROZEN_WAIT;
        let mut answers = self.direct(vec![batch.clone()]).await?;
        while matches!(answers.results[0], Err(Refusal::Busy(_))) && Instant::now() < give_up {
            sleep(Duration::from_millis(2)).await;
            answers = self.direct(vec![batch.clone()]).await?;
        }
        path.push(self.identity.id);
        answers.path = path.clone();
        let Err(here @ (Refusal::Redirect(_) | Refusal::Unavailable(_))) = &answers.results[0] else {
            return Ok(answers);
        };
        let (map, me) = (self.member_map()?, self.identity.id);
        let ahead = map.clockwise(me.next()).map(|(id, _)| id);
        let ahead: Vec<_> = ahead.take_while(|&id| path[0].steps_to(id) > path[0].steps_to(me)).collect();
        let request = Request::Walk { batch, path };
        for address in ahead.into_iter().filter_map(|id| self.identity.address_of(&map, id)) {
            let ping = self.walks.call::<()>(&address, Channel::Ping, &());
            if self.walks.is_suspect(&address) && !matches!(timeout(SUSPECT_WAIT, ping).await, Ok(Ok(()))) {
                continue;
            }
            match self.walks.call::<Answers>(&address, Channel::Client, &request).await {
                Err(Refusal::Unavailable(_)) => {}
                // A server that knows why the arc is silent says more than one that only points at it.
                Ok(mut further)
                    if matches!(
                        (here, &further.results[..]),
                        (Refusal::Unavailable(_), [Err(Refusal::Redirect(_))])
                    ) =>
                {
                    further.results = answers.results;
                    return Ok(further);
                }
                further => return further,
            }
        }
        Ok(answers)
    }
}
