//! Work and memory, by the engine's own counts.

use namering_patterns::{Statistics, Stopped, Value};

use super::*;

/// Pushes `count` events `N`, each with a new `id` and a random `v` below 8.
fn push_numbers(engine: &mut Engine, count: u64) -> Result<Statistics, Stopped> {
    let (template, first) = (&events("N(id=0,v=0)")[0], engine.statistics().events);
    let mut rng = fastrand::Rng::with_seed(first);
    for position in first..first + count {
        let values = vec![Value::Integer(position as i64), Value::Double(rng.u8(0..8).into())];
        engine.push(position, &Arc::new(Event { values, ..Event::clone(template) }))?;
    }
    Ok(engine.statistics())
}

#[test]
fn work_does_not_grow_with_the_window() {
    let work = |window| {
        let mut engine = engine(&format!("SELECT * WHERE N ; N+ ; N ; A WITHIN {window} EVENTS"), Limits::default());
        push_numbers(&mut engine, 10_000).unwrap().work
    };
    assert_eq!(work(10), work(100_000));
}

#[test]
fn what_can_no_longer_match_is_freed() {
    let limits = Limits { memory_bytes: 100_000, ..Limits::default() };
    for query in [
        "SELECT * WHERE N+ ; A WITHIN 100 EVENTS",
        "SELECT * WHERE N+ ; N ; N PARTITION BY [id] WITHIN 100 EVENTS",
        "SELECT * WHERE N ; N ; N PARTITION BY [v] CONSUME BY PARTITION",
        "SELECT STRICT * WHERE N ; N ; A",
    ] {
        let statistics = push_numbers(&mut engine(query, limits), 20_000).expect(query);
        assert!(statistics.memory_bytes < 200_000 && statistics.partitions < 1000, "{query}: {statistics}");
    }
}

#[test]
fn events_are_let_go_even_if_nothing_more_matches() {
    let mut engine = engine("SELECT * WHERE N ; A FILTER N[v > 50] WITHIN 5 EVENTS", Limits::default());
    let held = &events("N(id=0,v=99)")[0];
    engine.push(0, held).unwrap();
    assert_eq!(Arc::strong_count(held), 2);
    push_numbers(&mut engine, 10_000).unwrap();
    assert_eq!(Arc::strong_count(held), 1);
}

#[test]
fn matches_are_listed_only_on_demand() {
    let mut engine = engine("SELECT * WHERE N+ ; A", Limits::default());
    push_numbers(&mut engine, 200).unwrap();
    // There are 2^200 - 1 of them.
    assert_eq!(engine.push(200, &events("A")[0]).unwrap().take(3).count(), 3);
    assert_eq!(engine.statistics().matches, 3);
}

#[test]
fn a_costly_query_is_stopped_for_good_with_the_reason() {
    let query = format!("SELECT * WHERE (N+ ; N AS x{} ; A) FILTER x[v < 4]", " ; N".repeat(20));
    let roomy = Limits::default();
    for (limits, reason) in [
        (Limits { memory_bytes: 50_000, ..roomy }, Stopped::Memory(50_000)),
        (Limits { automaton_bytes: 50_000, ..roomy }, Stopped::Automaton(50_000)),
        (Limits { work_per_event: 5000, ..roomy }, Stopped::Work(5000)),
    ] {
        let mut engine = engine(&query, limits);
        assert_eq!(push_numbers(&mut engine, 1000), Err(reason));
        assert_eq!(push_numbers(&mut engine, 1), Err(reason));
        assert_eq!(engine.statistics().memory_bytes, 0);
    }
}

#[test]
fn a_large_regular_expression_is_not_run_on_a_long_string() {
    let long = &events(&format!("W(s={},max=true)", "a".repeat(60_000)))[0];
    let matches = |regex| {
        let mut engine = engine(&format!("SELECT * WHERE W FILTER W[s LIKE '{regex}']"), Limits::default());
        engine.push(0, long).map(Iterator::count)
    };
    assert_eq!(matches("a+"), Ok(1));
    assert_eq!(matches("(?:a*){300}"), Err(Stopped::Work(10_000_000)));
}

#[test]
fn like_is_charged_only_for_the_string_that_it_reads() {
    let mut schema = Schema::default();
    let text = "DECLARE EVENT P(key string, value string) DECLARE STREAM S(P) SELECT * WHERE P FILTER P[key LIKE 'a+']";
    let mut engine = Engine::new(Query::parse_with_declarations(text, &mut schema).unwrap(), Limits::default());
    let line = format!("P(key=aa,value={})", "v".repeat(1 << 20));
    let event = schema.decode_call(schema.stream("S").unwrap(), &line, 0).unwrap().event;
    assert_eq!(engine.push(0, &Arc::new(event)).map(Iterator::count), Ok(1));
}
