//! Standing queries, and `ringctl match` over topics, on a ring of real servers.
//!
//! A query runs where its name sits, so a name such as `200` puts it on a chosen server.

mod backups;
mod commands;
mod costs;
mod moves;
mod names;
mod topics;

use namering_testing::{Program, wait_for};
use serde_json::Value;

const DECLARATIONS: &str = "DECLARE EVENT A(key int) DECLARE EVENT B(key int) DECLARE STREAM Feed(A, B)";

/// Adds a query over the topic `Feed`, whose matches go to `out/NAME`.
#[track_caller]
fn add(shell: &mut Program, name: &str, select: &str) {
    shell.ok(&format!("add_query {name} out/{name} \"{DECLARATIONS} {select}\""));
}

/// Waits until what `show_query` says satisfies `holds`.
#[track_caller]
fn shown_when(shell: &mut Program, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("a change in query {name}"), || {
        Some(shell.ask(&format!("show_query {name}"))).filter(|query| query["ok"] == true && holds(query))
    })
}

#[track_caller]
fn caught_up(shell: &mut Program, name: &str) -> Value {
    let query = shown_when(shell, name, |query| query["lag"] == 0 || query["state"] == "stopped");
    assert_ne!(query["state"], "stopped", "{query}");
    query
}

#[track_caller]
fn assert_stops(shell: &mut Program, name: &str, reason: &str) -> Value {
    let query = shown_when(shell, name, |query| query["state"] == "stopped");
    assert!(query["reason"].as_str().unwrap().contains(reason), "{query}");
    query
}

#[track_caller]
fn matches(shell: &mut Program, topic: &str) -> Vec<Value> {
    let replay = shell.ok(&format!("replay {topic}"));
    let messages = replay["messages"].as_array().unwrap().iter();
    messages.map(|message| message["message"].as_str().unwrap().parse().unwrap()).collect()
}

fn positions(found: &Value) -> Vec<u64> {
    found["positions"].as_array().unwrap().iter().map(|position| position.as_u64().unwrap()).collect()
}

#[track_caller]
fn publish(shell: &mut Program, topic: &str, messages: &[&str]) {
    for message in messages {
        shell.ok(&format!("publish {topic} {message}"));
    }
}
