//! Standing queries: adding, removing and inspecting them.

use std::time::Duration;

use bytesize::ByteSize;
use namering_client::Client;
use namering_common::files::read_text;
use namering_common::text::{JsonBytes, quoted, shown};
use namering_standing::{self as standing, Counts, Description, MAX_TEXT_BYTES, NewQuery, State};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Session;
use crate::{Args, Call, Command, Failure, Report};

const START_WAIT: Duration = Duration::from_secs(5);
const START_POLL: Duration = Duration::from_millis(50);

pub(super) fn commands<S: Session>() -> [Command<S>; 4] {
    let add_usage = "add_query NAME TOPIC [QUERY] [--file FILE] [--names PREFIX] [--from-beginning]";
    let add_help = "Have the ring run a pattern query, and publish its matches to TOPIC\n\
                    QUERY, in double quotes, or FILE holds any declarations and then one SELECT.\n\
                    Each stream is read from the topic of its name: from now on, or --from-beginning.\n\
                    --names adds the stream Names: Created, Updated, Renewed, Deleted and Expired under PREFIX.";
    [
        Command::new(add_usage, add_help, add).writing(),
        Command::new("remove_query NAME", "Remove a standing query; its matches stay", remove).writing(),
        Command::new("list_queries", "List the standing queries", list),
        Command::new("show_query NAME", "Show a standing query's state, statistics and text", show),
    ]
}

impl From<standing::Error> for Failure {
    fn from(error: standing::Error) -> Failure {
        if let standing::Error::Ring(error) = error { error.into() } else { Failure::new(error) }
    }
}

fn text_of(args: &Args, operand: &str) -> Result<String, Failure> {
    String::from_utf8(args.bytes(operand).into()).map_err(|_| Failure::new(format!("{operand} is not UTF-8")))
}

async fn add(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let args = &call.args;
    let (name, path) = (text_of(args, "NAME")?, args.path("--file"));
    let text = match (args.has("QUERY"), args.has("--file")) {
        (true, false) => text_of(args, "QUERY")?,
        (false, true) => read_text(&path, MAX_TEXT_BYTES).map_err(Failure::new)?,
        _ => return Err(Failure::new("give either QUERY, in double quotes, or --file FILE")),
    };
    let (prefix, output, from_beginning) = (args.get("--names"), args.bytes("TOPIC"), args.has("--from-beginning"));
    let client = session.client().await?;
    standing::add(&client, NewQuery { name: name.clone(), text, prefix, output, from_beginning }).await?;
    // Changes to names count only once the query runs, and a script makes its first one straight away.
    let state = timeout(START_WAIT, first_state(&client, &name)).await.unwrap_or(State::Waiting);
    Ok(with_state(Report::new().line(format_args!("Added query {}", shown(name.as_bytes()))), &state))
}

async fn first_state(client: &Client, name: &str) -> State {
    loop {
        match standing::describe(client, name).await {
            Ok(Description { state, .. }) if state != State::Waiting => return state,
            _ => sleep(START_POLL).await,
        }
    }
}

async fn remove(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let name = text_of(&call.args, "NAME")?;
    standing::remove(&session.client().await?, &name).await?;
    Ok(Report::new().line(format_args!("Removed query {}", shown(name.as_bytes()))))
}

async fn show(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    Ok(details(&standing::describe(&session.client().await?, &text_of(&call.args, "NAME")?).await?))
}

async fn list(session: &mut impl Session, _: &mut Call) -> Result<Report, Failure> {
    let queries = standing::list(&session.client().await?).await?;
    let mut rows = vec![["Query", "Reads", "Output", "Events", "Matches", "Lag", "State"].map(String::from)];
    for query @ Description { name, output, counts, state, .. } in &queries {
        let (name, reads, output) = (shown(name.as_bytes()), reads(query), shown(output));
        let cells: [&dyn ToString; 7] =
            [&name, &reads, &output, &counts.events, &counts.matches, &lag(query), &summary(state)];
        rows.push(cells.map(|cell| cell.to_string()));
    }
    let report = if queries.is_empty() { Report::new().line("(no queries)") } else { Report::new().table(&rows) };
    Ok(report.field("queries", queries.iter().map(|query| Value::Object(details(query).fields)).collect::<Vec<_>>()))
}

fn reads(query: &Description) -> String {
    let topics = query.topics.iter().map(|topic| shown(topic.as_bytes()).into_owned());
    let names = query.prefix.iter().map(|prefix| format!("names under {}", quoted(prefix)));
    topics.chain(names).collect::<Vec<_>>().join(", ")
}

fn lag(query: &Description) -> String {
    query.lag.map_or("unknown".into(), |lag| lag.to_string())
}

fn summary(state: &State) -> String {
    match state {
        State::Waiting => "waiting for a server".into(),
        State::Running { server, .. } => format!("running on server {server}"),
        State::Stopped(reason) => format!("stopped: {reason}"),
    }
}

fn with_state(report: Report, state: &State) -> Report {
    let report = report.line(format_args!("State: {}", summary(state)));
    match state {
        State::Waiting => report.field("state", "waiting"),
        State::Running { server, .. } => report.field("state", "running").field("server", server),
        State::Stopped(reason) => report.field("state", "stopped").field("reason", reason),
    }
}

fn details(query: &Description) -> Report {
    let Description { name, text, topics, prefix, output, state, counts, .. } = query;
    let Counts { events, matches, late_events, skipped, last_skipped, gaps } = counts;
    let last = last_skipped.as_ref().map(|cause| format!("; the last was {cause}")).unwrap_or_default();
    let mut report = with_state(Report::new().field("name", name), state)
        .line(format_args!("Reads: {}", reads(query)))
        .field("topics", topics)
        .field("prefix", prefix.clone().map(JsonBytes))
        .line(format_args!("Output: {}", shown(output)))
        .field("output", JsonBytes(output.clone()))
        .labelled("Events", "events", events)
        .labelled("Matches", "matches", matches)
        .line(format_args!("Lag: {}", lag(query)))
        .field("lag", query.lag)
        .labelled("Late events", "late_events", late_events)
        .line(format_args!("Skipped: {skipped}{last}"))
        .field("skipped", skipped)
        .field("last_skipped", last_skipped)
        .labelled("Gaps", "gaps", gaps);
    if let &State::Running { partitions, memory_bytes, .. } = state {
        report = report
            .labelled("Partitions", "partitions", partitions)
            .line(format_args!("Memory: {}", ByteSize(memory_bytes as u64)))
            .field("memory_bytes", memory_bytes);
    }
    text.lines().fold(report.line("Text:").field("text", text), |report, line| report.line(format_args!("  {line}")))
}
