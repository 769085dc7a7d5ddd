//! Reading topics: replay, and named subscribers.

use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use namering_client::{
    Client, Delivery, Error, Message, Rejection, Start, SubscriberInfo, Subscription, TopicRejection,
};
use namering_common::text::{JsonBytes, quoted, shown};
use serde_json::json;

use super::Session;
use super::list::JSON_BYTES;
use super::topics::about;
use crate::feeds::{Outage, print};
use crate::syntax::mention;
use crate::{Call, Command, Console, Failure, Report, counted};

/// What a message takes in a JSON line that is held in memory, besides its own bytes.
const JSON_BYTES_PER_MESSAGE: usize = 256;
const TOPICS_AT_ONCE: usize = 64;

pub(super) fn commands<S: Session>() -> [Command<S>; 4] {
    let replay_help = "Print the messages that a topic keeps\n\
                       FROM is a sequence number, an age such as 10m, or a UTC time such as 2027-01-04T12:00:00Z.";
    let subscribe_help = "Print a topic's messages as they come, under a name that keeps its place\n\
                          A known NAME resumes. A new one starts now, or at FROM: `beginning`, or as for `replay`.\n\
                          In a shell, messages appear above the prompt. As a single command it runs until Ctrl-C.\n\
                          With --count it stops after N messages.";
    [
        Command::new("replay TOPIC [FROM]", replay_help, replay),
        Command::new("subscribe TOPIC NAME [--from FROM] [--count N]", subscribe_help, subscribe).writing(),
        Command::new("unsubscribe NAME [TOPIC]", "Forget a subscriber, in TOPIC or in every topic", unsubscribe)
            .writing(),
        Command::new("list_subscribers [TOPIC]", "List subscribers, and how far behind each is", list),
    ]
}

fn start(text: &str) -> Result<Start, &'static str> {
    let since_epoch = || match humantime::parse_duration(text) {
        Ok(age) => SystemTime::UNIX_EPOCH.elapsed().ok().map(|now| now.saturating_sub(age)),
        Err(_) => humantime::parse_rfc3339_weak(text).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok(),
    };
    match text.to_lowercase().as_str() {
        "beginning" => Ok(Start::Beginning),
        "now" => Ok(Start::Now),
        _ if let Ok(sequence) = text.parse() => Ok(Start::Sequence(sequence)),
        _ => since_epoch()
            .map(|time: Duration| Start::TimeMs(time.as_millis() as u64))
            .ok_or("give a sequence number, `beginning`, an age such as 10m, or a time such as 2027-01-04T12:00:00Z"),
    }
}

fn missed_line(missed: u64) -> String {
    format!("missed {}, which the topic no longer keeps", counted(missed, "message"))
}

async fn replay(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let (topic, from) = (call.args.bytes("TOPIC"), call.args.parsed("FROM", start)?.unwrap_or(Start::Beginning));
    let mut replay = session.client().await?.replay(&topic, from).await.map_err(about(&topic))?;
    let (mut kept, mut json_bytes, mut all_missed, mut empty) = (Vec::new(), 0, 0, true);
    let more = loop {
        let Some(Delivery { missed, messages }) = replay.next().await.map_err(about(&topic))? else { break false };
        if json_bytes > JSON_BYTES {
            break true;
        }
        (all_missed, empty) = (all_missed + missed, false);
        if call.console.is_json() {
            for Message { sequence, time_ms, body } in messages {
                json_bytes += body.len() + JSON_BYTES_PER_MESSAGE;
                kept.push(json!({ "sequence": sequence, "time_ms": time_ms, "message": JsonBytes(body) }));
            }
        } else {
            let lines = messages.iter().map(|message| format!("{}: {}", message.sequence, shown(&message.body)));
            let lines = (missed > 0).then(|| missed_line(missed)).into_iter().chain(lines);
            print(&call.console, vec![lines.fold(Report::new(), Report::line)]).await?;
        }
    };
    let report = Report::new().field("messages", kept).field("missed", all_missed).field("more", more);
    Ok(if empty && call.is_interactive() { report.line("(no messages)") } else { report })
}

fn title(topic: &[u8], name: &[u8]) -> String {
    format!("the subscription of {} to {}", quoted(name), quoted(topic))
}

async fn subscribe(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let (topic, name) = (call.args.bytes("TOPIC"), call.args.bytes("NAME"));
    let from = call.args.parsed("--from", start)?.unwrap_or(Start::Now);
    let count = call.args.parsed("--count", str::parse)?.map_or(u64::MAX, NonZeroU64::get);
    let title = title(&topic, &name);
    call.feeds.check_room(&title)?;
    let subscription = session.client().await?.subscribe(&topic, &name, from).await.map_err(about(&topic))?;
    let next = subscription.position();
    let line = format!("Subscribed {} to {}, from message {next}", shown(&name), shown(&topic));
    call.feeds.pending = Some((title, Box::pin(deliver(subscription, topic, name, count, call.console.clone()))));
    Ok(Report::new().line(line).field("next", next))
}

/// A message is acknowledged only once it is printed, so a crash can repeat some but never loses any.
async fn deliver(
    mut subscription: Subscription,
    topic: Bytes,
    name: Bytes,
    mut count: u64,
    console: Console,
) -> Result<(), Failure> {
    let mut outage = Outage::default();
    let report = |line: String| {
        let report = Report::new().line(format_args!("[{} for {}] {line}", shown(&topic), shown(&name)));
        report.field("topic", JsonBytes(topic.clone())).field("subscriber", JsonBytes(name.clone()))
    };
    while count > 0 {
        let delivery = outage.ride_out(subscription.next().await).await.map_err(about(&topic))?;
        let Some(Delivery { missed, mut messages }) = delivery else { continue };
        messages.truncate(count.try_into().unwrap_or(usize::MAX));
        count -= messages.len() as u64;
        let through = messages.last().map_or(subscription.position() - 1, |last| last.sequence);
        let gap = (missed > 0).then(|| report(missed_line(missed)).field("missed", missed));
        let messages = messages.into_iter().map(|Message { sequence, time_ms, body }| {
            let report = report(format!("{sequence}: {}", shown(&body)));
            report.field("sequence", sequence).field("time_ms", time_ms).field("message", JsonBytes(body))
        });
        print(&console, gap.into_iter().chain(messages).collect()).await?;
        while outage.ride_out(subscription.acknowledge(through).await).await.map_err(about(&topic))?.is_none() {}
    }
    Ok(())
}

/// The subscribers of `topic`, or of every topic.
async fn subscribers(client: &Client, topic: Option<Bytes>) -> Result<Vec<(Bytes, SubscriberInfo)>, Failure> {
    let topics = match &topic {
        Some(topic) => vec![topic.clone()],
        None => client.topics().await?.into_iter().filter(|info| info.subscribers > 0).map(|info| info.name).collect(),
    };
    let lists = stream::iter(topics).map(async |name| match client.subscribers(&name).await {
        // It was removed after it was listed.
        Err(Error::Rejected(Rejection::Topic(TopicRejection::Missing))) if topic.is_none() => Ok(Vec::new()),
        result => Ok(result.map_err(about(&name))?.into_iter().map(|info| (name.clone(), info)).collect()),
    });
    lists.buffered(TOPICS_AT_ONCE).try_concat().await
}

async fn unsubscribe(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let (client, name) = (session.client().await?, call.args.bytes("NAME"));
    let (mut report, mut topics) = (Report::new(), Vec::new());
    for (topic, _) in
        subscribers(&client, call.args.get("TOPIC")).await?.into_iter().filter(|(_, info)| info.name == name)
    {
        call.feeds.stop(&title(&topic, &name));
        let forgotten = client.unsubscribe(&topic, &name).await.map_err(about(&topic));
        forgotten.map_err(|failure| if topics.is_empty() { failure } else { Failure::unsure(failure.message) })?;
        report = report.line(format_args!("Unsubscribed {} from {}", shown(&name), shown(&topic)));
        topics.push(JsonBytes(topic));
    }
    if topics.is_empty() {
        return Err(Failure::new(format!("there is no subscriber {}; see `list_subscribers`", mention(&name))));
    }
    Ok(report.field("topics", topics))
}

async fn list(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let (mut rows, mut fields) = (vec![["Topic", "Subscriber", "Next", "Lag"].map(String::from)], Vec::new());
    for (topic, SubscriberInfo { name, next, lag }) in
        subscribers(&session.client().await?, call.args.get("TOPIC")).await?
    {
        rows.push([shown(&topic).into(), shown(&name).into(), next.to_string(), lag.to_string()]);
        fields.push(json!({ "topic": JsonBytes(topic), "name": JsonBytes(name), "next": next, "lag": lag }));
    }
    let report = if fields.is_empty() { Report::new().line("(no subscribers)") } else { Report::new().table(&rows) };
    Ok(report.field("subscribers", fields))
}
