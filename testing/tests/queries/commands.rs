//! Adding, listing and removing queries, and what is refused.

use namering_testing::Lab;
use serde_json::json;

use crate::{DECLARATIONS, add, assert_stops, caught_up, matches, positions, publish};

#[test]
fn a_query_is_no_name_and_leaves_only_its_matches_behind() {
    let lab = Lab::default();
    let [mut bootstrap, mut other] = lab.ring([0, 300]);
    assert_eq!(bootstrap.ok("list_queries")["queries"], json!([]));
    assert_eq!(bootstrap.ok("list_topics")["topics"], json!([]));
    bootstrap.ok("create_topic Feed");
    publish(&mut bootstrap, "Feed", &["A(key=1)"]);
    add(&mut bootstrap, "pairs", "SELECT * WHERE A ; B");
    publish(&mut bootstrap, "Feed", &["A(key=2)", "A(key=many)", r#""\xff""#, "B(key=3)"]);

    let query = caught_up(&mut other, "pairs");
    assert_eq!([&query["events"], &query["matches"], &query["skipped"]], [2, 1, 2]);
    assert_eq!(query["last_skipped"], r#"message 4 of "Feed": it is not UTF-8"#);
    assert_eq!(lab.client().ok("list_queries")["queries"][0]["name"], "pairs");
    assert_eq!(other.ok("list")["names"], json!([]));

    other.ok("remove_query pairs");
    publish(&mut bootstrap, "Feed", &["A(key=4)", "B(key=5)"]);
    bootstrap.refuses("show_query pairs", "there is no query called \"pairs\"");
    assert_eq!(bootstrap.ok("list_topics")["topics"].as_array().unwrap().len(), 2);

    // The name is free again, and the new query owes nothing to the old one.
    add(&mut other, "pairs", "SELECT * WHERE B");
    publish(&mut bootstrap, "Feed", &["B(key=6)"]);
    caught_up(&mut bootstrap, "pairs");
    assert_eq!(matches(&mut bootstrap, "out/pairs").iter().map(positions).collect::<Vec<_>>(), [vec![2, 5], vec![8]]);
}

#[test]
fn a_bad_query_is_refused_with_its_cause_and_stores_nothing() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    let good = format!("\"{DECLARATIONS} SELECT * WHERE A\"");
    server.refuses(&format!("add_query q out {good}"), "\"Feed\" is read from the topic of that name, which does not");
    server.ok("create_topic Feed volatile");
    server.refuses(&format!("add_query q out {good}"), "needs a persistent one");
    server.ok("remove_topic Feed");
    server.ok("create_topic Feed");
    lab.write("misspelt", format!("\u{feff}{DECLARATIONS}\r\nSELECT *\r\nWHERE A ; C\r\n"));
    lab.write("long", " ".repeat(20_000));
    for (arguments, cause) in [
        ("q out --file misspelt", "line 3, column 11: no event type \"C\""),
        ("q out --file long", "long: it is longer than 16384 bytes"),
        ("q out --file absent", "absent: "),
        ("q out", "give either QUERY"),
        (&format!("q out \"{DECLARATIONS}\""), "expected SELECT"),
        (&format!("q out \"{DECLARATIONS} SELECT * WHERE A; SELECT * WHERE B\""), "one query only"),
        (&format!("q out \"{DECLARATIONS} SELECT * FROM Feed WHERE A\" --names a"), "FROM does not list Names"),
        ("q out \"SELECT * WHERE Expired\" --names a --from-beginning", "are not kept"),
        (&format!("q out \"SELECT * WHERE Expired\" --names {}", "a".repeat(2000)), "the limit is 1024"),
        (&format!("q Feed {good}"), "a topic that the query reads"),
        (&format!("'' out {good}"), "from 1 to 128 bytes"),
    ] {
        assert_eq!(server.refuses(&format!("add_query {arguments}"), cause)["applied"], "no");
    }
    server.refuses("remove_query q", "there is no query");
    assert_eq!(server.ok("list_topics")["topics"].as_array().unwrap().len(), 1);
    server.ok(&format!("add_query q out {good}"));
    server.refuses(&format!("add_query q out {good}"), "already a query");
}

#[test]
fn a_query_that_loses_a_topic_stops_and_can_be_removed() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic Feed");
    for name in ["input", "output", "own"] {
        add(&mut server, name, "SELECT * WHERE A");
    }
    server.ok("publish {pattern:}/own nonsense");
    assert_eq!(server.ok("list_queries")["queries"][2]["state"], "stopped");
    server.ok("remove_query own");
    server.ok("remove_topic out/output");
    publish(&mut server, "Feed", &["A(key=1)"]);
    assert_stops(&mut server, "output", "topic \"out/output\"");
    server.ok("remove_topic Feed");
    assert_stops(&mut server, "input", "topic \"Feed\": the topic was removed");
    server.ok("remove_query input");
    server.ok("remove_query output");
    assert_eq!(server.ok("list_queries")["queries"], json!([]));
}
