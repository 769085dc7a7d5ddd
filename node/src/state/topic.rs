//! One topic: its messages, and who reads them.

use std::collections::BTreeMap;

use bytes::Bytes;
use namering_common::limits::{LEASE_MS, MAX_BOOKMARK_BYTES, MAX_LABEL_BYTES};
use namering_common::op::OVERHEAD_BYTES;
use namering_common::run::Run;
use namering_common::topic::{
    Bookmark, Published, Retention, Sequence, Start, SubscriberInfo, TopicId, TopicInfo, TopicRejection, TopicReply,
};
use serde::{Deserialize, Serialize};

use super::image::chunks;
use super::messages::Messages;

// These keep a topic's head within one frame.
const MAX_SUBSCRIBERS: usize = 10_000;
const MAX_LISTENERS: usize = 50_000;
const MAX_BOOKMARKS: usize = 256;
/// A volatile topic holds messages only while they are on their way to its listeners.
const IN_TRANSIT_BYTES: u64 = 8 << 20;
const IN_TRANSIT_MS: u64 = 10_000;

pub struct Topic {
    pub head: Head,
    messages: Messages,
}

/// All but the messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub id: TopicId,
    /// `None` for a channel that nobody created, which ends with its last listener.
    pub retention: Option<Retention>,
    /// The first message that each named subscriber has not acknowledged.
    subscribers: BTreeMap<Bytes, Sequence>,
    /// When the lease of each open subscription lapses.
    listeners: BTreeMap<u64, u64>,
    bookmarks: BTreeMap<Bytes, Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Part {
    Head { head: Box<Head>, first: Sequence },
    Runs(Vec<Run>),
}

impl Head {
    /// An upper bound, so that it costs nothing to keep up.
    fn weight(&self) -> usize {
        let label_bytes = OVERHEAD_BYTES + MAX_LABEL_BYTES;
        (4 + self.listeners.len()) * OVERHEAD_BYTES
            + self.subscribers.len() * label_bytes
            + self.bookmarks.len() * (label_bytes + MAX_BOOKMARK_BYTES)
    }
}

impl Part {
    pub fn weight(&self) -> usize {
        match self {
            Part::Head { head, .. } => head.weight(),
            Part::Runs(runs) => runs.iter().map(Run::weight).sum(),
        }
    }
}

/// Fails if adding `key` would take `map` past `limit`.
pub fn room_for<K: Ord, V>(map: &BTreeMap<K, V>, key: &K, limit: usize, what: &str) -> Result<(), TopicRejection> {
    let fits = map.len() < limit || map.contains_key(key);
    if fits { Ok(()) } else { Err(TopicRejection::TooMany { limit, what: what.into() }) }
}

impl Topic {
    pub fn channel(id: TopicId) -> Topic {
        Topic::empty(Head { id, ..Head::default() }, 1)
    }

    pub fn empty(head: Head, next: Sequence) -> Topic {
        Topic { head, messages: Messages::starting_at(next) }
    }

    pub fn bytes(&self) -> usize {
        self.head.weight() + self.messages.bytes()
    }

    pub fn is_abandoned(&self) -> bool {
        self.head.retention.is_none() && self.head.listeners.is_empty()
    }

    fn is_persistent(&self) -> bool {
        matches!(self.head.retention, Some(Retention::Persistent { .. }))
    }

    /// The size and the age past which messages go.
    fn limits(&self) -> (u64, Option<u64>) {
        match self.head.retention {
            Some(Retention::Persistent { max_bytes, max_age_ms }) => (max_bytes, max_age_ms),
            _ => (IN_TRANSIT_BYTES, Some(IN_TRANSIT_MS)),
        }
    }

    /// When the oldest message must go.
    pub fn messages_due_ms(&self) -> Option<u64> {
        Some(self.limits().1?.saturating_add(self.messages.oldest_ms()?))
    }

    pub fn due_ms(&self) -> Option<u64> {
        self.head.listeners.values().copied().chain(self.messages_due_ms()).min()
    }

    pub fn sweep(&mut self, now_ms: u64) {
        self.head.listeners.retain(|_, lapses_ms| now_ms < *lapses_ms);
        while self.messages_due_ms().is_some_and(|due_ms| due_ms <= now_ms) {
            self.messages.drop_oldest();
        }
    }

    pub fn publish(
        &mut self,
        bodies: &[Bytes],
        bookmark: Option<&Bookmark>,
        now_ms: u64,
    ) -> Result<TopicReply, TopicRejection> {
        bookmark.map(|bookmark| self.move_bookmark(bookmark)).transpose()?;
        if self.is_persistent() || !self.head.listeners.is_empty() {
            bodies.iter().for_each(|body| self.messages.push(now_ms, body));
        } else {
            self.messages = Messages::starting_at(self.messages.next() + bodies.len() as u64);
        }
        let sequence = self.messages.next() - 1;
        // The newest message stays whatever its size, so that it can be delivered.
        while self.messages.bytes() as u64 > self.limits().0 && self.messages.first() < sequence {
            self.messages.drop_oldest();
        }
        Ok(TopicReply::Published(Published { sequence, listeners: self.head.listeners.len() as u32 }))
    }

    pub fn bookmark(&self, name: &[u8]) -> Bytes {
        self.head.bookmarks.get(name).cloned().unwrap_or_default()
    }

    fn move_bookmark(&mut self, Bookmark { name, from, to }: &Bookmark) -> Result<(), TopicRejection> {
        if self.bookmark(name) != from {
            return Err(TopicRejection::BookmarkMoved);
        } else if to.is_empty() {
            self.head.bookmarks.remove(name);
        } else {
            room_for(&self.head.bookmarks, name, MAX_BOOKMARKS, "bookmarks in a topic")?;
            self.head.bookmarks.insert(name.clone(), to.clone());
        }
        Ok(())
    }

    fn sequence_of(&self, start: Start) -> Sequence {
        match if self.is_persistent() { start } else { Start::Now } {
            Start::Beginning => self.messages.first(),
            Start::Now => self.messages.next(),
            Start::Sequence(sequence) => sequence.max(1),
            Start::TimeMs(time_ms) => self.messages.since(time_ms),
        }
    }

    pub fn locate(&self, start: Start) -> TopicReply {
        TopicReply::Located { id: self.head.id, from: self.sequence_of(start), end: self.messages.next() }
    }

    /// A subscriber that the topic knows resumes where it was, whatever `start` says.
    pub fn listen(
        &mut self,
        listener: u64,
        subscriber: Option<&Bytes>,
        mut start: Start,
        now_ms: u64,
    ) -> Result<TopicReply, TopicRejection> {
        if let Some(name) = subscriber {
            room_for(&self.head.subscribers, name, MAX_SUBSCRIBERS, "subscribers to a topic")?;
            start = self.head.subscribers.get(name).copied().map_or(start, Start::Sequence);
        }
        self.renew(listener, now_ms)?;
        let from = self.sequence_of(start);
        self.head.subscribers.extend(subscriber.map(|name| (name.clone(), from)));
        Ok(self.locate(Start::Sequence(from)))
    }

    pub fn renew(&mut self, listener: u64, now_ms: u64) -> Result<(), TopicRejection> {
        room_for(&self.head.listeners, &listener, MAX_LISTENERS, "open subscriptions to a topic")?;
        self.head.listeners.insert(listener, now_ms + LEASE_MS);
        Ok(())
    }

    pub fn leave(&mut self, listener: u64) {
        self.head.listeners.remove(&listener);
    }

    pub fn acknowledge(&mut self, subscriber: &[u8], through: Sequence) -> Result<(), TopicRejection> {
        let next = self.head.subscribers.get_mut(subscriber).ok_or(TopicRejection::NoSubscriber)?;
        *next = through.saturating_add(1).min(self.messages.next()).max(*next);
        Ok(())
    }

    pub fn unsubscribe(&mut self, subscriber: &[u8]) -> Result<(), TopicRejection> {
        self.head.subscribers.remove(subscriber).map(drop).ok_or(TopicRejection::NoSubscriber)
    }

    pub fn read(&self, subscriber: Option<&Bytes>, from: Sequence) -> Result<TopicReply, TopicRejection> {
        if subscriber.is_some_and(|name| !self.head.subscribers.contains_key(name)) {
            return Err(TopicRejection::NoSubscriber);
        }
        Ok(TopicReply::Messages { first: from.max(self.messages.first()), runs: self.messages.read(from) })
    }

    /// `None` for a channel.
    pub fn describe(&self, name: &Bytes) -> Option<TopicInfo> {
        Some(TopicInfo {
            name: name.clone(),
            id: self.head.id,
            retention: self.head.retention?,
            first: self.sequence_of(Start::Beginning),
            next: self.messages.next(),
            bytes: if self.is_persistent() { self.messages.bytes() as u64 } else { 0 },
            subscribers: self.head.subscribers.len() as u32,
        })
    }

    pub fn subscribers(&self) -> Vec<SubscriberInfo> {
        let describe = |(name, &stored): (&Bytes, _)| {
            let next = self.sequence_of(Start::Sequence(stored));
            SubscriberInfo { name: name.clone(), next, lag: self.messages.next().saturating_sub(next) }
        };
        self.head.subscribers.iter().map(describe).collect()
    }

    /// The topic in bounded parts, which share its messages.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let head = Part::Head { head: Box::new(self.head.clone()), first: self.messages.first() };
        std::iter::once(head).chain(chunks(self.messages.runs(0), Run::weight).map(Part::Runs))
    }

    pub fn absorb(&mut self, runs: &[Run]) {
        runs.iter().for_each(|run| self.messages.push_run(run.clone()));
    }
}
