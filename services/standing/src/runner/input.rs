//! A query's topics and names, as one stream of batches.

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll, try_unfold};
use namering_client::{Change, Client, Message, Sequence, Start, Subscription, Watch, WatchEvent};
use namering_common::text::excerpt;

use super::ride_out;
use crate::Error;
use crate::stored::{self, Place, Record};

/// Topics are numbered as in the query's record.
pub enum Item {
    Message {
        topic: usize,
        message: Message,
    },
    /// Retention has removed the messages before `next`.
    MessagesMissed {
        topic: usize,
        next: Sequence,
    },
    Change(Change),
    ChangesMissed,
}

/// It is read only when a batch is asked for, and rides out outages, so an error is final.
pub type Input = SelectAll<BoxStream<'static, Result<Vec<Item>, Error>>>;

/// Finds `place` again if `topic` has a new ID, as it has after a restore. The topic may then have lost
/// messages that were read, and given their sequence numbers to later ones.
pub async fn rejoin(client: &Client, topic: &str, place: &mut Place) -> Result<(), Error> {
    let id = stored::readable(client, topic).await?.id;
    if id != place.id {
        let later = client.follow(topic, Start::TimeMs(place.time_ms + 1)).await?.position();
        (place.id, place.next) = (id, place.next.min(later));
    }
    Ok(())
}

/// Reads each topic from its place in `from`, and the names from now.
pub async fn open(client: &Client, record: &Record, from: &[Place]) -> Result<Input, Error> {
    let mut input = Input::new();
    for (index, (name, from)) in record.topics.iter().zip(from).enumerate() {
        let subscription = follow(client, name, from).await.map_err(|error| error.about(name.as_bytes()))?;
        let batches = try_unfold((subscription, name.clone()), move |(mut subscription, name)| async move {
            let items = messages(&mut subscription, index).await.map_err(|error| error.about(name.as_bytes()))?;
            Ok(Some((items, (subscription, name))))
        });
        input.push(batches.boxed());
    }
    if let Some(prefix) = &record.prefix {
        let mut watch = client.watch_changes(prefix);
        // The first event says that no later change will be passed over.
        watch.next().await?;
        input.push(try_unfold(watch, async |mut watch| Ok(Some((changes(&mut watch).await?, watch)))).boxed());
    }
    Ok(input)
}

async fn follow(client: &Client, topic: &str, from: &Place) -> Result<Subscription, Error> {
    let subscription = client.follow(topic, Start::Sequence(from.next)).await?;
    if client.topic(topic).await?.id != from.id {
        let topic = excerpt(topic);
        return Err(Error::Refused(format!("topic {topic} was replaced, or rebuilt by a forced eviction")));
    }
    Ok(subscription)
}

async fn messages(subscription: &mut Subscription, topic: usize) -> Result<Vec<Item>, Error> {
    let delivery = loop {
        match subscription.next().await {
            Ok(delivery) => break delivery,
            Err(error) => ride_out(error.into()).await?,
        }
    };
    let next = subscription.position() - delivery.messages.len() as u64;
    let gap = (delivery.missed > 0).then_some(Item::MessagesMissed { topic, next });
    Ok(gap.into_iter().chain(delivery.messages.into_iter().map(|message| Item::Message { topic, message })).collect())
}

async fn changes(watch: &mut Watch) -> Result<Vec<Item>, Error> {
    let first = loop {
        match watch.next().await {
            Ok(event) => break event,
            Err(error) => ride_out(error.into()).await?,
        }
    };
    let events = [first].into_iter().chain(std::iter::from_fn(|| watch.next_ready()));
    let items = events.filter_map(|event| match event {
        WatchEvent::Changed(change) => Some(Item::Change(change)),
        WatchEvent::Missed => Some(Item::ChangesMissed),
        WatchEvent::Present(..) | WatchEvent::Listed => None,
    });
    Ok(items.collect())
}
