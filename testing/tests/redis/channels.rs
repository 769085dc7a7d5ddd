//! PUBLISH, SUBSCRIBE and UNSUBSCRIBE.

use namering_client::{Client, Retention, Start};
use namering_testing::Lab;
use redis::Commands;

use crate::{Member, array, ring};

#[test]
fn a_subscribed_connection_takes_only_what_its_protocol_can_tell_from_a_message() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    let (mut raw, mut publisher) = (member.raw(), member.raw());
    publisher.says("PUBLISH a early|", ":0|");
    raw.says("INCR n|SUBSCRIBE a b a|", ":1|*3|$9|subscribe|$1|a|:1|*3|$9|subscribe|$1|b|:2|*3|$9|subscribe|$1|a|:2|");
    raw.says("GET n|PING|", "-ERR only SUBSCRIBE|*2|$4|pong|$0||");
    raw.says("PING a b|", "-ERR wrong number of arguments|");
    publisher.says("PUBLISH a hi|", ":1|");
    raw.expect("*3|$7|message|$1|a|$2|hi|");
    raw.says("UNSUBSCRIBE|", "*3|$11|unsubscribe|$1|a|:1|*3|$11|unsubscribe|$1|b|:0|");
    raw.says("UNSUBSCRIBE|PUBLISH a late|GET n|", "*3|$11|unsubscribe|$-1|:0|:0|$1|1|");

    raw.send("HELLO 3|");
    while raw.line() != "*0|" {}
    raw.says("SUBSCRIBE a|GET n|", ">3|$9|subscribe|$1|a|:1|$1|1|");
    publisher.says("PUBLISH a hi|", ":1|");
    raw.expect(">3|$7|message|$1|a|$2|hi|");
}

#[test]
fn messages_arrive_in_order_from_any_server_through_a_hand_off_and_a_crash() {
    let lab = Lab::default();
    let [first, second] = ring(&lab, [0, 600], &[]);
    let (mut listener, mut publisher) = (first.client(3), second.client(2));
    let mut subscription = listener.as_pubsub();
    subscription.subscribe("200").unwrap();
    let mut exchange = |numbers: std::ops::Range<u32>| {
        numbers.clone().for_each(|number| assert_eq!(publisher.publish("200", number), Ok(1)));
        numbers.for_each(|number| assert_eq!(subscription.get_message().unwrap().get_payload(), Ok(number)));
    };
    exchange(0..20);
    let owner = lab.member(300, &[]);
    exchange(20..40);
    lab.wait_until_healthy(&[0, 300, 600]);
    drop(owner);
    exchange(40..60);
}

#[tokio::test]
async fn a_channel_is_the_topic_of_its_name_and_ends_with_it() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    let (client, mut raw) = (Client::connect([lab.address(0)]).await.unwrap(), member.raw());
    client.create_topic("t", Retention::default()).await.unwrap();
    raw.says("PUBLISH t kept|SUBSCRIBE t|", ":0|*3|$9|subscribe|$1|t|:1|");
    let delivery = client.replay("t", Start::Beginning).await.unwrap().next().await.unwrap().unwrap();
    assert_eq!(delivery.messages[0].body, "kept");
    client.publish("t", "hi").await.unwrap();
    raw.expect("*3|$7|message|$1|t|$2|hi|");
    client.remove_topic("t").await.unwrap();
    assert!(raw.rest().starts_with(r#"-ERR the subscription to "t" has ended: the topic was removed"#));
}

#[test]
fn a_subscriber_that_stops_reading_is_cut_off_and_never_carried_past_a_gap() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    let (mut stalled, mut publisher, padding) = (member.raw(), member.raw(), "v".repeat(1_000_000));
    stalled.says("SUBSCRIBE a|", "*3|$9|subscribe|$1|a|:1|");
    let last = (0..200).find(|number| {
        publisher.send(&array(&["PUBLISH", "a", &format!("{number} {padding}")]));
        publisher.line() == ":0|"
    });
    assert!(last.is_some(), "the subscriber is never cut off");
    let mut received = 0;
    loop {
        match stalled.line() {
            line if line.starts_with("-ERR the subscription") => break,
            line => assert_eq!(line, "*3|"),
        }
        stalled.expect("$7|message|$1|a|");
        stalled.line();
        assert!(stalled.line().starts_with(&format!("{received} ")));
        received += 1;
    }
    assert_eq!(stalled.rest(), "");
}
