//! The clients of a run. They crowd onto a few names, so that any disorder shows.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;
use namering_client::{Action, Client, Condition, Entry, Error, Expiry, Route, Step};
use namering_common::op::{Op, Reply};
use namering_common::position::Position;
use tokio::time::sleep;

use crate::cluster::{Cluster, connect};
use crate::entropy::{one_in, pick};
use crate::history::History;

/// Two, so that a partition can have clients on both sides.
pub const CLIENT_HOSTS: [&str; 2] = ["client-a", "client-b"];
/// Of the names that are judged.
pub const PREFIX: &str = "{";
const TAGS: usize = 4;
const LONGEST_THOUGHT_MS: u64 = 120;
/// A connection that a cut has silenced lasts this long. Until then a walk may pass over the server at its end.
const SILENT_LINK_MS: u64 = 1300;
/// Large enough for hand-offs to take several chunks and for logs to be trimmed.
const BULKY_BYTES: usize = 600 << 10;
const BULKY_WRITES: u32 = 40;
/// Every request ends within this.
const LONGEST_REQUEST_MS: u64 = 20_000;

pub struct Workload {
    pub history: History,
    /// The names of each tag share a position.
    pub tags: Vec<String>,
    last_value: Cell<i64>,
    /// What some client last saw of each name, for conditions that stand a chance.
    seen: RefCell<BTreeMap<Bytes, Entry>>,
    expects_errors: bool,
    ending: Cell<bool>,
    busy_hosts: Cell<usize>,
}

fn scan(prefix: &str) -> (Position, Op) {
    let op = Op::Scan { prefix: Bytes::from(prefix.to_owned()), after: None, limit: u32::MAX, values: true };
    (Position::of(prefix.as_bytes()), op)
}

impl Workload {
    pub fn start(cluster: &mut Cluster, skew_ms: u64, expects_errors: bool) -> Rc<Workload> {
        let workload = Rc::new(Workload {
            history: History::new(skew_ms),
            tags: (0..TAGS).map(|index| format!("{{{index}.{}}}", fastrand::u16(..))).collect(),
            last_value: Cell::new(0),
            seen: RefCell::default(),
            expects_errors,
            ending: Cell::new(false),
            busy_hosts: Cell::new(0),
        });
        // Watches and bulk are costly, so only some runs have them.
        let has_topic = one_in(3);
        for host in CLIENT_HOSTS {
            let (workload, addresses) = (workload.clone(), cluster.addresses.clone());
            cluster.sim.client(host, async move {
                let (shared, reading) = (connect(&addresses).await?, connect(&addresses).await?);
                workload.busy_hosts.update(|hosts| hosts + 1);
                let roles = [
                    (true, workload.write(shared.routed(Route::Direct)).boxed_local()),
                    (true, workload.write(shared.routed(Route::Walk)).boxed_local()),
                    (true, workload.read(reading).boxed_local()),
                    (has_topic, workload.use_topic(&shared, host).boxed_local()),
                    (one_in(12), workload.watch(&shared).boxed_local()),
                    (one_in(32), workload.write_bulk(&shared).boxed_local()),
                ];
                join_all(roles.into_iter().filter_map(|(is_played, role)| is_played.then_some(role))).await;
                workload.busy_hosts.update(|hosts| hosts - 1);
                Ok(())
            });
        }
        assert!(cluster.run_until(LONGEST_REQUEST_MS, |_| workload.busy_hosts.get() == CLIENT_HOSTS.len()));
        workload
    }

    pub fn stop(&self, cluster: &mut Cluster) {
        self.ending.set(true);
        assert!(cluster.run_until(LONGEST_REQUEST_MS, |_| self.busy_hosts.get() == 0), "a request never ended");
    }

    /// Reads everything back once the ring is healthy, and judges the history.
    pub fn judge(self: &Rc<Workload>, cluster: &mut Cluster) -> String {
        cluster.run_for(SILENT_LINK_MS);
        let (workload, status) = (self.clone(), cluster.await_health());
        let read_back = cluster.operate(async move |client| {
            for (position, op) in workload.tags.iter().map(|tag| scan(tag)) {
                let path = workload.history.record(&client.routed(Route::Walk), position, op).await?.path;
                let mut ahead: Vec<_> = status.servers.iter().map(|server| server.id).collect();
                ahead.sort_by_key(|&id| path.servers()[0].steps_to(id));
                assert!(ahead.starts_with(path.servers()), "the walk {path} is not clockwise through {ahead:?}");
            }
            workload.list(&client).await
        });
        read_back.expect("a healthy ring answers");
        self.history.judge()
    }

    /// Waits a little, and says whether to go on.
    pub async fn think(&self) -> bool {
        sleep(Duration::from_millis(fastrand::u64(..LONGEST_THOUGHT_MS))).await;
        !self.is_ending()
    }

    /// From then on the ring is healthy.
    pub fn is_ending(&self) -> bool {
        self.ending.get()
    }

    pub fn tolerate<T>(&self, result: Result<T, Error>) -> Option<T> {
        match result {
            Err(Error::Unavailable(_) | Error::OutcomeUnknown(_)) if self.expects_errors => None,
            result => Some(result.unwrap_or_else(|error| panic!("a client saw an error: {error}"))),
        }
    }

    async fn submit(&self, client: &Client, (position, op): (Position, Op)) -> Option<Reply> {
        self.tolerate(self.history.record(client, position, op).await).map(|answer| answer.value)
    }

    /// Only reads, so it stays with a deposed leader that writers would leave.
    async fn read(&self, client: Client) {
        while self.think().await {
            let tag = pick(&self.tags);
            if one_in(60) {
                self.tolerate(self.list(&client).await);
            } else if let Some(Reply::Scan { entries, .. }) = self.submit(&client, scan(&tag)).await {
                self.seen.borrow_mut().extend(entries);
            }
        }
    }

    pub async fn list(&self, client: &Client) -> Result<Vec<(Bytes, Entry)>, Error> {
        let (call, mut listing, mut entries) = (self.history.now(), client.list(PREFIX, None), Vec::new());
        while let Some(entry) = listing.next().await? {
            entries.push(entry);
        }
        assert!(entries.is_sorted_by(|(one, _), (next, _)| one < next), "a listing is out of order: {entries:?}");
        // A listing reads each name at its own instant.
        for name in self.tags.iter().flat_map(|tag| ["a", "b"].map(|letter| format!("{tag}{letter}"))) {
            let entries = entries.iter().filter(|(listed, _)| *listed == name).cloned().collect();
            let (position, op) = scan(&name);
            self.history.add(position, op, call, Some(Reply::Scan { entries, more: false }));
        }
        Ok(entries)
    }

    async fn write(&self, client: Client) {
        while self.think().await {
            let tag = pick(&self.tags);
            let name = || Bytes::from(format!("{tag}{}", pick(&["a", "b"])));
            let op = if one_in(5) {
                let guarded = name();
                let guards = vec![(guarded.clone(), self.draw_condition(&guarded))];
                Op::Atomic { guards, steps: vec![self.draw_step(name()), self.draw_step(name())] }
            } else {
                Op::Step(self.draw_step(name()))
            };
            self.submit(&client, (Position::of(tag.as_bytes()), op)).await;
        }
    }

    /// Fills the logs. Nothing reads these values, but they move with the names that are read.
    async fn write_bulk(&self, client: &Client) {
        let (value, tags) = (vec![b'x'; BULKY_BYTES], &self.tags[..fastrand::usize(1..=TAGS)]);
        for _ in 0..BULKY_WRITES {
            if self.think().await && self.think().await {
                self.tolerate(client.insert(format!("bulk{}", pick(tags)), &value).await);
            }
        }
    }

    fn draw_step(&self, name: Bytes) -> Step {
        // Far apart, so that no number of increments makes one value look like another.
        self.last_value.update(|value| value + 1_000_000);
        let value = Bytes::from(self.last_value.get().to_string());
        let life = Expiry::AfterMs(fastrand::u64(1..1000));
        let action = match fastrand::u8(..12) {
            0 | 1 => Action::Read,
            2..=4 => Action::Put(value, Expiry::Never),
            5 => Action::Put(value, life),
            6 => Action::Expire(pick(&[life, Expiry::Never])),
            7 => Action::Delete,
            _ => Action::Increment(fastrand::i64(1..100)),
        };
        let when = if one_in(3) { self.draw_condition(&name) } else { Condition::Always };
        Step::new(name, action).when(when).fetching()
    }

    fn draw_condition(&self, name: &Bytes) -> Condition {
        match (fastrand::u8(..4), self.seen.borrow().get(name)) {
            (0, Some(Entry { value: Some(value), .. })) => Condition::Value(value.clone()),
            (1, Some(entry)) => Condition::Revision(entry.revision),
            (2, _) => Condition::Present,
            _ => Condition::Absent,
        }
    }
}
