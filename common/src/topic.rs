//! Operations on topics, and their results.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::bounded;
use crate::limits::{DEFAULT_TOPIC_BYTES, MAX_BOOKMARK_BYTES, MAX_LABEL_BYTES, MAX_TOPIC_BYTES, MAX_VALUE_BYTES};
use crate::op::OVERHEAD_BYTES;
use crate::run::{MESSAGE_OVERHEAD_BYTES, Run};

/// Counts a topic's messages from 1.
pub type Sequence = u64;
/// Tells a topic from an earlier one of the same name.
pub type TopicId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retention {
    /// The oldest messages go once either limit is passed.
    Persistent { max_bytes: u64, max_age_ms: Option<u64> },
    /// Only current subscribers get a message.
    Volatile,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention::Persistent { max_bytes: DEFAULT_TOPIC_BYTES, max_age_ms: None }
    }
}

/// Where reading begins. In a volatile topic it is always `Now`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// The oldest message that is kept.
    Beginning,
    /// The next message to be published.
    Now,
    Sequence(Sequence),
    /// The first message published at or after this many milliseconds since the Unix epoch.
    TimeMs(u64),
}

/// A compare-and-set on a small value that a topic keeps for a publisher. Empty means absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub name: Bytes,
    pub from: Bytes,
    pub to: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TopicOp {
    Create(Retention),
    Remove,
    /// Appends all the messages or none. On a `channel`, a missing topic is one that nobody listens to.
    Publish {
        #[serde(deserialize_with = "bounded::messages")]
        messages: Vec<Bytes>,
        bookmark: Option<Box<Bookmark>>,
        channel: bool,
    },
    /// Begins a listener's lease. On a `channel`, a missing topic exists for as long as it has listeners.
    Listen {
        listener: u64,
        subscriber: Option<Bytes>,
        start: Start,
        channel: bool,
    },
    Renew {
        listener: u64,
    },
    Leave {
        listener: u64,
    },
    Acknowledge {
        id: TopicId,
        subscriber: Bytes,
        through: Sequence,
    },
    Unsubscribe(Bytes),
    Locate(Start),
    Read {
        id: TopicId,
        subscriber: Option<Bytes>,
        from: Sequence,
    },
    Describe,
    Subscribers,
    ReadBookmark(Bytes),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TopicReply {
    Done,
    Published(Published),
    Located {
        id: TopicId,
        from: Sequence,
        end: Sequence,
    },
    /// If `first` is past what was asked for, retention removed the messages between.
    Messages {
        first: Sequence,
        runs: Vec<Run>,
    },
    Topics(Vec<TopicInfo>),
    Subscribers(Vec<SubscriberInfo>),
    Bookmark(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    /// Of the topic's newest message, which is the last of those just published.
    pub sequence: Sequence,
    /// The subscriptions that are open on the topic.
    pub listeners: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicInfo {
    pub name: Bytes,
    pub id: TopicId,
    pub retention: Retention,
    /// The messages `first..next` can be replayed.
    pub first: Sequence,
    pub next: Sequence,
    pub bytes: u64,
    pub subscribers: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubscriberInfo {
    pub name: Bytes,
    /// The first message that it has not acknowledged.
    pub next: Sequence,
    pub lag: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum TopicRejection {
    #[error("there is no such topic; create it first")]
    Missing,
    #[error("the topic already exists")]
    Exists,
    #[error("the topic was removed, or rebuilt by a forced eviction, while it was being read")]
    Replaced,
    #[error("the topic has no such subscriber")]
    NoSubscriber,
    #[error("the message has {0} bytes, and the limit is {MAX_VALUE_BYTES} (1 MiB)")]
    MessageTooLong(usize),
    #[error("a subscriber's or bookmark's name has {0} bytes, and the limit is {MAX_LABEL_BYTES}")]
    LabelTooLong(usize),
    #[error("the bookmark has {0} bytes, and the limit is {MAX_BOOKMARK_BYTES}")]
    BookmarkTooLong(usize),
    #[error("the bookmark is not where the publisher expected")]
    BookmarkMoved,
    #[error("a topic keeps from 1 to {MAX_TOPIC_BYTES} bytes (1 GiB), for at least 1 ms")]
    BadRetention,
    #[error("the limit of {limit} {what} is reached")]
    TooMany { limit: usize, what: Box<str> },
}

impl TopicOp {
    pub fn writes(&self) -> bool {
        use TopicOp::*;
        !matches!(self, Locate(_) | Read { .. } | Describe | Subscribers | ReadBookmark(_))
    }

    /// The subscriber or bookmark that the operation names.
    fn label(&self) -> &[u8] {
        use TopicOp::*;
        match self {
            Listen { subscriber: Some(label), .. }
            | Read { subscriber: Some(label), .. }
            | Acknowledge { subscriber: label, .. }
            | Unsubscribe(label)
            | ReadBookmark(label) => label,
            Publish { bookmark: Some(bookmark), .. } => &bookmark.name,
            _ => &[],
        }
    }

    pub fn weight(&self) -> usize {
        let TopicOp::Publish { messages, bookmark, .. } = self else { return self.label().len() };
        let bookmark_bytes = bookmark.as_ref().map_or(0, |mark| mark.name.len() + mark.from.len() + mark.to.len());
        bookmark_bytes + messages.iter().map(|message| message.len() + MESSAGE_OVERHEAD_BYTES).sum::<usize>()
    }

    pub fn check(&self) -> Result<(), TopicRejection> {
        match self {
            _ if self.label().len() > MAX_LABEL_BYTES => Err(TopicRejection::LabelTooLong(self.label().len())),
            TopicOp::Create(Retention::Persistent { max_bytes, max_age_ms })
                if !(1..=MAX_TOPIC_BYTES).contains(max_bytes) || *max_age_ms == Some(0) =>
            {
                Err(TopicRejection::BadRetention)
            }
            TopicOp::Publish { bookmark: Some(bookmark), .. } if bookmark.to.len() > MAX_BOOKMARK_BYTES => {
                Err(TopicRejection::BookmarkTooLong(bookmark.to.len()))
            }
            TopicOp::Publish { messages, .. } => {
                let too_long = messages.iter().map(Bytes::len).find(|&bytes| bytes > MAX_VALUE_BYTES);
                too_long.map_or(Ok(()), |bytes| Err(TopicRejection::MessageTooLong(bytes)))
            }
            _ => Ok(()),
        }
    }
}

impl TopicReply {
    pub fn weight(&self) -> usize {
        match self {
            TopicReply::Messages { runs, .. } => runs.iter().map(Run::weight).sum(),
            TopicReply::Topics(topics) => topics.iter().map(|topic| topic.name.len() + OVERHEAD_BYTES).sum(),
            TopicReply::Subscribers(all) => all.iter().map(|subscriber| subscriber.name.len() + OVERHEAD_BYTES).sum(),
            TopicReply::Bookmark(value) => value.len(),
            TopicReply::Done | TopicReply::Published(_) | TopicReply::Located { .. } => 0,
        }
    }
}
