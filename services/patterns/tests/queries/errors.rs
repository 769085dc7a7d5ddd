use super::*;

fn error(query: &str) -> String {
    Query::parse(query, &schema()).unwrap_err().to_string()
}

/// Each case is a text with `^` where the error should point, and part of the cause.
fn assert_refused(cases: &[(&str, &str)], error: impl Fn(&str) -> String) {
    for (marked, cause) in cases {
        let message = error(&marked.replace('^', ""));
        let place = format!("line 1, column {}: ", marked.find('^').unwrap() + 1);
        assert!(message.starts_with(&place) && message.contains(cause), "{marked}\n{message}");
    }
}

#[test]
fn a_wrong_query_is_refused_with_place_and_cause() {
    assert_eq!(error("SELECT *\r\nFROM S\r\n  WERE A"), r#"line 3, column 3: expected "," or WHERE, found "WERE""#);
    let cases = [
        ("^", "expected SELECT"),
        ("SELECT * WHERE A; ^SELECT * WHERE B", "one query only"),
        ("SELECT * WHERE (A ; B^", "found the end of the text"),
        ("SELECT * WHERE A ^/* open", "comment is never closed"),
        ("SELECT * WHERE W FILTER W[s = ^'open]", "quote is never closed"),
        ("SELECT * WHERE W FILTER W[s = ^\"x\"]", "single quotes"),
        ("SELECT * WHERE W FILTER W[^max]", "write `max`"),
        ("SELECT * WHERE ^a", "no event type \"a\""),
        ("SELECT * FROM ^T WHERE A", "no stream \"T\""),
        ("SELECT * FROM Other WHERE ^B", "no stream of this query carries \"B\""),
        ("SELECT * FROM S WHERE ^Other>A", "not listed after FROM"),
        ("SELECT * WHERE Other>^B", "does not carry \"B\""),
        ("SELECT ^x WHERE A", "no event type or AS name \"x\""),
        ("SELECT * WHERE (N FILTER ^x[v > 1]) AS x", "no event type or AS name \"x\""),
        ("SELECT * WHERE N FILTER N[^w > 1]", "no attribute \"w\""),
        ("SELECT * WHERE N FILTER N[v = ^'1']", "expected a number, found a string"),
        ("SELECT * WHERE N FILTER N[^v]", "expected a boolean"),
        ("SELECT * WHERE W FILTER W[^s < 'a']", "only = and !="),
        ("SELECT * WHERE W FILTER W[^s LIKE 'a)|(b']", "regular expression"),
        ("SELECT * WHERE W FILTER W[^s LIKE '(a{999}){999}']", "size limit"),
        ("SELECT * WHERE N ; A PARTITION BY [^id]", "\"A\" events have no attribute"),
        ("SELECT * WHERE N PARTITION BY [id], [v], [^id]", "at most 2"),
        ("SELECT * WHERE W WITHIN 5 [^s]", "no numeric attribute \"s\""),
        ("SELECT * WHERE A WITHIN ^0 EVENTS", "window of 0"),
        ("SELECT * WHERE A WITHIN ^1.5 SECONDS", "a whole number"),
        ("SELECT * WHERE A WITHIN 2 ^DAYS", "HOURS"),
    ];
    assert_refused(&cases, error);
}

#[test]
fn a_wrong_declaration_is_refused_with_place_and_cause() {
    let cases = [
        ("DECLARE EVENT A() DECLARE EVENT ^A()", "declared twice"),
        ("DECLARE EVENT A(v int, ^v long)", "declared twice"),
        ("DECLARE EVENT A(v ^Int)", "is not a type"),
        ("DECLARE EVENT A(^__ts long)", "reserved"),
        ("DECLARE STREAM S(^A) DECLARE EVENT A()", "no event type \"A\""),
        ("DECLARE EVENT A() DECLARE STREAM S(A, ^A)", "listed twice"),
        ("DECLARE EVENT A() DECLARE STREAM S(A) DECLARE STREAM ^S(A)", "declared twice"),
    ];
    assert_refused(&cases, |text| Schema::parse(text).unwrap_err().to_string());
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let filter = "SELECT * WHERE N FILTER ";
    let distinct: String = (0..200).map(|n| format!("N[v > {n}] AND ")).collect();
    for (query, cause) in [
        (format!("SELECT * WHERE {}", "(".repeat(100_000)), "nested more than 32"),
        (format!("{filter}{}", "(".repeat(100_000)), "nested more than 32"),
        (format!("{filter}N[{}", "(".repeat(100_000)), "nested more than 32"),
        (format!("{filter}N[{}", "NOT ".repeat(10_000)), "nested more than 32"),
        (format!("{filter}N[{}", "- ".repeat(10_000)), "nested more than 32"),
        (format!("SELECT * WHERE A{}", " ; A".repeat(10_000)), "more than 512 steps"),
        (format!("{filter}N[v > 0]{}", " AND (N[v = 1] OR N[v = 2])".repeat(60)), "more than 512 steps"),
        (format!("{filter}{distinct}N[v > 0]"), "more than 128 different filters"),
        (format!("SELECT * WHERE W FILTER W[{}`max`]", "s LIKE 'a' OR ".repeat(1000)), "more than 100000 parts"),
        (format!("SELECT * WHERE A{}", (0..2000).map(|n| format!(" AS x{n}")).collect::<String>()), "1024 labels"),
        (" ".repeat(300_000), "longer than"),
    ] {
        let message = error(&query);
        assert!(message.contains(cause), "{query:.60}: {message}");
    }
}

#[test]
fn a_long_chain_of_operators_is_not_nesting() {
    let query = format!("SELECT * WHERE N FILTER N[v{} = 20000]", " + 1".repeat(20_000));
    assert_eq!(matches(&query, "N(id=0,v=0)"), "0");
}
