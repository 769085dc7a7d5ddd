//! The engine against an evaluator that tries every set of positions.
//!
//! `PATTERN_SEEDS` sets how many seeds are tried.

mod generate;
mod model;

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use model::{Found, Row, Window};
use namering_patterns::{Checkpoint, Engine, Event, Limits, Query, Schema, Value};

fn event(row: &Row, schema: &Schema) -> Arc<Event> {
    let numbers = [row.key, row.side, row.tick].into_iter().chain(row.v).enumerate();
    let values = numbers.map(|(index, number)| match row.kind {
        "B" if index != 1 => Value::Double(number as f64),
        _ => Value::Integer(number),
    });
    Arc::new(Event {
        stream: schema.stream(row.stream).unwrap(),
        kind: schema.event_type(row.kind).unwrap(),
        time_ms: row.time_ms,
        values: values.collect(),
    })
}

fn run_engine(text: &str, rows: &[Row], schema: &Schema) -> Vec<Found> {
    let mut engine = Engine::new(Query::parse(text, schema).expect(text), Limits::default());
    read(&mut engine, rows, 0..rows.len(), schema)
}

fn read(engine: &mut Engine, rows: &[Row], positions: Range<usize>, schema: &Schema) -> Vec<Found> {
    let mut found = Vec::new();
    for position in positions {
        for one in engine.push(position as u64, &event(&rows[position], schema)).unwrap() {
            let positions = one.events.iter().map(|(at, _)| *at as usize).collect();
            found.push((one.first as usize, one.last as usize, positions));
        }
    }
    found.sort();
    found
}

fn seeds(default: u64) -> u64 {
    std::env::var("PATTERN_SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn the_engine_agrees_with_the_definitions() {
    let schema = Schema::parse(generate::DECLARATIONS).unwrap();
    let mut with_matches = 0;
    let seeds = seeds(3000);
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let query = generate::query(&mut rng);
        let rows = generate::rows(&mut rng, 9);
        let expected = query.evaluate(&rows);
        let found = run_engine(&query.to_string(), &rows, &schema);
        assert_eq!(found, expected, "seed {seed}: {query}\n{rows:?}");
        with_matches += u64::from(!expected.is_empty());
    }
    assert!(with_matches > seeds / 3, "only {with_matches} cases had a match");
}

/// Short inputs never fill the graph enough to have it swept. With a window of n events and no
/// consumption, the matches that end at an event depend on the last n alone, so long ones can be checked.
#[test]
fn sweeping_the_graph_changes_no_match() {
    const WINDOW: usize = 5;
    let schema = Schema::parse(generate::DECLARATIONS).unwrap();
    for seed in 0..seeds(3000) / 200 {
        let mut rng = Rng::with_seed(seed);
        let window = Window::Events(WINDOW as i64);
        let query = model::Query { window, consume: "NONE", ..generate::query(&mut rng) };
        let rows = generate::rows(&mut rng, 2000);
        let mut expected = Vec::new();
        for first in 0..rows.len() {
            let nearby = query.evaluate(&rows[first..rows.len().min(first + WINDOW)]);
            for (_, last, positions) in nearby.into_iter().filter(|found| found.0 == 0) {
                expected.push((first, first + last, positions.iter().map(|at| first + at).collect()));
            }
        }
        let found = run_engine(&query.to_string(), &rows, &schema);
        assert!(found == expected, "seed {seed}: {query}");
    }
}

#[test]
fn an_engine_resumed_from_a_checkpoint_finds_the_same_matches() {
    let schema = Schema::parse(generate::DECLARATIONS).unwrap();
    for seed in 0..seeds(3000) / 2 {
        let mut rng = Rng::with_seed(seed);
        let query = generate::query(&mut rng);
        // Without a window or consumption, a repetition has exponentially many matches.
        let length = if matches!(query.window, Window::None) { 12 } else { 30 };
        let (text, mut rows) = (query.to_string(), generate::rows(&mut rng, length));
        // Some events come late, so that the clock has to be restored too.
        rows.swap(rng.usize(..length), rng.usize(..length));
        let (mut found, mut checkpoint, mut done) = (Vec::new(), Checkpoint::beginning_at(0), 0);
        while done < length {
            let mut engine = Engine::resume(Query::parse(&text, &schema).unwrap(), Limits::default(), &checkpoint);
            read(&mut engine, &rows, checkpoint.first_needed() as usize..done, &schema);
            let middle = length.min(done + rng.usize(1..5));
            found.extend(read(&mut engine, &rows, done..middle, &schema));
            checkpoint = engine.checkpoint(middle as u64).unwrap();
            done = length.min(middle + rng.usize(..3));
            found.extend(read(&mut engine, &rows, middle..done, &schema));
        }
        found.sort();
        assert!(found == run_engine(&text, &rows, &schema), "seed {seed}: {text}\n{rows:?}");
    }
}
