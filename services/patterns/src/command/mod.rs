//! The `match` command: reads streams, runs queries on them, and delivers the matches.

mod config;
mod feed;
mod lines;
mod log;
mod output;
mod running;
mod source;
#[cfg(test)]
mod tests;
mod typed;

use std::io::{self, Read, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use config::Queries;
use feed::{Feed, Input};
use log::Log;
use output::{OutputArgs, Outputs};
use running::Running;
pub use source::Connect;
use typed::TypedQueries;

/// Find patterns in streams of events
#[derive(Clone, clap::Args)]
pub struct MatchArgs {
    /// Two lines: FILE:<declarations>, then FILE:<queries> or CLI
    #[arg(short, long, value_name = "QUERYFILE")]
    query: PathBuf,
    /// A line STREAM:TYPE:ADDRESS for each source; TYPE is CSV, APICSV, FILE, SOCKET or TOPIC
    #[arg(short, long, value_name = "STREAMSFILE")]
    streams: PathBuf,
    /// Read CSV files at full speed instead of at the pace of their timestamps
    #[arg(short, long)]
    fastrun: bool,
    /// Log each query and each event
    #[arg(short, long)]
    verbose: bool,
    /// Log each query's statistics every second and at the end
    #[arg(short, long)]
    log_metrics: bool,
    /// End after this many matches
    #[arg(long, value_name = "N")]
    max_matches: Option<NonZeroU64>,
    #[command(flatten)]
    outputs: OutputArgs,
}

/// The standard streams, or a test's stand-ins for them.
struct Console {
    input: Box<dyn Read + Send>,
    output: Box<dyn Write>,
    log: Log,
}

/// Runs until every source has ended. It blocks, and the threads that wait on a socket, a followed
/// file or standard input end only with the process, so it should be the last thing a program does.
pub fn run(args: MatchArgs, json: bool, connect: Connect) -> Result<()> {
    let console = Console {
        input: Box::new(io::stdin()),
        output: Box::new(io::stdout()),
        log: Log::new(|line| drop(writeln!(io::stderr(), "{line}"))),
    };
    run_on(console, &args, json, connect)
}

fn run_on(console: Console, args: &MatchArgs, json: bool, connect: Connect) -> Result<()> {
    let Console { input, output, log } = console;
    let (schema, queries) = config::read_query_file(&args.query)?;
    let schema = Arc::new(schema);
    let entries = config::read_streams_file(&args.streams, &schema)?;
    let sources = entries.iter().map(|entry| source::open(entry, &schema, &log, connect));
    let sources = sources.collect::<Result<_>>()?;
    let mut outputs = Outputs::open(&args.outputs, output, json, &log)?;

    let mut running = Running::new(args, &schema, &log);
    let mut typed = None;
    running.add(match queries {
        Queries::Listed(queries) => queries,
        // Nothing is read before there is a query, or a file would be over before it was typed.
        Queries::Typed => {
            let typed = typed.insert(TypedQueries::new(input, &schema, &log));
            typed.next().context("standard input ended before any query")?
        }
    });

    let mut feed = Feed::start(sources, typed, !args.fastrun);
    let mut pump = || {
        while !running.is_done() {
            match feed.next()? {
                Input::Event(event) => running.read(event, &mut outputs)?,
                Input::Queries(queries) => running.add(queries),
                Input::Quiet => {}
                Input::End => break,
            }
            running.log_metrics_if_due();
        }
        anyhow::Ok(())
    };
    let pumped = pump().or_else(|error| match error.downcast_ref::<io::Error>() {
        // Whoever read the matches, `head` for one, has had enough.
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    });
    log.summarise();
    pumped.and(outputs.close()).and(running.finish())
}
