//! Queries in a ring that is restored from a backup.

use std::fs::File;

use bytes::Bytes;
use namering_client::{Backup, Client};
use namering_common::files::backup::{write_header, write_part};
use namering_common::position::Position;
use namering_testing::{Lab, Program};

use crate::moves::{QUERIES, random_event, run_offline, sorted};
use crate::{DECLARATIONS, add, caught_up, matches, positions, publish, shown_when};

const RESTORE: [&str; 3] = ["--fresh", "--restore", "ring.backup"];

#[test]
fn a_restored_query_keeps_its_partial_matches_and_repeats_no_match() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic Feed");
    publish(&mut server, "Feed", &["A(key=0)", "B(key=0)"]);
    add(&mut server, "pairs", "SELECT * WHERE A ; B PARTITION BY [key] CONSUME BY PARTITION");
    server.ok("add_query names created \"SELECT * WHERE Created\" --names a/");
    publish(&mut server, "Feed", &["A(key=1)", "A(key=2)", "A(key=3)", "B(key=1)"]);
    caught_up(&mut server, "pairs");
    add(&mut server, "idle", "SELECT * WHERE B");

    for (round, key) in [(1, 2), (2, 3)] {
        server.ok("backup ring.backup");
        drop(server);
        server = lab.member(0, &RESTORE);
        publish(&mut server, "Feed", &["B(key=1)", &format!("B(key={key})")]);
        assert_eq!(caught_up(&mut server, "pairs")["gaps"], 0);
        shown_when(&mut server, "names", |query| query["gaps"].as_u64() >= Some(round));
    }
    let found: Vec<_> = matches(&mut server, "out/pairs").iter().map(positions).collect();
    assert_eq!(found, [[3, 6], [4, 8], [5, 10]]);
    assert_eq!(caught_up(&mut server, "idle")["matches"], 4);
    server.ok("insert a/1 up");
    shown_when(&mut server, "names", |query| query["matches"] == 1);
}

async fn copy_before(position: usize, backup: &mut Backup, file: &mut File) {
    while usize::from(backup.positions_done()) < position {
        write_part(file, &backup.next_part().await.unwrap().unwrap()).unwrap();
    }
}

/// Publishes random events, and waits for the queries to read them.
async fn feed(client: &Client, shell: &mut Program, names: &[String], seed: u64) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let events: Vec<_> = (0..60).map(|_| random_event(&mut rng)).collect();
    let messages = events.iter().cloned().map(Bytes::from).collect();
    client.start_publish("Feed", messages).await.unwrap().acknowledged().await.unwrap();
    names.iter().for_each(|name| drop(caught_up(shell, name)));
    events
}

#[tokio::test(flavor = "multi_thread")]
async fn no_match_is_lost_or_repeated_whether_the_input_or_the_output_was_copied_first() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    let client = Client::connect([lab.address(0)]).await.unwrap();
    server.ok("create_topic Feed");
    // Each is also the name, and so the position, of its output.
    let names: Vec<_> = (1..=4).chain(1001..=1004).map(|position| position.to_string()).collect();
    for (name, (_, select)) in names.iter().zip(QUERIES.iter().cycle()) {
        server.ok(&format!("add_query {name} {name} \"{DECLARATIONS} {select}\""));
    }
    let (mut backup, mut file) = (client.backup(), File::create(lab.path("ring.backup")).unwrap());
    write_header(&mut file).unwrap();
    let input = Position::of(b"Feed").index();
    let mut events = Vec::new();
    for position in [1, input, input + 1] {
        events.extend(feed(&client, &mut server, &names, position as u64).await);
        copy_before(position, &mut backup, &mut file).await;
    }
    // The backup misses these events, but the later outputs have their matches.
    feed(&client, &mut server, &names, 0).await;
    copy_before(Position::all().count(), &mut backup, &mut file).await;
    let missed = names.iter().map(|name| {
        let mut found = matches(&mut server, name);
        found.retain(|found| name.len() > 1 && found["last"].as_u64() > Some(events.len() as u64));
        found
    });
    let missed: Vec<_> = missed.collect();
    drop(server);

    let mut server = lab.member(0, &RESTORE);
    events.extend(feed(&Client::connect([lab.address(0)]).await.unwrap(), &mut server, &names, 2).await);
    let offline = run_offline(&lab, &events);
    for ((name, number), missed) in names.iter().zip((1..=4).cycle()).zip(missed) {
        let mut wanted = sorted(offline.iter().filter(|found| found["query"] == number), 0);
        wanted.extend(sorted(missed.iter(), 1));
        wanted.sort();
        assert_eq!(sorted(matches(&mut server, name).iter(), 1), wanted, "query {name}");
        assert_eq!(caught_up(&mut server, name)["gaps"], 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_whose_topic_is_older_than_its_checkpoint_counts_a_gap_and_goes_on() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    let client = Client::connect([lab.address(0)]).await.unwrap();
    server.ok("create_topic Feed");
    add(&mut server, "pairs", "SELECT * WHERE A ; B");
    server.ok("backup ring.backup");
    publish(&mut server, "Feed", &["A(key=1)", "B(key=1)", "B(key=1)"]);
    caught_up(&mut server, "pairs");
    // A later copy of a position replaces the earlier, as if a forced eviction had set back only the topics.
    let mut file = File::options().append(true).open(lab.path("ring.backup")).unwrap();
    copy_before(1, &mut client.backup(), &mut file).await;
    drop(server);

    let mut server = lab.member(0, &RESTORE);
    publish(&mut server, "Feed", &["A(key=2)", "B(key=2)"]);
    shown_when(&mut server, "pairs", |query| query["gaps"] == 1 && query["events"] == 2);
    assert_eq!(matches(&mut server, "out/pairs").iter().map(positions).collect::<Vec<_>>(), [[1, 2]]);
}
