//! Topics through the client.

use bytes::Bytes;
use futures_util::future::try_join_all;
use namering_client::{Bookmark, Client, Error, Message, Retention, Start, Subscription, TopicRejection};
use namering_testing::Lab;

use crate::{connect, soon};

fn rejected(rejection: TopicRejection) -> Error {
    Error::Rejected(rejection.into())
}

async fn take(subscription: &mut Subscription, count: usize) -> Vec<Message> {
    let mut messages = Vec::new();
    while messages.len() < count {
        let delivery = soon(subscription.next()).await.unwrap();
        assert_eq!(delivery.missed, 0);
        messages.extend(delivery.messages);
    }
    messages
}

fn bodies(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| str::from_utf8(&message.body).unwrap()).collect()
}

/// Publishes `publisher round index` with a whole round outstanding.
async fn publish_round(client: Client, publisher: char, round: usize) {
    let mut outstanding = Vec::new();
    for index in 0..500 {
        let body = Bytes::from(format!("{publisher} {round} {index:03}"));
        outstanding.push(client.start_publish("500", vec![body]).await.unwrap().acknowledged());
    }
    try_join_all(outstanding).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn subscribers_see_one_order_through_hand_off_and_a_crash() {
    let lab = Lab::default();
    let _servers = lab.ring([0, 300, 900]);
    let (one, other) = (connect(&lab).await, connect(&lab).await);
    one.create_topic("500", Retention::default()).await.unwrap();
    let mut live = other.subscribe("500", "live", Start::Now).await.unwrap();
    drop(other.subscribe("500", "away", Start::Now).await.unwrap());
    let live = tokio::spawn(async move { take(&mut live, 4000).await });

    let mut taker = None;
    for round in 0..4 {
        let publishers = [(&one, 'a'), (&other, 'b')].map(|(client, name)| publish_round(client.clone(), name, round));
        let publishers = publishers.map(tokio::spawn);
        match round {
            1 => taker = Some(lab.member(600, &[])),
            2 => drop(lab.wait_until_healthy(&[0, 300, 600, 900])),
            3 => drop(taker.take()),
            _ => {}
        }
        try_join_all(publishers).await.unwrap();
    }

    let messages = live.await.unwrap();
    assert!(messages.iter().map(|message| message.sequence).eq(1..=4000));
    for publisher in ['a', 'b'] {
        let own: Vec<_> = bodies(&messages).into_iter().filter(|body| body.starts_with(publisher)).collect();
        assert!(own.len() == 2000 && own.is_sorted_by(|earlier, later| earlier < later));
    }
    assert_eq!(take(&mut one.subscribe("500", "away", Start::Now).await.unwrap(), 4000).await, messages);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_resumes_after_a_restart_and_is_told_what_retention_took() {
    let lab = Lab::default();
    let [server] = lab.ring([0]);
    let client = connect(&lab).await;
    // Room for three messages of one byte.
    client.create_topic("t", Retention::Persistent { max_bytes: 100, max_age_ms: None }).await.unwrap();
    let mut subscription = client.subscribe("t", "reader", Start::Now).await.unwrap();
    client.publish("t", "1").await.unwrap();
    let first = take(&mut subscription, 1).await;
    subscription.acknowledge(first[0].sequence).await.unwrap();
    for body in 2..=7 {
        client.publish("t", body.to_string()).await.unwrap();
    }

    drop((server, subscription));
    let _server = lab.ring([0]);
    let client = connect(&lab).await;
    assert_eq!(client.subscribers("t").await.unwrap()[0].lag, 6);
    let mut subscription = client.subscribe("t", "reader", Start::Beginning).await.unwrap();
    let delivery = soon(subscription.next()).await.unwrap();
    assert_eq!((delivery.missed, bodies(&delivery.messages)), (3, vec!["5", "6", "7"]));

    assert!(client.unsubscribe("t", "reader").await.unwrap());
    assert_eq!(soon(subscription.next()).await, Err(rejected(TopicRejection::NoSubscriber)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_channel_lives_while_it_is_followed_and_a_volatile_topic_keeps_nothing() {
    let lab = Lab::default();
    let _servers = lab.ring([0]);
    let client = connect(&lab).await;
    let send = async |body: &'static str| {
        let publishing = client.start_publish_to_channel("news".into(), body.into()).await.unwrap();
        publishing.acknowledged().await.unwrap().value.listeners
    };
    assert_eq!(send("unheard").await, 0);
    let mut follower = client.follow_channel("news").await.unwrap();
    assert_eq!(send("heard").await, 1);
    assert_eq!(client.publish("news", "x").await, Err(rejected(TopicRejection::Missing)));
    assert_eq!(client.topics().await.unwrap(), []);

    client.create_topic("news", Retention::Volatile).await.unwrap();
    client.publish("news", "too").await.unwrap();
    assert_eq!(bodies(&take(&mut follower, 2).await), ["heard", "too"]);
    assert_eq!(client.replay("news", Start::Beginning).await.unwrap().next().await, Ok(None));
    drop(follower);
    assert_eq!(send("unheard").await, 0);

    let mut follower = client.follow("news", Start::Beginning).await.unwrap();
    client.remove_topic("news").await.unwrap();
    client.create_topic("news", Retention::Volatile).await.unwrap();
    assert_eq!(soon(follower.next()).await, Err(rejected(TopicRejection::Replaced)));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_followers_of_one_client_share_the_bytes_of_a_message() {
    let lab = Lab::default();
    let _servers = lab.ring([0]);
    let client = connect(&lab).await;
    client.create_topic("big", Retention::Volatile).await.unwrap();
    let mut followers = try_join_all((0..20).map(|_| client.follow("big", Start::Now))).await.unwrap();
    let deliveries = try_join_all(followers.iter_mut().map(Subscription::next));
    let (deliveries, _) =
        soon(async { tokio::try_join!(deliveries, client.publish("big", vec![7; 1 << 20])) }).await.unwrap();
    let body = &deliveries[0].messages[0].body;
    assert!(body.len() == 1 << 20 && deliveries.iter().all(|other| other.messages[0].body.as_ptr() == body.as_ptr()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bookmark_lets_only_one_of_two_publishers_through() {
    let lab = Lab::default();
    let _servers = lab.ring([0]);
    let client = connect(&lab).await;
    client.create_topic("out", Retention::default()).await.unwrap();
    let step = |from: &'static str, to: &'static str| Bookmark { name: "job".into(), from: from.into(), to: to.into() };
    let matches = || vec![Bytes::from("one"), Bytes::from("two")];
    assert_eq!(client.publish_if("out", matches(), step("", "10")).await, Ok(Some(2)));
    assert_eq!(client.publish_if("out", matches(), step("", "10")).await, Ok(None));
    assert_eq!(client.publish_if("out", Vec::new(), step("10", "20")).await, Ok(Some(2)));
    assert_eq!(client.bookmark("out", "job").await.unwrap(), "20");
}
