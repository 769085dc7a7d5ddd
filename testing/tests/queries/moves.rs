//! Queries that move between servers while their input flows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use namering_client::{Client, Start};
use namering_testing::{Lab, Program, Signal};
use serde_json::Value;

use crate::{DECLARATIONS, add, caught_up, matches, positions, publish, shown_when};

/// For the first two, a match depends on which events were consumed long before its window.
pub const QUERIES: [(&str, &str); 4] = [
    ("200", "SELECT NEXT * WHERE A ; A ; B PARTITION BY [key] WITHIN 60 EVENTS CONSUME BY PARTITION"),
    ("201", "SELECT * WHERE A ; A PARTITION BY [key] CONSUME BY PARTITION"),
    ("202", "SELECT MAX * WHERE A+ ; B FILTER B[key < 2] WITHIN 6 EVENTS"),
    ("203", "SELECT LAST B WHERE A ; B ; B PARTITION BY [key] WITHIN 25 EVENTS CONSUME BY NONE"),
];

pub fn random_event(rng: &mut fastrand::Rng) -> String {
    format!("{}(key={})", ["A", "B"][rng.usize(..2)], rng.u8(..9))
}

/// Publishes random events until told to stop, and gives those that the topic then holds.
async fn flow(client: Client, stop: Arc<AtomicBool>) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(7);
    loop {
        if client.publish("Feed", random_event(&mut rng)).await.is_ok() && stop.load(Relaxed) {
            break;
        }
    }
    let (mut replay, mut events) = (client.replay("Feed", Start::Beginning).await.unwrap(), Vec::new());
    while let Some(delivery) = replay.next().await.unwrap() {
        events.extend(delivery.messages.iter().map(|message| String::from_utf8(message.body.to_vec()).unwrap()));
    }
    events
}

/// Waits until every query has found matches on a server that `is_wanted`.
fn wait_for_matches_on(shell: &mut Program, is_wanted: impl Fn(&Value) -> bool) {
    let taken = QUERIES.map(|(name, _)| shown_when(shell, name, |query| is_wanted(&query["server"])));
    for ((name, _), before) in QUERIES.into_iter().zip(taken) {
        shown_when(shell, name, |query| query["matches"].as_u64() > before["matches"].as_u64());
    }
}

/// Each match as its first and last position and those of its events, less `offset`.
pub fn sorted<'a>(matches: impl Iterator<Item = &'a Value>, offset: u64) -> Vec<Vec<u64>> {
    let all_positions = |found: &Value| {
        let ends = ["first", "last"].map(|end| found[end].as_u64().unwrap());
        ends.into_iter().chain(positions(found)).map(|position| position - offset).collect()
    };
    let mut sorted: Vec<_> = matches.map(all_positions).collect();
    sorted.sort();
    sorted
}

pub fn run_offline(lab: &Lab, events: &[String]) -> Vec<Value> {
    lab.write("declarations", DECLARATIONS);
    lab.write("queries", QUERIES.map(|(_, select)| select).join(";\n"));
    lab.write("events", events.join("\n"));
    lab.write("query", "FILE:declarations\nFILE:queries");
    lab.write("streams", "Feed:FILE:events");
    let offline = lab.run("ringctl", &["--json", "match", "-q", "query", "-s", "streams"]);
    assert_eq!(offline.status, Some(0), "{}", offline.log);
    offline.lines.iter().map(|line| line.parse().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_match_is_lost_or_repeated_through_a_crash_a_hang_an_entry_and_an_exit() {
    let lab = Lab::default();
    let [mut shell, runner, _third] = lab.ring([0, 300, 600]);
    shell.ok("create_topic Feed");
    QUERIES.into_iter().for_each(|(name, select)| add(&mut shell, name, select));
    let stop = Arc::new(AtomicBool::new(false));
    let flowing = tokio::spawn(flow(Client::connect([lab.address(0)]).await.unwrap(), stop.clone()));
    wait_for_matches_on(&mut shell, |server| server == 300);

    drop(runner);
    wait_for_matches_on(&mut shell, |server| server == 0 || server == 600);
    let runner = lab.member(300, &[]);
    wait_for_matches_on(&mut shell, |server| server == 300);

    // It wakes believing that the queries are still its own.
    runner.signal(Signal::SIGSTOP);
    wait_for_matches_on(&mut shell, |server| server == 0 || server == 600);
    runner.signal(Signal::SIGCONT);
    lab.wait_until_healthy(&[0, 300, 600]);

    let mut entrant = lab.member(250, &[]);
    wait_for_matches_on(&mut shell, |server| server == 250);
    entrant.ok("exit");
    wait_for_matches_on(&mut shell, |server| server == 300);

    stop.store(true, Relaxed);
    let events = flowing.await.unwrap();
    let offline = run_offline(&lab, &events);
    for (number, (name, _)) in (1..).zip(QUERIES) {
        let query = caught_up(&mut shell, name);
        let wanted = sorted(offline.iter().filter(|found| found["query"] == number), 0);
        // A topic counts from 1, and a file from 0.
        let found = sorted(matches(&mut shell, &format!("out/{name}")).iter(), 1);
        assert!(found == wanted, "query {name} has {} matches, and offline {}", found.len(), wanted.len());
        assert_eq!([&query["events"], &query["matches"], &query["gaps"]], [events.len(), wanted.len(), 0]);
    }
}

#[test]
fn partial_matches_outlive_a_close_down_unless_retention_has_taken_their_events() {
    let lab = Lab::default();
    let [mut bootstrap, _runner] = lab.ring([0, 300]);
    // Room for three events.
    bootstrap.ok("create_topic Feed --max-size 120B");
    add(&mut bootstrap, "200", "SELECT * WHERE A ; B PARTITION BY [key] CONSUME BY PARTITION");
    for key in 1..=4 {
        publish(&mut bootstrap, "Feed", &[&format!("A(key={key})")]);
        caught_up(&mut bootstrap, "200");
    }
    bootstrap.ok("exit");
    assert_eq!(bootstrap.wait().status, Some(0));

    let [mut bootstrap] = lab.ring([0]);
    shown_when(&mut bootstrap, "200", |query| query["server"] == 0 && query["partitions"] == 3);
    publish(&mut bootstrap, "Feed", &["B(key=1)", "B(key=2)"]);
    assert_ne!(caught_up(&mut bootstrap, "200")["gaps"], 0);
    assert_eq!(matches(&mut bootstrap, "out/200").iter().map(positions).collect::<Vec<_>>(), [[2, 6]]);
}
