//! Watches and topics from the shell.

use namering_testing::{Lab, Signal, wait_until};
use serde_json::json;

#[test]
fn a_watch_prints_names_and_then_changes_until_it_is_ended() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("insert api/a one");
    let mut shell = lab.start("ringctl", &[]);
    shell.says("watch api/", &["Watching api/", "present api/a = one", "listed all names; changes follow"]);
    shell.says("watch api/", &["Error: the watch of \"api/\" is already running in this shell"]);
    let mut single = lab.start("ringctl", &["--json", "watch", "api/"]);
    assert_eq!([single.reply()["value"].take(), single.reply()["event"].take()], ["one", "listed"]);

    server.ok("insert other unseen");
    server.ok(r#"insert --ttl 1ms api/a "\x1b[2J""#);
    assert_eq!([shell.line(), shell.line()], [r#"updated api/a = "\x1b[2J""#, "expired api/a"]);
    assert_eq!([single.reply()["event"].take(), single.reply()["event"].take()], ["updated", "expired"]);
    shell.says("unwatch api/", &["Stopped watching api/"]);
    server.ok("insert api/b two");
    assert_eq!(single.reply()["name"], "api/b");
    shell.says("lookup api/b", &["Value: two"]);
    single.signal(Signal::SIGINT);
    assert_eq!(single.wait().status, Some(0));
}

#[test]
fn a_subscriber_keeps_its_place_between_programs() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic news");
    let mut shell = lab.start("ringctl", &[]);
    shell.says("subscribe news desk", &["Subscribed desk to news, from message 1"]);
    assert_eq!(server.ok("publish news first  of all")["sequence"], 1);
    assert_eq!(shell.line(), "[news for desk] 1: first  of all");
    wait_until("the acknowledgement", || server.ok("list_subscribers")["subscribers"][0]["lag"] == 0);
    drop(shell);

    server.ok("publish news second");
    server.ok("publish news third");
    assert_eq!(lab.run("ringctl", &["subscribe", "news", "desk", "--count", "1"]).lines, ["[news for desk] 2: second"]);
    let listed = json!([{"topic": "news", "name": "desk", "next": 3, "lag": 1}]);
    assert_eq!(server.ok("list_subscribers news")["subscribers"], listed);
    for from in ["beginning", "1", "1h", "2020-01-01T00:00:00Z"] {
        assert_eq!(server.ok(&format!("replay news {from}"))["messages"][0]["message"], "first  of all");
    }
    assert_eq!(lab.run("ringctl", &["replay", "news", "3"]).lines, ["3: third"]);

    let mut single = lab.start("ringctl", &["--json", "subscribe", "news", "desk"]);
    assert_eq!(single.reply()["message"], "third");
    assert_eq!(server.ok("unsubscribe desk")["topics"], json!(["news"]));
    assert_eq!(single.wait().status, Some(2));
}

#[test]
fn each_mistake_with_a_topic_gets_its_own_error() {
    let lab = Lab::default();
    let [mut server] = lab.ring([0]);
    server.ok("create_topic t --max-size 1KB --max-age 1h");
    for (command, cause) in [
        ("create_topic t", "already exists"),
        ("create_topic u durable", "persistent or volatile"),
        ("create_topic u volatile --max-age 5", "keeps nothing"),
        ("create_topic u --max-size 2GiB", "1 GiB"),
        ("publish u hello", "\"u\": there is no such topic"),
        ("subscribe u me", "no such topic"),
        ("remove_topic u", "no such topic"),
        ("unsubscribe nobody", "no subscriber"),
        (&format!("publish t {}", "x".repeat((1 << 20) + 1)), "1 MiB"),
        (&format!("subscribe t {}", "x".repeat(257)), "256"),
    ] {
        assert_eq!(server.refuses(command, cause)["applied"], "no");
    }
    server.refuses("replay t yesterday", "sequence number");
    let topics = server.ok("list_topics")["topics"].take();
    assert_eq!([&topics[0]["max_bytes"], &topics[0]["last"], &topics[1]], [&json!(1000), &json!(0), &json!(null)]);
}
