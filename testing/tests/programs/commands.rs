//! The registry commands, and `ringctl` as scripts use it.

use namering_testing::{Lab, wait_until};
use serde_json::{Value, json};

#[test]
fn one_shot_commands_answer_with_their_exit_status() {
    let lab = Lab::default();
    let _bootstrap = lab.member(0, &[]);
    for (arguments, status, first_line) in [
        (&["insert", "my name", "Blue", "Nile"][..], 0, "Inserted my name"),
        (&["LOOKUP", "my name"], 0, "Value: Blue Nile"),
        (&["insert", "my name", "other", "--if-absent"], 1, "Condition not met"),
        (&["lookup", "absent"], 1, "Key not found"),
        (&["delete", "absent"], 1, "Key not found"),
        (&["increment", "n", "-5"], 0, "Value: -5"),
        (&["insert", "e", "\x1b[2J\n"], 0, "Inserted e"),
        (&["lookup", "e"], 0, r#"Value: "\x1b[2J\n""#),
        (&["list", "m", "--json"], 0, r#"{"more":false,"names":["my name"],"ok":true}"#),
    ] {
        let finished = lab.run("ringctl", arguments);
        assert_eq!((finished.status, finished.lines[0].as_str()), (Some(status), first_line), "{arguments:?}");
    }
    lab.run("ringctl", &["increment", "my name"]).assert_failed("not a whole number");
    let finished = lab.run("ringctl", &["--json", "insert", "a"]);
    assert_eq!((finished.status, finished.lines.len()), (Some(2), 1));
    assert_eq!(serde_json::from_str::<Value>(&finished.lines[0]).unwrap()["applied"], "no");
}

#[test]
fn every_program_has_a_version_and_help_with_an_example() {
    let lab = Lab::default();
    for program in ["bnserver", "nameserver", "ringctl"] {
        assert_eq!(lab.run(program, &["--version"]).lines, [format!("{program} {}", env!("CARGO_PKG_VERSION"))]);
        assert!(lab.run(program, &["--help"]).lines.contains(&"Examples:".into()));
    }
}

#[test]
fn a_claim_is_held_by_its_revision_until_it_expires() {
    let lab = Lab::default();
    let mut shell = lab.member(0, &[]);
    let claimed = shell.ok("insert --if-absent --ttl 1h leader a")["revision"].clone();
    assert_eq!(shell.ok("insert --if-absent leader b")["inserted"], false);
    assert_eq!(shell.ok("revision leader")["revision"], claimed);
    assert!((1..=3_600_000).contains(&shell.ok("ttl leader")["ttl_ms"].as_u64().unwrap()));
    assert_eq!(shell.ok(&format!("renew leader never --if-revision {claimed}"))["renewed"], true);
    assert_eq!(shell.ok("ttl leader")["ttl_ms"], Value::Null);
    assert_eq!(shell.ok("delete leader --if-value b")["deleted"], false);
    assert_eq!(shell.ok("renew leader 1ms --if-value a")["renewed"], true);
    wait_until("the claim to expire", || shell.ok("ttl leader")["found"] == false);
    assert!(shell.ok("insert --if-absent leader b")["revision"].as_u64() > claimed.as_u64());
}

#[test]
fn a_batch_runs_whole_or_not_at_all() {
    let lab = Lab::default();
    let mut shell = lab.member(0, &[]);
    let batch = r#"batch increment {j}runs; insert --if-absent {j}owner "a; b"; lookup {j}owner"#;
    assert_eq!(shell.ok(batch)["results"][2]["value"], "a; b");
    assert_eq!(shell.ok(batch)["committed"], false);
    assert_eq!(shell.ok("batch require {j}other; delete {j}runs")["committed"], false);
    shell.refuses("batch increment {j}runs; increment 7", "share a position");
    shell.refuses("batch increment {j}runs; ring", "step 2");
    assert_eq!(shell.ok("lookup {j}runs")["value"], "1");
}

#[test]
fn a_listing_is_sorted_over_the_whole_ring_and_goes_on_where_a_page_ended() {
    let lab = Lab::default();
    let [mut shell, _other] = lab.ring([0, 500]);
    let names: Vec<_> = (0..2500).map(|n| format!("api/{n:04}")).collect();
    lab.write("data.txt", names.join("=up\n") + "=up\ndb/1=up");
    shell.ok("load data.txt");
    assert_eq!(lab.run("ringctl", &["list", "api/"]).lines, names);
    assert_eq!(shell.ok("list api/ --limit 2"), json!({"ok": true, "names": names[..2], "more": true}));
    let last_page = shell.ok("list api/ --limit 2 --after api/2497");
    assert_eq!(last_page, json!({"ok": true, "names": names[2498..], "more": false}));
}

#[test]
fn evict_removes_a_dead_server_and_refuses_a_live_one() {
    let lab = Lab::default();
    let [mut shell, doomed, _other] = lab.ring([0, 300, 600]);
    shell.ok("insert 200 kept");
    assert_eq!(shell.refuses("evict 300", "300")["applied"], "no");
    drop(doomed);
    shell.ok("evict 300");
    lab.wait_until_healthy(&[0, 600]);
    let reply = shell.ok("lookup 200");
    assert_eq!((&reply["value"], &reply["server"]), (&json!("kept"), &json!(600)));
}

#[tokio::test]
async fn the_library_follows_the_ring_as_it_changes() {
    let lab = Lab::default();
    let _bootstrap = lab.member(0, &[]);
    let client = namering_client::Client::connect([lab.address(0)]).await.unwrap();
    client.insert("200", "kept").await.unwrap();
    let mut server = lab.member(300, &[]);
    for owner in [300, 0] {
        let answer = client.lookup("200").await.unwrap();
        assert_eq!((answer.value.unwrap(), u16::from(answer.path.server())), ("kept".into(), owner));
        server.ok("exit");
    }
}
