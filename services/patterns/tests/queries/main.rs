//! Queries as users write them, with the matches or the error that each gives.

mod cost;
mod errors;
mod meaning;

use std::sync::Arc;

use namering_patterns::{Engine, Event, Limits, Query, Schema};

const DECLARATIONS: &str = "
    DECLARE EVENT A() DECLARE EVENT B() DECLARE EVENT C()
    DECLARE EVENT N(id long, v double)
    DECLARE EVENT W(s string, `max` boolean)
    DECLARE STREAM S(A, B, C, N, W)
    DECLARE STREAM Other(A)";

fn schema() -> Schema {
    Schema::parse(DECLARATIONS).unwrap()
}

fn engine(query: &str, limits: Limits) -> Engine {
    Engine::new(Query::parse(query, &schema()).unwrap(), limits)
}

/// Events of stream `S`, one a word and one a second. `A` is short for `A()`.
fn events(words: &str) -> Vec<Arc<Event>> {
    let schema = schema();
    let event = |(second, word): (i64, &str)| {
        let call = if word.contains('(') { word.into() } else { format!("{word}()") };
        Arc::new(schema.decode_call(schema.stream("S").unwrap(), &call, second * 1000).unwrap().event)
    };
    (0..).zip(words.split_whitespace()).map(event).collect()
}

/// The selected positions of each match, as a word of digits. The words are sorted.
fn matches(query: &str, words: &str) -> String {
    let mut engine = engine(query, Limits::default());
    let mut all = Vec::<String>::new();
    for (position, event) in (0..).zip(events(words)) {
        let found = engine.push(position, &event).unwrap();
        all.extend(found.map(|found| found.events.iter().map(|(at, _)| at.to_string()).collect()));
    }
    all.sort();
    all.join(" ")
}
