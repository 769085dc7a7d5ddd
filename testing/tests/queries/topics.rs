//! Topics as the source of `ringctl match`, and several topics in one standing query.

use namering_testing::Lab;

use crate::{DECLARATIONS, caught_up, matches, positions, publish, shown_when};

const MATCH: [&str; 5] = ["match", "-q", "query", "-s", "streams"];

#[test]
fn match_reads_what_a_topic_keeps_and_then_follows_it() {
    let lab = Lab::default();
    lab.write("declarations", DECLARATIONS);
    lab.write("queries", "SELECT * WHERE A ; B");
    lab.write("query", "FILE:declarations\nFILE:queries");
    lab.write("streams", "Feed:TOPIC:events");
    lab.run("ringctl", &MATCH).assert_failed("start bnserver");
    let [mut server] = lab.ring([0]);
    lab.run("ringctl", &MATCH).assert_failed("events: there is no such topic");

    server.ok("create_topic events");
    publish(&mut server, "events", &["A(key=1)", "nonsense", "B(key=2)"]);
    let mut matching = lab.start("ringctl", &[&MATCH[..], &["--json"]].concat());
    let found = matching.reply();
    assert_eq!(positions(&found), [0, 1]);
    assert_eq!(found["events"][0]["time_ms"], server.ok("replay events")["messages"][0]["time_ms"]);
    matching.wait_for_log("events: message 2 skipped");

    publish(&mut server, "events", &["A(key=3)"]);
    drop(server);
    let [mut server] = lab.ring([0]);
    publish(&mut server, "events", &["B(key=4)"]);
    assert_eq!(positions(&matching.reply()), [2, 3]);
    let limited = lab.run("ringctl", &[&MATCH[..], &["--max-matches", "2"]].concat());
    assert_eq!((limited.status, limited.lines.len()), (Some(0), 2), "{limited:?}");
    server.ok("remove_topic events");
    assert!(matching.reply()["error"].as_str().unwrap().starts_with("events: the topic was removed"));
    assert_eq!(matching.wait().status, Some(2));
}

#[test]
fn over_two_topics_each_message_is_read_once() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic Feed");
    server.ok("create_topic more/in");
    let text = format!("{DECLARATIONS} DECLARE STREAM `more/in`(B) SELECT * WHERE A ; `more/in`>B");
    server.ok(&format!("add_query both out \"{text}\""));
    for round in 1..=2 {
        publish(&mut server, "Feed", &["A(key=1)", "B(key=1)"]);
        caught_up(&mut server, "both");
        publish(&mut server, "more/in", &["B(key=2)"]);
        assert_eq!(caught_up(&mut server, "both")["events"], 3 * round);
        drop(server);
        [server] = lab.ring([0]);
        shown_when(&mut server, "both", |query| query["gaps"].as_u64() >= Some(round));
    }
    assert_eq!(matches(&mut server, "out").iter().map(positions).collect::<Vec<_>>(), [[0, 2], [3, 5]]);
}

#[test]
fn the_example_finds_wind_after_a_gust_at_the_same_site() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic Weather");
    let events = ["Gust(site=pier,speed=31)", "Wind(site=ridge,speed=24)", "Wind(site=pier,speed=22.5)"];
    publish(&mut server, "Weather", &events);
    let example = Lab::sample("services/patterns/examples/wind/standing.txt");
    server.ok(&format!("add_query gusts storms --from-beginning --file '{example}'"));
    caught_up(&mut server, "gusts");
    assert_eq!(matches(&mut server, "storms").iter().map(positions).collect::<Vec<_>>(), [[1, 3]]);
}
