//! PUBLISH, SUBSCRIBE and UNSUBSCRIBE, on the ring's topics.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use namering_client::{Delivery, Error, Subscription};
use namering_common::op::{Op, Reply, check_sizes};
use namering_common::position::Position;
use namering_common::text::quoted;
use namering_common::topic::{TopicOp, TopicReply};

use super::port::Port;
use super::request::Words;
use super::value::{Failure, Output, Value};

const MAX_CHANNELS: usize = 1024;
/// What a subscription, or a request to change one, is taken to hold.
const CHANNEL_BYTES: usize = 4 << 10;

pub fn publish(words: Words) -> (Position, Op) {
    let op = TopicOp::Publish { messages: vec![Bytes::copy_from_slice(&words[2])], bookmark: None, channel: true };
    (Position::of(&words[1]), Op::Topic(Bytes::copy_from_slice(&words[1]), op))
}

pub fn reply_to_publish(answer: Result<Reply, Error>) -> Result<Value, Failure> {
    let Reply::Topic(TopicReply::Published(published)) = answer? else { return Err(Error::wrong_reply().into()) };
    Ok(Value::Integer(published.listeners.into()))
}

enum Change {
    Subscribe(Bytes),
    /// `None` if the connection had no channel to leave.
    Unsubscribe(Option<Bytes>),
}

/// The subscriptions of one connection.
#[derive(Default)]
pub struct Channels {
    open: BTreeMap<Bytes, AbortHandle>,
    deliveries: SelectAll<BoxStream<'static, (Bytes, Result<Delivery, Error>)>>,
    /// What one command asked for. It is done after all earlier commands, and before all later ones.
    changes: VecDeque<Change>,
    opening: Option<BoxFuture<'static, Result<Subscription, Error>>>,
}

fn named(words: Words) -> Result<Vec<Bytes>, Failure> {
    if words.count() > MAX_CHANNELS + 1 {
        return Err(too_many());
    }
    words.starting_at(1).try_for_each(|channel| check_sizes(channel, &[]))?;
    Ok(words.starting_at(1).map(Bytes::copy_from_slice).collect())
}

fn too_many() -> Failure {
    Failure::new(format_args!("a connection can subscribe to at most {MAX_CHANNELS} channels"))
}

impl Channels {
    pub fn is_subscribed(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_changing(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        (self.open.len() + self.changes.len()) * CHANNEL_BYTES
    }

    pub fn subscribe(&mut self, words: Words) -> Result<(), Failure> {
        self.changes.extend(named(words)?.into_iter().map(Change::Subscribe));
        Ok(())
    }

    pub fn unsubscribe(&mut self, words: Words) -> Result<(), Failure> {
        let channels = if words.count() > 1 { named(words)? } else { self.open.keys().cloned().collect() };
        self.changes.extend(channels.is_empty().then_some(Change::Unsubscribe(None)));
        self.changes.extend(channels.into_iter().map(Some).map(Change::Unsubscribe));
        Ok(())
    }

    /// Makes each change and confirms it. The first that fails ends its command, with one error.
    pub fn poll_changes(&mut self, context: &mut Context<'_>, port: &Arc<Port>, output: &mut Output) -> Poll<()> {
        while let Some(change) = self.changes.front() {
            let (kind, channel) = match change {
                Change::Subscribe(channel) => {
                    let channel = channel.clone();
                    if let Err(failure) = ready!(self.poll_open(context, port, &channel)) {
                        output.put(&Value::Error(failure));
                        self.changes.clear();
                        break;
                    }
                    ("subscribe", Some(channel))
                }
                Change::Unsubscribe(channel) => {
                    channel.as_ref().and_then(|channel| self.open.remove(channel)).inspect(AbortHandle::abort);
                    ("unsubscribe", channel.clone())
                }
            };
            output.put_event(kind, channel.as_deref(), &Value::Integer(self.open.len() as i64));
            self.changes.pop_front();
        }
        Poll::Ready(())
    }

    fn poll_open(&mut self, context: &mut Context<'_>, port: &Arc<Port>, channel: &Bytes) -> Poll<Result<(), Failure>> {
        if self.open.contains_key(channel) {
            return Poll::Ready(Ok(()));
        } else if self.open.len() >= MAX_CHANNELS {
            return Poll::Ready(Err(too_many()));
        }
        let opening = self.opening.get_or_insert_with(|| {
            let (port, channel) = (port.clone(), channel.clone());
            Box::pin(async move { port.client().await?.follow_channel(channel).await })
        });
        let opened = ready!(opening.poll_unpin(context));
        self.opening = None;
        let (deliveries, handle) = stream::abortable(stream::unfold((channel.clone(), opened?), next_delivery));
        self.deliveries.push(deliveries.boxed());
        self.open.insert(channel.clone(), handle);
        Poll::Ready(Ok(()))
    }

    /// Writes one delivery. Redis has no way to tell of a gap, so after an error the connection must end.
    pub fn poll_delivery(&mut self, context: &mut Context<'_>, output: &mut Output) -> Poll<Result<(), Failure>> {
        let Some((channel, delivery)) = ready!(self.deliveries.poll_next_unpin(context)) else { return Poll::Pending };
        let cause = match delivery {
            Ok(Delivery { missed: 0, messages }) => {
                for message in messages {
                    output.put_event("message", Some(&channel), &Value::Bulk(message.body));
                }
                return Poll::Ready(Ok(()));
            }
            Ok(Delivery { missed, .. }) => format!("{missed} of its messages were removed unread"),
            Err(error) => error.to_string(),
        };
        Poll::Ready(Err(Failure::new(format_args!("the subscription to {} has ended: {cause}", quoted(&channel)))))
    }
}

type Feed = (Bytes, Subscription);

async fn next_delivery((channel, mut subscription): Feed) -> Option<((Bytes, Result<Delivery, Error>), Feed)> {
    loop {
        match subscription.next().await {
            // The subscription keeps its place through an outage.
            Err(Error::Unavailable(_)) => {}
            delivery => return Some(((channel.clone(), delivery), (channel, subscription))),
        }
    }
}
