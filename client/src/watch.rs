//! Following the names under a prefix.
//!
//! A watch first has every position keep its changes, and notes each one's revision. It then reads the names,
//! and from there on asks each position for the changes after the last revision that it has seen.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use namering_common::op::{Op, Reply};
use namering_common::position::Position;
use tokio::time::Instant;

use crate::wait::{RENEW_EVERY, Waits};
use crate::{Change, Client, Entry, Error, Pending, Revision, Route, Scan};

/// A listing that this many changes have overtaken starts again.
const MAX_OVERTAKEN: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq)]
pub enum WatchEvent {
    /// A name that exists, with its value. These come first, in no particular order.
    Present(Bytes, Entry),
    /// Every name has been given. Changes follow.
    Listed,
    /// Each name's changes come once and in order.
    Changed(Change),
    /// Changes were missed. Forget every name: the watch starts again.
    Missed,
}

/// It reads only while [`Watch::next`] is awaited, so it queues nothing.
pub struct Watch {
    client: Client,
    prefix: Bytes,
    lists_names: bool,
    events: VecDeque<WatchEvent>,
    /// Kept here so that it gets on even if `next` is often cancelled.
    beginning: Option<BoxFuture<'static, Result<Pass, Error>>>,
    pass: Option<Pass>,
}

/// One listing, and the unbroken changes after it.
struct Pass {
    /// For each position, the revision up to which its changes are known.
    cursors: Vec<Revision>,
    scan: Option<Scan>,
    /// Names that were listed at a revision past their cursor. Their changes up to it are old news.
    overtaken: BTreeMap<Bytes, Revision>,
    waits: Waits,
    renewed: Instant,
}

impl Client {
    /// The names that start with `prefix`, and then their changes.
    pub fn watch(&self, prefix: impl AsRef<[u8]>) -> Watch {
        let prefix = Bytes::copy_from_slice(prefix.as_ref());
        let client = self.routed(Route::Direct);
        Watch { client, prefix, lists_names: true, events: VecDeque::new(), beginning: None, pass: None }
    }

    /// As [`Client::watch`], but it gives no name as present, and so reads none.
    pub fn watch_changes(&self, prefix: impl AsRef<[u8]>) -> Watch {
        Watch { lists_names: false, ..self.watch(prefix) }
    }

    async fn lease(&self, prefix: &Bytes) -> Result<Vec<Pending>, Error> {
        let mut leases = Vec::new();
        for position in Position::all() {
            leases.push(self.submit(position, Op::Watch { prefix: prefix.clone() }).await?);
        }
        Ok(leases)
    }
}

impl Watch {
    /// Waits for the next event. Nothing is lost if this is cancelled, or called again after an error.
    pub async fn next(&mut self) -> Result<WatchEvent, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            let Some(pass) = &mut self.pass else {
                let begin = || Box::pin(Pass::begin(self.client.clone(), self.prefix.clone())) as _;
                let begun = self.beginning.get_or_insert_with(begin).await;
                self.beginning = None;
                let pass = self.pass.insert(begun?);
                if self.lists_names {
                    pass.scan = Some(self.client.scan(&self.prefix));
                } else {
                    self.events.push_back(WatchEvent::Listed);
                }
                continue;
            };
            if !pass.advance(&self.client, &self.prefix, &mut self.events).await? {
                self.pass = None;
                self.events.push_back(WatchEvent::Missed);
            }
        }
    }

    /// The next event if it has already arrived.
    pub fn next_ready(&mut self) -> Option<WatchEvent> {
        self.events.pop_front()
    }
}

impl Pass {
    async fn begin(client: Client, prefix: Bytes) -> Result<Pass, Error> {
        let (renewed, mut cursors) = (Instant::now(), Vec::new());
        for lease in client.lease(&prefix).await? {
            let Reply::Changes { through, .. } = lease.await.map_err(Error::harmless)?.value else {
                return Err(Error::wrong_reply());
            };
            cursors.push(through);
        }
        Ok(Pass { cursors, scan: None, overtaken: BTreeMap::new(), waits: client.waits(Position::all()), renewed })
    }

    /// Adds what comes next to `events`. False if changes were missed.
    async fn advance(
        &mut self,
        client: &Client,
        prefix: &Bytes,
        events: &mut VecDeque<WatchEvent>,
    ) -> Result<bool, Error> {
        if self.renewed.elapsed() >= RENEW_EVERY {
            // An arc that is down must not hold up the others. If its lease lapses, it will say so.
            drop(client.lease(prefix).await?);
            // Failures and hand-offs split the requests up; this joins them again.
            (self.renewed, self.waits) = (Instant::now(), client.waits(Position::all()));
        }
        if let Some(scan) = &mut self.scan {
            let Some(page) = scan.next_page().await? else {
                self.scan = None;
                events.push_back(WatchEvent::Listed);
                return Ok(true);
            };
            for (name, entry) in page {
                if entry.revision > self.cursors[Position::of(&name).index()] {
                    self.overtaken.insert(name.clone(), entry.revision);
                }
                events.push_back(WatchEvent::Present(name, entry));
            }
            return Ok(self.overtaken.len() < MAX_OVERTAKEN);
        }
        let read = |position: Position| Op::Changes { prefix: prefix.clone(), after: self.cursors[position.index()] };
        for (position, reply) in self.waits.next(read).await? {
            let Reply::Changes { changes, through } = reply else { return Ok(false) };
            self.cursors[position.index()] = through;
            for change in changes {
                match self.overtaken.get(&change.name) {
                    Some(&listed) if change.revision < listed => {}
                    Some(_) => drop(self.overtaken.remove(&change.name)),
                    None => events.push_back(WatchEvent::Changed(change)),
                }
            }
        }
        Ok(true)
    }
}
