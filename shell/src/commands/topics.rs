//! Creating, removing and listing topics, and publishing to them.

use std::time::Duration;

use bytesize::ByteSize;
use namering_client::{Error, Rejection, Retention, TopicInfo};
use namering_common::limits::DEFAULT_TOPIC_BYTES;
use namering_common::text::{JsonBytes, shown};
use serde_json::json;

use super::names::time_ms;
use super::{Session, routed_client};
use crate::syntax::mention;
use crate::{Args, Call, Command, Failure, Report};

pub(super) fn commands<S: Session>() -> [Command<S>; 4] {
    let create_help = "Create a topic; KIND is persistent (the default) or volatile\n\
                       A persistent topic keeps its newest 64MiB of messages, or as --max-size and --max-age say.\n\
                       A volatile one delivers to current subscribers and keeps nothing.";
    [
        Command::new("create_topic TOPIC [KIND] [--max-size SIZE] [--max-age TIME]", create_help, create).writing(),
        Command::new("remove_topic TOPIC", "Remove a topic with its messages and subscribers", remove).writing(),
        Command::new("list_topics", "List the topics", list),
        Command::new("publish TOPIC MESSAGE...", "Add a message to a topic", publish).writing(),
    ]
}

/// Names the topic in an error that is about it.
pub(super) fn about(topic: &[u8]) -> impl Fn(Error) -> Failure {
    move |error| match error {
        Error::Rejected(Rejection::Topic(cause)) => Failure::new(format!("{}: {cause}", mention(topic))),
        error => error.into(),
    }
}

fn retention(args: &Args) -> Result<Retention, Failure> {
    let is_volatile = |kind: &str| match kind.to_lowercase().as_str() {
        "persistent" => Ok(false),
        "volatile" => Ok(true),
        _ => Err("a topic is persistent or volatile"),
    };
    let size =
        |text: &str| text.parse().map(|size: ByteSize| size.as_u64()).map_err(|_| "a size looks like 500KB or 64MiB");
    match (args.parsed("KIND", is_volatile)?, args.parsed("--max-size", size)?, args.parsed("--max-age", time_ms)?) {
        (Some(true), None, None) => Ok(Retention::Volatile),
        (Some(true), ..) => Err(Failure::new("a volatile topic keeps nothing, so it takes no size or age")),
        (_, max_bytes, max_age_ms) => Ok(Retention::Persistent {
            max_bytes: max_bytes.unwrap_or(DEFAULT_TOPIC_BYTES),
            max_age_ms: max_age_ms.flatten(),
        }),
    }
}

async fn create(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let (topic, retention) = (call.args.bytes("TOPIC"), retention(&call.args)?);
    let answer = routed_client(session).await?.create_topic(&topic, retention).await.map_err(about(&topic))?;
    Ok(Report::new().line(format_args!("Created topic {}", shown(&topic))).path(&answer.path))
}

async fn remove(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let topic = call.args.bytes("TOPIC");
    let answer = routed_client(session).await?.remove_topic(&topic).await.map_err(about(&topic))?;
    Ok(Report::new().line(format_args!("Removed topic {}", shown(&topic))).path(&answer.path))
}

async fn publish(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let (topic, message) = (call.args.bytes("TOPIC"), call.args.bytes("MESSAGE"));
    let answer = routed_client(session).await?.publish(&topic, message).await.map_err(about(&topic))?;
    Ok(Report::new().labelled("Sequence", "sequence", answer.value).path(&answer.path))
}

async fn list(session: &mut impl Session, _: &mut Call) -> Result<Report, Failure> {
    let mut rows = vec![["Topic", "Kind", "Keeps", "Messages", "Size", "Last", "Subscribers"].map(String::from)];
    let mut topics = Vec::new();
    for TopicInfo { name, retention, first, next, bytes, subscribers, .. } in session.client().await?.topics().await? {
        let (kind, max_bytes, max_age_ms) = match retention {
            Retention::Persistent { max_bytes, max_age_ms } => ("persistent", Some(max_bytes), max_age_ms),
            Retention::Volatile => ("volatile", None, None),
        };
        let age = max_age_ms.map(|ms| format!(", {}", humantime::format_duration(Duration::from_millis(ms))));
        let keeps = max_bytes.map_or("nothing".into(), |max| format!("{}{}", ByteSize(max), age.unwrap_or_default()));
        let (messages, last) = (next - first, next - 1);
        let cells: [&dyn ToString; 7] =
            [&shown(&name), &kind, &keeps, &messages, &ByteSize(bytes), &last, &subscribers];
        rows.push(cells.map(|cell| cell.to_string()));
        topics.push(json!({
            "name": JsonBytes(name), "kind": kind, "max_bytes": max_bytes, "max_age_ms": max_age_ms,
            "messages": messages, "bytes": bytes, "last": last, "subscribers": subscribers,
        }));
    }
    let report = if topics.is_empty() { Report::new().line("(no topics)") } else { Report::new().table(&rows) };
    Ok(report.field("topics", topics))
}
