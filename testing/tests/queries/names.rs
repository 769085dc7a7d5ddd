//! Queries over the changes to names.

use std::collections::BTreeSet;

use namering_testing::{Lab, Program, wait_until};
use serde_json::Value;

use crate::{matches, shown_when};

/// Each match as the type and name of its events.
fn changes(shell: &mut Program, topic: &str) -> Vec<String> {
    let change = |event: &Value| format!("{} {}", event["type"], event["attributes"]["name"]).replace('"', "");
    let changes = |found: &Value| found["events"].as_array().unwrap().iter().map(change).collect::<Vec<_>>().join(", ");
    matches(shell, topic).iter().map(changes).collect()
}

fn register_and_lapse(shell: &mut Program, name: &str) {
    shell.ok(&format!("insert --ttl 1ms {name} up"));
    wait_until("the name to expire", || shell.ok(&format!("lookup {name}"))["value"].is_null());
}

#[test]
fn the_example_tells_an_instance_that_flaps_from_one_that_is_restarted() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    let example = Lab::sample("services/patterns/examples/flapping/queries.txt");
    server.ok(&format!("add_query flapping alerts --names web/ --file '{example}'"));
    shown_when(&mut server, "flapping", |query| query["state"] == "running");
    for _ in 0..4 {
        register_and_lapse(&mut server, "web/flaps");
        register_and_lapse(&mut server, "other/flaps");
        server.ok("insert --ttl 1h web/restarts up");
        server.ok("delete web/restarts");
    }
    shown_when(&mut server, "flapping", |query| query["events"] == 16);
    assert_eq!(changes(&mut server, "alerts"), [["Expired web/flaps"; 3].join(", ")]);
}

#[test]
fn every_kind_of_change_is_an_event_and_a_name_that_was_there_is_none() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("insert a/old 1");
    server.ok("add_query all out \"SELECT * WHERE Created OR Updated OR Renewed OR Deleted\" --names a/");
    shown_when(&mut server, "all", |query| query["state"] == "running");
    for command in ["insert a/old 2", "renew a/old 1h", "delete a/old", r#"insert a/old "\xff""#] {
        server.ok(command);
    }
    assert_eq!(shown_when(&mut server, "all", |query| query["events"] == 4)["gaps"], 0);
    assert_eq!(changes(&mut server, "out"), ["Updated a/old", "Renewed a/old", "Deleted a/old", "Created a/old"]);
    assert_eq!(matches(&mut server, "out")[3]["events"][0]["attributes"]["value"], r#""\xff""#);
}

#[test]
fn another_server_carries_on_without_a_repeat_and_counts_the_gap() {
    let lab = Lab::default();
    let [mut shell, runner, _third] = lab.ring([0, 300, 600]);
    shell.ok("add_query 200 out \"SELECT * WHERE Created\" --names a/");
    let mut names = (0..).map(|number| format!("a/{number}"));
    let mut insert_until_matched = |shell: &mut Program| {
        let mut inserted = Vec::new();
        wait_until("a new name to be matched", || {
            let name = names.next().unwrap();
            shell.ask(&format!("insert {name} 1"));
            inserted.push(format!("Created {name}"));
            changes(shell, "out").iter().any(|change| inserted.contains(change))
        });
    };
    shown_when(&mut shell, "200", |query| query["server"] == 300);
    insert_until_matched(&mut shell);
    drop(runner);
    insert_until_matched(&mut shell);

    assert_ne!(shown_when(&mut shell, "200", |query| query["server"] != 300)["gaps"], 0);
    let found = changes(&mut shell, "out");
    assert_eq!(found.iter().collect::<BTreeSet<_>>().len(), found.len(), "{found:?}");
}
