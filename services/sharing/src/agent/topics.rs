//! Creates a site's topics, and reads them as events.

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream, SelectAll};
use namering_client::{Client, Retention, Start, TopicInfo};
use serde::de::DeserializeOwned;
use tracing::warn;

use super::pieces::{Joined, Joiner};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::site::{Arrival, Event, Topics};
use crate::store::state::{Cursor, State};
use crate::wire::{feed_of, inbox_of};

type Events = BoxStream<'static, Result<Event>>;

/// Whichever end of a share starts first creates its topics.
pub async fn prepare(client: &Client, config: &Config) -> Result<Topics> {
    let mut topics = Topics::default();
    for share in config.exports.iter().map(|export| config.share_of(export)) {
        topics.feeds.push(ensure(client, feed_of(&share)).await?);
        topics.inboxes.push(ensure(client, inbox_of(&share)).await?);
    }
    for import in &config.imports {
        topics.sources.push(ensure(client, feed_of(&import.from)).await?);
        ensure(client, inbox_of(&import.from)).await?;
    }
    Ok(topics)
}

async fn ensure(client: &Client, topic: String) -> Result<TopicInfo> {
    client.ensure_topic(&topic, Retention::default()).await?;
    let info = client.topic(&topic).await?;
    match info.retention {
        Retention::Volatile => {
            Err(Error::Unfit(format!("the topic {topic} is volatile; remove it, or make it persistent")))
        }
        Retention::Persistent { .. } => Ok(info),
    }
}

/// Reads each inbox and imported feed from where the database left off.
pub async fn follow(client: &Client, config: &Config, state: &State) -> Result<SelectAll<Events>> {
    let mut all = SelectAll::new();
    for (index, share) in config.exports.iter().map(|export| config.share_of(export)).enumerate() {
        let cursor = state.exports[&share].inbox;
        all.push(read(client, inbox_of(&share), cursor, move |arrival| Event::Requests(index, arrival)).await?);
    }
    for (index, import) in config.imports.iter().enumerate() {
        let cursor = state.imports[&import.label()].feed;
        all.push(read(client, feed_of(&import.from), cursor, move |arrival| Event::Updates(index, arrival)).await?);
    }
    Ok(all)
}

async fn read<T: DeserializeOwned + Send>(
    client: &Client,
    topic: String,
    cursor: Cursor,
    event: impl Fn(Arrival<T>) -> Event + Copy + Send + 'static,
) -> Result<Events> {
    let subscription = client.follow(&topic, Start::Sequence(cursor.next)).await?;
    // The cursor means nothing in a topic that has been replaced since it was checked.
    if !cursor.is_in(&client.topic(&topic).await?) {
        return Err(namering_client::Error::Rejected(namering_client::TopicRejection::Replaced.into()).into());
    }
    let events = stream::try_unfold((subscription, Joiner::default(), topic), move |reader| async move {
        let (mut subscription, mut joiner, topic) = reader;
        let (mut missed, mut messages) = (false, Vec::new());
        while !missed && messages.is_empty() {
            let delivery = subscription.next().await?;
            missed |= delivery.missed > 0;
            for message in delivery.messages {
                match joiner.add(&message.body) {
                    Joined::Whole(whole) => messages.push(whole),
                    Joined::Unfinished => {}
                    Joined::Broken => missed = true,
                    Joined::Foreign => {
                        warn!("skipped message {} of {topic}: no agent of this version wrote it", message.sequence)
                    }
                }
            }
        }
        let arrival = Arrival { missed, messages, next: subscription.position() };
        Ok(Some((event(arrival), (subscription, joiner, topic))))
    });
    Ok(events.boxed())
}
