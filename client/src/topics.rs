//! Managing topics, and publishing to them.

use bytes::Bytes;
use futures_util::future::try_join_all;
use namering_common::op::{Op, Reply};
use namering_common::position::Position;
use namering_common::topic::{TopicOp, TopicReply};

use crate::names::owned;
use crate::{
    Answer, Bookmark, Client, Error, Pending, Published, Rejection, Retention, Sequence, SubscriberInfo, TopicInfo,
    TopicRejection,
};

/// A publish that is on its way. Dropping this does not call it back.
pub struct Publishing(Pending);

impl Publishing {
    /// Resolves once the messages are durable.
    pub async fn acknowledged(self) -> Result<Answer<Published>, Error> {
        match self.0.await? {
            Answer { value: Reply::Topic(TopicReply::Published(value)), path } => Ok(Answer { value, path }),
            _ => Err(Error::wrong_reply()),
        }
    }
}

impl Client {
    /// `Retention::default()` is a persistent topic of 64 MiB.
    pub async fn create_topic(&self, topic: impl AsRef<[u8]>, retention: Retention) -> Result<Answer<()>, Error> {
        Ok(self.on_topic(owned(topic), TopicOp::Create(retention)).await?.map(drop))
    }

    /// Creates `topic` unless it exists, in which case it keeps its own retention.
    pub async fn ensure_topic(&self, topic: impl AsRef<[u8]>, retention: Retention) -> Result<(), Error> {
        match self.create_topic(topic, retention).await {
            Ok(_) | Err(Error::Rejected(Rejection::Topic(TopicRejection::Exists))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Removes a topic with its messages, subscribers and bookmarks.
    pub async fn remove_topic(&self, topic: impl AsRef<[u8]>) -> Result<Answer<()>, Error> {
        Ok(self.on_topic(owned(topic), TopicOp::Remove).await?.map(drop))
    }

    pub async fn topic(&self, topic: impl AsRef<[u8]>) -> Result<TopicInfo, Error> {
        match self.on_topic(owned(topic), TopicOp::Describe).await?.value {
            TopicReply::Topics(mut topics) => topics.pop().ok_or_else(Error::wrong_reply),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// Every topic in the ring, sorted by name.
    pub async fn topics(&self) -> Result<Vec<TopicInfo>, Error> {
        let lists: Vec<_> = Position::all().map(|position| self.topics_at(position)).collect();
        let mut topics = try_join_all(lists).await?.concat();
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(topics)
    }

    /// The topics of one position, such as all those with some `{tag}`, sorted by name.
    pub async fn topics_at(&self, position: Position) -> Result<Vec<TopicInfo>, Error> {
        match self.routed(crate::Route::Direct).submit(position, Op::Topics).await?.await?.value {
            Reply::Topic(TopicReply::Topics(topics)) => Ok(topics),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// Answers the message's sequence number once it is durable.
    pub async fn publish(&self, topic: impl AsRef<[u8]>, message: impl AsRef<[u8]>) -> Result<Answer<Sequence>, Error> {
        let publishing = self.start_publish(owned(topic), vec![owned(message)]).await?;
        Ok(publishing.acknowledged().await?.map(|published| published.sequence))
    }

    /// Queues `messages`, to be stored together or not at all. Publishes to one topic take effect in the order
    /// in which this returns, so many may be outstanding.
    pub async fn start_publish(&self, topic: impl Into<Bytes>, messages: Vec<Bytes>) -> Result<Publishing, Error> {
        self.queue_publish(topic.into(), TopicOp::Publish { messages, bookmark: None, channel: false }).await
    }

    /// As [`Client::start_publish`], but a topic that nobody created is a volatile one.
    pub async fn start_publish_to_channel(&self, channel: Bytes, message: Bytes) -> Result<Publishing, Error> {
        self.queue_publish(channel, TopicOp::Publish { messages: vec![message], bookmark: None, channel: true }).await
    }

    /// Publishes `messages`, which may be none, and moves `bookmark` in the same step. If the bookmark is not
    /// where it says, does neither and answers `None`.
    ///
    /// A program that derives messages from some input keeps its place in that input as the bookmark. After a
    /// crash or an unknown outcome it reads [`Client::bookmark`] and carries on, with no loss and no repeat.
    pub async fn publish_if(
        &self,
        topic: impl AsRef<[u8]>,
        messages: Vec<Bytes>,
        bookmark: Bookmark,
    ) -> Result<Option<Sequence>, Error> {
        let op = TopicOp::Publish { messages, bookmark: Some(Box::new(bookmark)), channel: false };
        match self.queue_publish(owned(topic), op).await?.acknowledged().await {
            Ok(answer) => Ok(Some(answer.value.sequence)),
            Err(Error::Rejected(Rejection::Topic(TopicRejection::BookmarkMoved))) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Empty if the topic has no bookmark called `name`.
    pub async fn bookmark(&self, topic: impl AsRef<[u8]>, name: impl AsRef<[u8]>) -> Result<Bytes, Error> {
        match self.on_topic(owned(topic), TopicOp::ReadBookmark(owned(name))).await?.value {
            TopicReply::Bookmark(value) => Ok(value),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// The named subscribers of `topic`, sorted by name.
    pub async fn subscribers(&self, topic: impl AsRef<[u8]>) -> Result<Vec<SubscriberInfo>, Error> {
        match self.on_topic(owned(topic), TopicOp::Subscribers).await?.value {
            TopicReply::Subscribers(subscribers) => Ok(subscribers),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// Forgets a named subscriber, and ends its subscriptions. False if the topic had none of that name.
    pub async fn unsubscribe(&self, topic: impl AsRef<[u8]>, subscriber: impl AsRef<[u8]>) -> Result<bool, Error> {
        match self.on_topic(owned(topic), TopicOp::Unsubscribe(owned(subscriber))).await {
            Ok(_) => Ok(true),
            Err(Error::Rejected(Rejection::Topic(TopicRejection::NoSubscriber))) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn queue_publish(&self, topic: Bytes, op: TopicOp) -> Result<Publishing, Error> {
        self.submit_to_topic(topic, op).await.map(Publishing)
    }

    pub(crate) async fn submit_to_topic(&self, topic: Bytes, op: TopicOp) -> Result<Pending, Error> {
        self.submit(Position::of(&topic), Op::Topic(topic, op)).await
    }

    pub(crate) async fn on_topic(&self, topic: Bytes, op: TopicOp) -> Result<Answer<TopicReply>, Error> {
        match self.submit_to_topic(topic, op).await?.await? {
            Answer { value: Reply::Topic(value), path } => Ok(Answer { value, path }),
            _ => Err(Error::wrong_reply()),
        }
    }
}
