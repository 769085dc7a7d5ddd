//! Sequences of stock trades, in events per second of CPU time.

use std::fmt::Write;
use std::hint::black_box;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use cpu_time::ProcessTime;
use jiff::Timestamp;
use namering_patterns::{Engine, Event, Limits, MatchArgs, Query, Schema, Value};

const EVENTS: usize = 1_000_000;
const RUNS: usize = 7;
const NAMES: [&str; 10] = ["ALDR", "BRCH", "CEDR", "DOGW", "ELMS", "FIRS", "GNKO", "HAZL", "IVYS", "JNPR"];
const DECLARATIONS: &str = "DECLARE EVENT BUY(name string, price double)
    DECLARE EVENT SELL(name string, price double) DECLARE STREAM S(BUY, SELL)";

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: MatchArgs,
}

/// An `open` sequence has a further step that never comes, so nothing is consumed and the window
/// stays full of partial matches.
fn sequence(steps: usize, window: usize, open: bool) -> String {
    let names = NAMES.into_iter().cycle().take(steps).chain(open.then_some("NONE"));
    let step = |(index, name)| {
        let kind = ["SELL", "BUY", "BUY"][index % 3];
        format!("({kind} FILTER {kind}[name = '{name}'])")
    };
    let pattern = names.enumerate().map(step).collect::<Vec<_>>().join(" ; ");
    format!("SELECT * FROM S WHERE {pattern} WITHIN {window} EVENTS")
}

/// The event's type, name and price.
fn trades() -> impl Iterator<Item = (&'static str, &'static str, f64)> {
    let mut rng = fastrand::Rng::with_seed(1);
    let trade = move |_| (["BUY", "SELL"][rng.usize(..2)], NAMES[rng.usize(..10)], f64::from(rng.u16(..)) / 100.0);
    (0..EVENTS).map(trade)
}

/// Millions of events a second, in the median run.
fn rate(mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..RUNS {
        let began = ProcessTime::now();
        run()?;
        seconds.push(began.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(EVENTS as f64 / seconds[RUNS / 2] / 1e6)
}

fn time_engine(schema: &Schema, events: &[Arc<Event>], steps: usize, window: usize, open: bool) -> Result<()> {
    let mut matches = 0;
    let rate = rate(|| {
        let mut engine = Engine::new(Query::parse(&sequence(steps, window, open), schema)?, Limits::default());
        for (position, event) in (0..).zip(events) {
            engine.push(position, event)?.for_each(|found| drop(black_box(found)));
        }
        matches = engine.statistics().matches;
        Ok(())
    })?;
    let ending = if open { "open" } else { "listed" };
    println!("{steps:2} steps, {ending:6}, within {window:6}: {rate:5.1}M events/s, {matches} matches");
    Ok(())
}

fn measure_memory(schema: &Schema, events: &[Arc<Event>], window: usize) -> Result<()> {
    let mut engine = Engine::new(Query::parse(&sequence(3, window, true), schema)?, Limits::default());
    let mut peak_bytes = 0;
    for (position, event) in (0..).zip(events.iter().cycle().take(10 * EVENTS)) {
        engine.push(position, event)?;
        let statistics = engine.statistics();
        peak_bytes = peak_bytes.max(statistics.memory_bytes);
        if [EVENTS, 10 * EVENTS].contains(&(statistics.events as usize)) {
            println!("within {window:6}, {:8} events: at most {} KiB", statistics.events, peak_bytes >> 10);
        }
    }
    Ok(())
}

fn time_command(query: &str, title: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).map(|()| path.display().to_string())
    };
    let mut csv = String::from("type;time;name;price\n");
    for (second, (kind, name, price)) in (1_900_000_000..).zip(trades()) {
        writeln!(csv, "{kind};{};{name};{price}", Timestamp::from_second(second)?.strftime("%F %T"))?;
    }
    let files = format!("FILE:{}\nFILE:{}", write("declarations", DECLARATIONS)?, write("queries", query)?);
    let streams = format!("S:CSV:{}", write("trades.csv", &csv)?);
    let (query, streams, output) = (write("query", &files)?, write("streams", &streams)?, write("out", "")?);
    let command = Command::parse_from(["match", "-f", "-q", &query, "-s", &streams, "--quiet", "-o", &output]);
    let rate = rate(|| {
        write("out", "")?;
        namering_patterns::run(command.args.clone(), true, &mut || anyhow::bail!("there is no ring"))
    })?;
    println!("whole command from CSV, {title}: {rate:.2}M events/s");
    Ok(())
}

fn main() -> Result<()> {
    let schema = Schema::parse(DECLARATIONS)?;
    let event = |(kind, name, price): (&str, &str, f64)| {
        let values = vec![Value::Text(name.into()), Value::Double(price)];
        Ok(Arc::new(Event { stream: schema.stream("S")?, kind: schema.event_type(kind)?, time_ms: 0, values }))
    };
    let events = trades().map(event).collect::<Result<Vec<_>>>()?;
    for open in [false, true] {
        for window in [100, 1000, 10_000, 100_000] {
            time_engine(&schema, &events, 3, window, open)?;
        }
        for steps in [6, 12, 24] {
            time_engine(&schema, &events, steps, 100, open)?;
        }
    }
    time_engine(&schema, &events, 24, 100_000, true)?;
    measure_memory(&schema, &events, 100)?;
    measure_memory(&schema, &events, 100_000)?;
    time_command(&sequence(3, 100, false), "matches written as JSON")?;
    time_command(&sequence(3, 100, true), "open")
}
