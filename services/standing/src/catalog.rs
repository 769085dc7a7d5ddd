//! Adding, removing and describing queries.

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use namering_client::{Client, Retention, Start, TopicInfo};
use namering_common::op::check_sizes;
use namering_common::text::excerpt;
use namering_patterns::Checkpoint;

use crate::Error;
use crate::program::Program;
use crate::stored::{
    self, Counts, HOME_PREFIX, HOME_RETENTION, Mark, Place, Progress, Record, State, Status, encode, home,
};

const MAX_QUERIES: usize = 64;
const MAX_NAME_BYTES: usize = 128;
/// Each attempt fails only if the query publishes just then.
const FENCE_ATTEMPTS: usize = 100;

pub struct NewQuery {
    pub name: String,
    /// Declarations, and then one query. Each stream that it reads is the topic of that name.
    pub text: String,
    /// Declares the stream `Names`, which holds the changes to the names with this prefix.
    pub prefix: Option<Bytes>,
    /// The topic for the matches, which is created if it is missing.
    pub output: Bytes,
    /// Whether to read what the topics already keep.
    pub from_beginning: bool,
}

pub struct Description {
    pub name: String,
    pub text: String,
    pub topics: Vec<String>,
    pub prefix: Option<Bytes>,
    pub output: Bytes,
    /// As its server last stored it, as are the counts.
    pub state: State,
    pub counts: Counts,
    /// The messages that it has yet to read. `None` if a topic cannot be asked.
    pub lag: Option<u64>,
}

/// Stores a query. A server takes it up within about a second.
pub async fn add(client: &Client, query: NewQuery) -> Result<(), Error> {
    let NewQuery { name, text, prefix, output, from_beginning } = query;
    let Program { schema, topics, .. } = Program::compile(&text, prefix.is_some())?;
    let topics: Vec<_> = topics.into_iter().map(|stream| schema.stream_name(stream)).collect();
    if from_beginning && topics.is_empty() {
        return Err(Error::refused("past changes to names are not kept, so the query cannot read from the beginning"));
    }
    if output.starts_with(HOME_PREFIX.as_bytes()) || topics.iter().any(|&topic| output == topic) {
        return Err(Error::refused("the matches cannot go to a topic that the query reads, or that holds a query"));
    }
    check_sizes(prefix.as_deref().unwrap_or_default(), &[]).map_err(namering_client::Error::from)?;
    check_name(client, &name).await?;
    let places = try_join_all(topics.iter().map(|topic| first_place(client, topic, from_beginning))).await?;
    let checkpoint = match (&places[..], &prefix) {
        ([only], None) => Some(Checkpoint::beginning_at(only.next)),
        _ => None,
    };
    let topics = topics.into_iter().map(String::from).collect();
    let record = Record { id: fastrand::u64(..), text, topics, prefix, output, checkpoint };
    let progress = Progress { run: record.id, places, counts: Counts::default() };

    // Only this creates the bookmark, so a server that finds none knows that it must not publish.
    client.ensure_topic(&record.output, Retention::default()).await?;
    let mut progress_mark = Mark::of_progress(client, &record);
    progress_mark.set(&encode(&progress), &[]).await.map_err(|error| error.about(&record.output))?;
    client.ensure_topic(home(&name), HOME_RETENTION).await?;
    let status = Status { state: State::Waiting, progress };
    if Mark::of_status(client, &name).set(&encode(&status), &[encode(&record)]).await? {
        return Ok(());
    }
    progress_mark.set(&Bytes::new(), &[]).await?;
    Err(name_taken(&name))
}

fn name_taken(name: &str) -> Error {
    Error::Refused(format!("there is already a query called {}; remove it first", excerpt(name)))
}

async fn check_name(client: &Client, name: &str) -> Result<(), Error> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(Error::Refused(format!("a query's name has from 1 to {MAX_NAME_BYTES} bytes")));
    }
    let names = stored::names(client).await?;
    if names.iter().any(|(taken, _)| taken == name) {
        Err(name_taken(name))
    } else if names.len() >= MAX_QUERIES {
        Err(Error::Refused(format!("the limit of {MAX_QUERIES} standing queries is reached")))
    } else {
        Ok(())
    }
}

async fn first_place(client: &Client, topic: &str, from_beginning: bool) -> Result<Place, Error> {
    let TopicInfo { id, first, next, .. } = stored::readable(client, topic).await?;
    if from_beginning || first == next {
        return Ok(Place { id, next: first, time_ms: 0 });
    }
    let newest = client.replay(topic, Start::Sequence(next - 1)).await?.next().await?;
    let passed = newest.iter().flat_map(|delivery| &delivery.messages).find(|message| message.sequence < next);
    Ok(Place { id, next, time_ms: passed.map_or(0, |message| message.time_ms) })
}

/// Once this succeeds, the query publishes nothing more. Its matches stay.
pub async fn remove(client: &Client, name: &str) -> Result<(), Error> {
    let record = match Record::read(client, name).await {
        Err(error) if error.may_pass() => return Err(error),
        // One that is damaged can be removed too.
        record => record.ok(),
    };
    client.remove_topic(home(name)).await.map_err(|error| or_no_query(error.into(), name))?;
    let Some(record) = record else { return Ok(()) };
    match fence(Mark::of_progress(client, &record)).await {
        Err(error) if error.may_pass() => {
            let cause = format!("the query is removed, but may publish for a moment more: {error}");
            Err(namering_client::Error::OutcomeUnknown(cause).into())
        }
        // Any other error means that the bookmark is gone, or is nothing that a server could use.
        _ => Ok(()),
    }
}

async fn fence(mut progress: Mark) -> Result<(), Error> {
    for _ in 0..FENCE_ATTEMPTS {
        progress.read::<Progress>().await?;
        if progress.set(&Bytes::new(), &[]).await? {
            return Ok(());
        }
    }
    Err(namering_client::Error::Unavailable("its bookmark keeps moving".into()).into())
}

fn or_no_query(error: Error, name: &str) -> Error {
    if error.is_missing_topic() { Error::NoQuery(name.into()) } else { error }
}

pub async fn describe(client: &Client, name: &str) -> Result<Description, Error> {
    let record = Record::read(client, name).await.map_err(|error| or_no_query(error, name))?;
    let status = Mark::of_status(client, name).read().await.map_err(|error| or_no_query(error, name))?;
    let Status { state, progress } = status.ok_or_else(|| Error::NoQuery(name.into()))?;
    let Record { text, topics, prefix, output, .. } = record;
    let inputs = try_join_all(topics.iter().map(|topic| client.topic(topic))).await.ok();
    let unread = |(info, place): (TopicInfo, &Place)| info.next.saturating_sub(place.next);
    let lag = inputs.map(|inputs| inputs.into_iter().zip(&progress.places).map(unread).sum());
    Ok(Description { name: name.into(), text, topics, prefix, output, state, counts: progress.counts, lag })
}

/// Every query, sorted by name. One that is damaged is listed as stopped.
pub async fn list(client: &Client) -> Result<Vec<Description>, Error> {
    let names = stored::names(client).await?;
    let described = join_all(names.iter().map(|(name, _)| describe(client, name))).await;
    let listed = names.into_iter().zip(described).filter_map(|((name, _), described)| match described {
        Err(Error::NoQuery(_)) => None,
        Err(Error::Refused(cause)) => {
            let (text, topics, prefix, output, counts, lag) = Default::default();
            Some(Ok(Description { name, text, topics, prefix, output, state: State::Stopped(cause), counts, lag }))
        }
        described => Some(described),
    });
    listed.collect()
}
