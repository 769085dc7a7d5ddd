//! Reading a topic: what it holds now, or that and whatever is published later.

use bytes::Bytes;
use futures_util::FutureExt;
use namering_common::op::{Op, Reply};
use namering_common::position::Position;
use namering_common::topic::{TopicId, TopicOp, TopicReply};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::names::owned;
use crate::wait::{RENEW_EVERY, Waits};
use crate::{Client, Error, Route, Sequence, Start};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub sequence: Sequence,
    /// When it was published, in milliseconds since the Unix epoch by the ring's clock. It never falls.
    pub time_ms: u64,
    pub body: Bytes,
}

/// Consecutive messages, about 256 KiB at most unless one is larger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// How many messages before these were removed unread.
    pub missed: u64,
    /// Empty only if some were missed.
    pub messages: Vec<Message>,
}

/// A reader's place in a topic.
struct Place {
    client: Client,
    topic: Bytes,
    id: TopicId,
    subscriber: Option<Bytes>,
    next: Sequence,
}

impl Place {
    /// Also gives the sequence number of the next message to be published.
    async fn find(client: &Client, topic: Bytes, op: TopicOp) -> Result<(Place, Sequence), Error> {
        let client = client.routed(Route::Direct);
        let subscriber = if let TopicOp::Listen { subscriber, .. } = &op { subscriber.clone() } else { None };
        match client.on_topic(topic.clone(), op).await?.value {
            TopicReply::Located { id, from, end } => Ok((Place { client, topic, id, subscriber, next: from }, end)),
            _ => Err(Error::wrong_reply()),
        }
    }

    fn read(&self) -> TopicOp {
        TopicOp::Read { id: self.id, subscriber: self.subscriber.clone(), from: self.next }
    }

    /// Moves past what `reply` holds, but not past `end`. `None` if it holds no news.
    fn advance(&mut self, reply: TopicReply, end: Sequence) -> Result<Option<Delivery>, Error> {
        let TopicReply::Messages { first, runs } = reply else { return Err(Error::wrong_reply()) };
        let mut messages = Vec::with_capacity(runs.iter().map(|run| run.count()).sum());
        let numbered = (first..end).zip(runs.iter().flat_map(|run| run.messages()));
        messages.extend(numbered.map(|(sequence, (time_ms, body))| Message { sequence, time_ms, body }));
        let missed = first.min(end).saturating_sub(self.next);
        self.next += missed + messages.len() as u64;
        Ok((missed > 0 || !messages.is_empty()).then_some(Delivery { missed, messages }))
    }
}

/// The messages that a topic held when the replay began.
pub struct Replay {
    place: Place,
    end: Sequence,
}

impl Replay {
    /// `None` at the end. Nothing is lost if this is cancelled, or called again after an error.
    pub async fn next(&mut self) -> Result<Option<Delivery>, Error> {
        if self.place.next >= self.end {
            return Ok(None);
        }
        let answer = self.place.client.on_topic(self.place.topic.clone(), self.place.read()).await?;
        self.place.advance(answer.value, self.end)
    }
}

/// It reads only while [`Subscription::next`] is awaited, so a slow subscriber queues nothing.
pub struct Subscription {
    place: Place,
    listener: u64,
    renewed: Instant,
    waits: Waits,
}

impl Subscription {
    /// Waits for messages. Nothing is lost if this is cancelled, or called again after an error.
    /// [`Error::Rejected`] means that the topic or the subscriber was removed, and is final.
    pub async fn next(&mut self) -> Result<Delivery, Error> {
        let Subscription { place, listener, renewed, waits } = self;
        loop {
            if renewed.elapsed() >= RENEW_EVERY {
                drop(place.client.submit_to_topic(place.topic.clone(), TopicOp::Renew { listener: *listener }).await?);
                *renewed = Instant::now();
            }
            let delivery = match waits.next(|_| Op::Topic(place.topic.clone(), place.read())).await?.pop() {
                Some((_, Reply::Topic(reply))) => place.advance(reply, Sequence::MAX)?,
                Some((_, Reply::Rejected(rejection))) => return Err(rejection.into()),
                Some(_) => return Err(Error::wrong_reply()),
                None => None,
            };
            if let Some(delivery) = delivery {
                return Ok(delivery);
            }
        }
    }

    /// The sequence number of the next message to be delivered.
    pub fn position(&self) -> Sequence {
        self.place.next
    }

    /// Stores in the ring that a named subscriber is done with every message up to `through`.
    /// The future does not borrow the subscription, so reading may go on meanwhile.
    pub fn acknowledge(&self, through: Sequence) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let Place { client, topic, id, subscriber, .. } = &self.place;
        let op = subscriber.clone().map(|subscriber| TopicOp::Acknowledge { id: *id, subscriber, through });
        let (client, topic) = (client.clone(), topic.clone());
        async move {
            let Some(op) = op else { return Ok(()) };
            client.on_topic(topic, op).await.map(drop)
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Place { client, topic, .. } = &self.place;
        // If there is no room or no runtime to say so, the lease lapses instead.
        if tokio::runtime::Handle::try_current().is_ok() {
            client.submit_to_topic(topic.clone(), TopicOp::Leave { listener: self.listener }).now_or_never();
        }
    }
}

impl Client {
    pub async fn replay(&self, topic: impl AsRef<[u8]>, start: Start) -> Result<Replay, Error> {
        let (place, end) = Place::find(self, owned(topic), TopicOp::Locate(start)).await?;
        Ok(Replay { place, end })
    }

    /// Subscribes under a name whose place is stored in the ring. A new subscriber begins at `start`, and a
    /// known one after the last message that it acknowledged.
    pub async fn subscribe(
        &self,
        topic: impl AsRef<[u8]>,
        subscriber: impl AsRef<[u8]>,
        start: Start,
    ) -> Result<Subscription, Error> {
        self.listen(owned(topic), Some(owned(subscriber)), start, false).await
    }

    /// Subscribes without a name, so that the ring stores no place.
    pub async fn follow(&self, topic: impl AsRef<[u8]>, start: Start) -> Result<Subscription, Error> {
        self.listen(owned(topic), None, start, false).await
    }

    /// Follows a topic from now on. One that nobody created is a volatile topic while anybody follows it.
    pub async fn follow_channel(&self, channel: impl AsRef<[u8]>) -> Result<Subscription, Error> {
        self.listen(owned(channel), None, Start::Now, true).await
    }

    async fn listen(
        &self,
        topic: Bytes,
        subscriber: Option<Bytes>,
        start: Start,
        channel: bool,
    ) -> Result<Subscription, Error> {
        let (listener, renewed, waits) = (self.random(), Instant::now(), self.waits([Position::of(&topic)]));
        let (place, _) = Place::find(self, topic, TopicOp::Listen { listener, subscriber, start, channel }).await?;
        Ok(Subscription { place, listener, renewed, waits })
    }
}
