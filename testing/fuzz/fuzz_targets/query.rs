//! Any text is accepted or refused with a place inside it, and a query that is accepted can run.

#![no_main]

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use namering_patterns::{Engine, Limits, Query, QueryError, Schema};

const DECLARATIONS: &str = "DECLARE EVENT A(n long, v double, s string, b boolean)
    DECLARE EVENT B(n int) DECLARE STREAM S(A, B) DECLARE STREAM T(B)";
const EVENTS: [&str; 4] =
    ["A(n=-9223372036854775808,v=-0.5,s=,b=false)", "B(n=0)", "A(n=9223372036854775807,v=1e308,s=a,b=true)", "B(n=1)"];

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::parse(DECLARATIONS).unwrap());

fuzz_target!(|text: &str| {
    if let Err(error) = Schema::parse(text) {
        check_error(text, &error);
    }
    match Query::parse_with_declarations(text, &mut Schema::default()) {
        Ok(query) => assert!(text.contains(query.text())),
        Err(error) => check_error(text, &error),
    }
    // The beginnings take the fuzzer straight to patterns and conditions.
    for (before, after) in [("", ""), ("SELECT * WHERE ", ""), ("SELECT MAX A WHERE A+ ; B FILTER A[", "]")] {
        let text = [before, text, after].concat();
        match Query::parse_all(&text, &SCHEMA) {
            Ok(queries) => queries.into_iter().for_each(run),
            Err(error) => check_error(&text, &error),
        }
    }
});

fn check_error(text: &str, error: &QueryError) {
    let line = text.split('\n').nth(error.line - 1).unwrap();
    assert!(error.column <= line.chars().count() + 1);
    assert!(!error.cause.contains(char::is_control));
}

fn run(query: Query) {
    let mut engine = Engine::new(query, Limits::default());
    for (position, line) in (0..8).zip(EVENTS.iter().cycle()) {
        let event = SCHEMA.decode_call(SCHEMA.stream("S").unwrap(), line, 0).unwrap().event;
        let Ok(matches) = engine.push(position, &Arc::new(event)) else { return };
        for found in matches {
            assert!(found.events.is_sorted_by(|a, b| a.0 < b.0));
            assert!(found.events.iter().all(|(at, _)| (found.first..=position).contains(at)));
        }
    }
}
