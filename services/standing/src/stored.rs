//! What the ring holds of a query.
//!
//! | Where | What | Written |
//! |---|---|---|
//! | the only message of the topic `{pattern:}/NAME` | [`Record`] | with the status |
//! | a bookmark in that topic | [`Status`] | each second, if it has changed |
//! | a bookmark in the output topic | [`Progress`] | with the matches, and before the status |
//!
//! The tag puts all queries in one position, so that one read lists them. It is position 0, which a backup
//! copies first, so a restored checkpoint is ahead of neither the progress nor the input.

use bytes::Bytes;
use namering_client::{Bookmark, Client, Retention, Sequence, Start, TopicInfo};
use namering_common::codec;
use namering_common::position::{Position, ServerId};
use namering_common::text::excerpt;
use namering_common::topic::TopicId;
use namering_patterns::Checkpoint;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

const FORMAT: u8 = 1;
pub const HOME_PREFIX: &str = "{pattern:}/";
/// No limit removes a topic's newest message, so this keeps exactly one.
pub const HOME_RETENTION: Retention = Retention::Persistent { max_bytes: 1, max_age_ms: None };
/// A record can be replaced between finding it and reading it.
const RECORD_ATTEMPTS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// Random, to tell this query from an earlier one of the same name.
    pub id: u64,
    pub text: String,
    pub topics: Vec<String>,
    pub prefix: Option<Bytes>,
    pub output: Bytes,
    /// Only for a query over one topic, whose input can be read again in the same order.
    /// It is not ahead of the progress, unless a topic has lost messages.
    pub checkpoint: Option<Checkpoint>,
}

/// How much of the input has had its matches published.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Random, so that a server that takes over makes the last one's next publish fail.
    pub run: u64,
    /// One for each topic.
    pub places: Vec<Place>,
    pub counts: Counts,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub id: TopicId,
    /// The first unread message.
    pub next: Sequence,
    /// When the last message that was read was published. It outlasts the ID and the sequence numbers.
    pub time_ms: u64,
}

/// Totals since the query was added, over all the servers that have run it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub events: u64,
    pub matches: u64,
    /// Events whose clock was behind an earlier one's.
    pub late_events: u64,
    /// Messages that were not events.
    pub skipped: u64,
    /// Which message was skipped last, and why.
    pub last_skipped: Option<String>,
    /// How often input that the query needed was gone, so that matches may have been lost.
    pub gaps: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    /// No server has taken it up yet.
    Waiting,
    Running {
        server: ServerId,
        partitions: usize,
        memory_bytes: usize,
    },
    /// For good, and for this reason.
    Stopped(String),
}

pub fn encode(value: &impl Serialize) -> Bytes {
    let mut bytes = vec![FORMAT];
    codec::encode_into(&mut bytes, value);
    bytes.into()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let value = bytes.strip_prefix(&[FORMAT]).and_then(|body| codec::decode(body).ok());
    value.ok_or_else(|| Error::Refused(format!("what is stored of it is damaged, or is not of format {FORMAT}")))
}

pub fn home(name: &str) -> Bytes {
    format!("{HOME_PREFIX}{name}").into()
}

/// The name of every query, sorted, with the ID of its topic.
pub async fn names(client: &Client) -> Result<Vec<(String, TopicId)>, Error> {
    let topics = client.topics_at(Position::of(HOME_PREFIX.as_bytes())).await?;
    let name = |topic: &[u8]| Some(str::from_utf8(topic).ok()?.strip_prefix(HOME_PREFIX)?.to_owned());
    // One with no message is still being added.
    let added = topics.iter().filter(|topic| topic.next > 1);
    Ok(added.filter_map(|topic| Some((name(&topic.name)?, topic.id))).collect())
}

/// Describes `topic`, if a query can read it.
pub async fn readable(client: &Client, topic: &str) -> Result<TopicInfo, Error> {
    let cause = match client.topic(topic).await.map_err(Error::from) {
        Ok(info) if info.retention != Retention::Volatile => return Ok(info),
        Ok(_) => "is volatile; a standing query needs a persistent one",
        Err(error) if error.is_missing_topic() => "does not exist; create it first",
        Err(error) => return Err(error),
    };
    Err(Error::Refused(format!("stream {} is read from the topic of that name, which {cause}", excerpt(topic))))
}

impl Record {
    pub async fn read(client: &Client, name: &str) -> Result<Record, Error> {
        for _ in 0..RECORD_ATTEMPTS {
            let delivery = client.replay(home(name), Start::Beginning).await?.next().await?;
            if let Some(message) = delivery.ok_or_else(|| Error::NoQuery(name.into()))?.messages.last() {
                return decode(&message.body);
            }
        }
        Err(namering_client::Error::Unavailable("the query changes faster than it can be read".into()).into())
    }
}

/// A bookmark, with the value that it was last seen to have.
pub struct Mark {
    client: Client,
    topic: Bytes,
    name: Bytes,
    seen: Bytes,
}

impl Mark {
    pub fn of_status(client: &Client, name: &str) -> Mark {
        Mark { client: client.clone(), topic: home(name), name: "status".into(), seen: Bytes::new() }
    }

    pub fn of_progress(client: &Client, record: &Record) -> Mark {
        let name = format!("query/{:016x}", record.id).into();
        Mark { client: client.clone(), topic: record.output.clone(), name, seen: Bytes::new() }
    }

    pub fn topic(&self) -> &[u8] {
        &self.topic
    }

    pub async fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        self.seen = self.client.bookmark(&self.topic, &self.name).await?;
        (!self.seen.is_empty()).then(|| decode(&self.seen)).transpose()
    }

    /// Publishes `messages` and sets the bookmark, unless somebody else has moved it. An empty `value` removes it.
    /// After an error, the same call may be made again.
    pub async fn set(&mut self, value: &Bytes, messages: &[Bytes]) -> Result<bool, Error> {
        if *value == self.seen && messages.is_empty() {
            return Ok(true);
        }
        let bookmark = Bookmark { name: self.name.clone(), from: self.seen.clone(), to: value.clone() };
        let is_set = self.client.publish_if(&self.topic, messages.to_vec(), bookmark).await?.is_some()
            // An earlier call whose outcome was unknown may be what moved it.
            || self.client.bookmark(&self.topic, &self.name).await? == value;
        if is_set {
            self.seen = value.clone();
        }
        Ok(is_set)
    }
}
