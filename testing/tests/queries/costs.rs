//! Queries that cost too much.

use bytes::Bytes;
use namering_client::Client;
use namering_testing::Lab;

use crate::{add, assert_stops, caught_up, matches, publish, shown_when};

const LONG: &str = "DECLARE EVENT L(text string) DECLARE STREAM Long(L) SELECT * WHERE";
const COSTLY_STEP: &str = "L FILTER L[text LIKE '(?:a*){300}']";

async fn publish_many(client: &Client, topic: &'static str, messages: Vec<Bytes>) {
    for some in messages.chunks(50) {
        client.start_publish(topic, some.to_vec()).await.unwrap().acknowledged().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_costly_query_is_stopped_with_its_reason_and_the_others_go_on() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic Feed");
    server.ok("create_topic Long");
    add(&mut server, "cheap", "SELECT MAX * WHERE A ; B");
    add(&mut server, "many", "SELECT * WHERE A+ ; B");
    server.ok(&format!("add_query memory out \"{LONG} L ; (L FILTER L[text = ''])\""));
    server.ok(&format!("add_query steps out \"{LONG} {COSTLY_STEP}\""));

    publish(&mut server, "Feed", &["A(key=0)", "B(key=0)"]);
    publish(&mut server, "Feed", &["A(key=0)"; 100]);
    publish(&mut server, "Feed", &["B(key=0)"]);
    let client = Client::connect([lab.address(0)]).await.unwrap();
    publish_many(&client, "Long", vec![format!("L(text={})", "a".repeat(60_000)).into(); 850]).await;
    assert_stops(&mut server, "steps", "steps; simplify");
    assert_stops(&mut server, "memory", "add or shorten WITHIN");
    // The match before the 2^100 is published, and none of those.
    assert_eq!(assert_stops(&mut server, "many", "the matches that end at one event")["matches"], 1);
    assert_eq!(matches(&mut server, "out/many").len(), 1);
    assert_eq!(caught_up(&mut server, "cheap")["matches"], 101);
    server.wait_for_log("query \"many\" is stopped: the matches");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_query_holds_up_neither_the_ring_nor_another_query() {
    const EVENTS: usize = 2000;
    const INSERTS: u64 = 200;
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    let client = Client::connect([lab.address(0)]).await.unwrap();
    server.ok("create_topic Feed");
    server.ok("create_topic Long");
    publish_many(&client, "Long", vec![format!("L(text={})", "a".repeat(4000)).into(); EVENTS]).await;
    server.ok(&format!("add_query slow out \"{LONG} {COSTLY_STEP}\" --from-beginning"));
    add(&mut server, "cheap", "SELECT * WHERE A ; B");
    publish(&mut server, "Feed", &["A(key=0)", "B(key=0)"]);
    assert_eq!(caught_up(&mut server, "cheap")["matches"], 1);

    // Each event is a match. An engine on the server's thread would read at least one for each insert.
    let before = client.topic("out").await.unwrap().next;
    for number in 0..INSERTS {
        client.insert(number.to_string(), "value").await.unwrap();
    }
    let after = client.topic("out").await.unwrap().next;
    assert!(after - before < INSERTS && after < EVENTS as u64, "it went from {before} to {after}");
    shown_when(&mut server, "slow", |query| query["matches"].as_u64() > Some(after));
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_match_that_is_too_large_is_never_written_out() {
    const EVENTS: usize = 100_000;
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    let status_path = format!("/proc/{}/status", server.id());
    let peak_bytes = || {
        let status = std::fs::read_to_string(&status_path).unwrap();
        status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap().parse::<usize>().unwrap() << 10
    };
    // The match would repeat this name for each event.
    let topic = "t".repeat(1000);
    let declarations = format!("DECLARE EVENT S() DECLARE EVENT A() DECLARE EVENT B() DECLARE STREAM {topic}(S, A, B)");
    server.ok(&format!("create_topic {topic}"));
    server.ok(&format!("add_query large out \"{declarations} SELECT MAX * WHERE S ; A+ ; B\""));
    let before = peak_bytes();

    let client = Client::connect([lab.address(0)]).await.unwrap();
    let events = [vec!["S()".into()], vec!["A()".into(); EVENTS], vec!["B()".into()]].concat();
    for some in events.chunks(10_000) {
        client.start_publish(topic.clone(), some.to_vec()).await.unwrap().acknowledged().await.unwrap();
    }
    assert_stops(&mut server, "large", "a match has more than");
    let grown = peak_bytes() - before;
    assert!(grown < EVENTS * topic.len(), "the server grew by {grown} bytes");
}
