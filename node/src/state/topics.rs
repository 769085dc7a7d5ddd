//! The topics of one position, and the operations on them.

use std::collections::BTreeMap;

use bytes::Bytes;
use namering_common::limits::LEASE_MS;
use namering_common::op::{Rejection, Reply, Revision};
use namering_common::topic::TopicRejection::{Exists, Missing, Replaced};
use namering_common::topic::{Published, TopicId, TopicOp, TopicRejection, TopicReply};

use super::image::Content;
use super::step::Moment;
use super::topic::{Part, Topic, room_for};

/// Keeps the list of a position's topics within one reply.
const MAX_TOPICS: usize = 2048;

#[derive(Default)]
pub struct Topics {
    topics: BTreeMap<Bytes, Topic>,
    bytes: usize,
    /// No message ages out, and no lease lapses, before this.
    due_ms: Option<u64>,
}

fn reply(result: Result<TopicReply, TopicRejection>) -> Reply {
    result.map_or_else(|rejection| Reply::Rejected(rejection.into()), Reply::Topic)
}

impl Topics {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn list(&self) -> Reply {
        Reply::Topic(TopicReply::Topics(self.topics.iter().filter_map(|(name, topic)| topic.describe(name)).collect()))
    }

    /// A topic that somebody created, as opposed to a channel.
    fn created(&self, name: &[u8]) -> Result<&Topic, TopicRejection> {
        self.topics.get(name).filter(|topic| topic.head.retention.is_some()).ok_or(Missing)
    }

    fn still(&self, name: &[u8], id: TopicId) -> Result<&Topic, TopicRejection> {
        self.topics.get(name).filter(|topic| topic.head.id == id).ok_or(Replaced)
    }

    pub fn read(&self, name: &Bytes, op: &TopicOp) -> Reply {
        let topic = self.created(name);
        reply(match op {
            TopicOp::Read { id, subscriber, from } => {
                self.still(name, *id).and_then(|topic| topic.read(subscriber.as_ref(), *from))
            }
            TopicOp::Locate(start) => topic.map(|topic| topic.locate(*start)),
            TopicOp::Subscribers => topic.map(|topic| TopicReply::Subscribers(topic.subscribers())),
            TopicOp::ReadBookmark(bookmark) => topic.map(|topic| TopicReply::Bookmark(topic.bookmark(bookmark))),
            _ => topic.map(|topic| TopicReply::Topics(topic.describe(name).into_iter().collect())),
        })
    }

    /// A new topic takes its ID from the position's `revision`, which never repeats.
    pub fn write(&mut self, name: &Bytes, op: &TopicOp, moment: Moment, revision: &mut Revision) -> Reply {
        let begins = matches!(op, TopicOp::Create(_) | TopicOp::Listen { channel: true, .. });
        let is_new = begins && !self.topics.contains_key(name);
        if moment.memory_full && (is_new || matches!(op, TopicOp::Publish { .. })) {
            return Reply::Rejected(Rejection::MemoryFull);
        }
        if is_new {
            if let Err(rejection) = room_for(&self.topics, name, MAX_TOPICS, "topics in a position") {
                return reply(Err(rejection));
            }
            *revision += 1;
            self.insert(name, Topic::channel(*revision));
        }
        if matches!(op, TopicOp::Listen { .. } | TopicOp::Renew { .. }) {
            self.note_due(Some(moment.now_ms + LEASE_MS));
        }
        reply(match (self.edit(name, |topic| apply(topic, op, moment.now_ms)), op) {
            (Some(result), _) => result,
            (None, TopicOp::Publish { channel: true, .. }) => {
                Ok(TopicReply::Published(Published { sequence: 0, listeners: 0 }))
            }
            (None, _) => Err(Missing),
        })
    }

    fn insert(&mut self, name: &Bytes, topic: Topic) {
        self.note_due(topic.due_ms());
        self.bytes += name.len() + topic.bytes();
        self.topics.insert(name.clone(), topic);
    }

    /// Changes a topic, and keeps the totals true.
    fn edit<T>(&mut self, name: &[u8], change: impl FnOnce(&mut Topic) -> T) -> Option<T> {
        let topic = self.topics.get_mut(name)?;
        self.bytes -= name.len() + topic.bytes();
        let result = change(topic);
        if topic.is_abandoned() {
            self.topics.remove(name);
        } else {
            self.bytes += name.len() + topic.bytes();
            let due_ms = topic.messages_due_ms();
            self.note_due(due_ms);
        }
        Some(result)
    }

    fn note_due(&mut self, due_ms: Option<u64>) {
        self.due_ms = self.due_ms.into_iter().chain(due_ms).min();
    }

    pub fn needs_sweep(&self, now_ms: u64) -> bool {
        self.due_ms.is_some_and(|due_ms| due_ms <= now_ms)
    }

    pub fn sweep(&mut self, now_ms: u64) {
        if self.needs_sweep(now_ms) {
            for name in self.topics.keys().cloned().collect::<Vec<_>>() {
                self.edit(&name, |topic| topic.sweep(now_ms));
            }
            self.due_ms = self.topics.values().filter_map(Topic::due_ms).min();
        }
    }

    /// Ends every subscription, because sequence numbers that a lost copy gave out will be used again.
    pub fn renumber(&mut self, id: TopicId) {
        self.topics.values_mut().for_each(|topic| topic.head.id = id);
    }

    pub fn contents(&self) -> impl Iterator<Item = Content> {
        self.topics.iter().flat_map(|(name, topic)| topic.parts().map(|part| Content::Topic(name.clone(), part)))
    }

    pub fn absorb(&mut self, name: &Bytes, part: &Part) {
        match part {
            Part::Head { head, first } => self.insert(name, Topic::empty(*head.clone(), *first)),
            Part::Runs(runs) => drop(self.edit(name, |topic| topic.absorb(runs))),
        }
    }
}

fn apply(topic: &mut Topic, op: &TopicOp, now_ms: u64) -> Result<TopicReply, TopicRejection> {
    let created = topic.head.retention.is_some();
    match op {
        TopicOp::Create(_) if created => return Err(Exists),
        // The listeners of a channel carry on.
        TopicOp::Create(retention) => topic.head.retention = Some(*retention),
        TopicOp::Renew { listener } => topic.renew(*listener, now_ms)?,
        TopicOp::Leave { listener } => topic.leave(*listener),
        TopicOp::Publish { messages, bookmark, channel } if created || *channel => {
            return topic.publish(messages, bookmark.as_deref(), now_ms);
        }
        TopicOp::Listen { listener, subscriber, start, channel } if created || *channel => {
            return topic.listen(*listener, subscriber.as_ref(), *start, now_ms);
        }
        TopicOp::Acknowledge { id, .. } if *id != topic.head.id => return Err(Replaced),
        TopicOp::Acknowledge { subscriber, through, .. } => topic.acknowledge(subscriber, *through)?,
        TopicOp::Unsubscribe(subscriber) if created => topic.unsubscribe(subscriber)?,
        // A channel without listeners is dropped.
        TopicOp::Remove if created => *topic = Topic::channel(topic.head.id),
        _ => return Err(Missing),
    }
    Ok(TopicReply::Done)
}
