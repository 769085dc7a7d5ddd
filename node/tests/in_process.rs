//! Whole rings of servers in one process, over loopback.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use namering_client::{Client, LocalServer, Route};
use namering_common::codec;
use namering_common::frame::{self, Channel, Frame};
use namering_common::host::TcpHost;
use namering_common::message::{Answers, Batch, Hello, PROTOCOL_VERSION, Refusal, Request, Ticket};
use namering_common::op::{Action, Op, Step};
use namering_common::position::Position;
use namering_node::{Options, Seed, Server, Standing, StateFolder};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

const PATIENCE: Duration = Duration::from_secs(60);

async fn start(home: &TempDir, id: u16, contact: Option<&Server>) -> Server {
    start_with(home, id, contact.iter().map(|server| server.address()).collect()).await
}

async fn start_with(home: &TempDir, id: u16, contacts: Vec<String>) -> Server {
    let options = Options {
        id: id.try_into().unwrap(),
        listen: "127.0.0.1:0".into(),
        advertise: None,
        contacts,
        max_memory_bytes: u64::MAX,
    };
    let folder = StateFolder::open(&home.path().join(id.to_string()), false).unwrap();
    Server::start(options, Arc::new(TcpHost), Arc::new(folder)).await.unwrap()
}

async fn found(home: &TempDir) -> (Server, Client) {
    let bootstrap = start(home, 0, None).await;
    let mut seed = Seed::default();
    (0..1024).for_each(|name| seed.insert(name.to_string().as_bytes(), b"seed", None).unwrap());
    bootstrap.found(seed, None).await.unwrap();
    bootstrap.ready(PATIENCE).await.unwrap();
    let client = Client::connect([bootstrap.address()]).await.unwrap();
    (bootstrap, client)
}

async fn until_healthy(client: &Client) {
    let healthy = async {
        while !client.status().await.is_ok_and(|status| status.healthy) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, healthy).await.expect("the ring becomes healthy");
}

async fn assert_seed_is_whole(client: &Client) {
    let answers = try_join_all((0..1024).map(|name| client.lookup(name.to_string()))).await.unwrap();
    assert!(answers.iter().all(|answer| answer.value.as_deref() == Some(b"seed")));
}

#[tokio::test]
async fn increments_apply_once_while_servers_enter_and_exit_together() {
    let home = TempDir::new().unwrap();
    let (bootstrap, client) = found(&home).await;
    let servers = join_all([1, 200, 201, 700, 1023].map(|id| start(&home, id, Some(&bootstrap)))).await;
    let churn = async {
        try_join_all(servers.iter().map(Server::enter)).await.unwrap();
        until_healthy(&client).await;
        let path = client.routed(Route::Walk).lookup("700").await.unwrap().path;
        assert_eq!(path.to_string(), "0 -> 1 -> 200 -> 201 -> 700");
        try_join_all(servers.iter().map(Server::exit)).await.unwrap();
    };
    let count = async |name: u32| {
        for expected in 1.. {
            assert_eq!(client.increment(format!("counter {name}"), 1).await.unwrap().value, expected);
        }
    };
    tokio::select! {
        () = churn => {}
        _ = join_all((0..16).map(count)) => {}
    }
    assert!(servers.iter().all(|server| server.standing() == Standing::Outside));
    assert_seed_is_whole(&client).await;
}

#[tokio::test]
async fn a_stopped_server_is_evicted_and_a_lost_majority_needs_force() {
    let home = TempDir::new().unwrap();
    let (bootstrap, client) = found(&home).await;
    let servers = join_all([300, 600].map(|id| start(&home, id, Some(&bootstrap)))).await;
    try_join_all(servers.iter().map(Server::enter)).await.unwrap();
    until_healthy(&client).await;
    let [zero, middle] = [0, 300].map(|id| id.try_into().unwrap());
    assert!(client.evict(middle, true).await.unwrap_err().to_string().contains("still answers"));

    servers[0].stop().await;
    assert_seed_is_whole(&client).await;
    assert!(client.evict(middle, false).await.unwrap().losses.is_empty());
    until_healthy(&client).await;

    bootstrap.stop().await;
    assert!(client.evict(zero, false).await.unwrap_err().to_string().contains("--force"));
    assert_eq!(client.evict(zero, true).await.unwrap().losses.len(), 2);
    until_healthy(&client).await;
    assert_seed_is_whole(&client).await;

    let new_home = TempDir::new().unwrap();
    start(&new_home, 0, Some(&servers[1])).await.enter().await.unwrap();
    until_healthy(&client).await;
    assert_eq!(client.lookup("0").await.unwrap().path.server(), zero);
}

fn batch(name: &'static str, action: Action, ticket: Option<Ticket>) -> Batch {
    Batch { position: Position::of(name.as_bytes()), ticket, ops: vec![Op::Step(Step::new(name, action).fetching())] }
}

fn ticket() -> Option<Ticket> {
    Some(Ticket { client: 1, sequence: 0, deadline_ms: u64::MAX })
}

fn hello() -> Hello {
    Hello { protocol: PROTOCOL_VERSION, ring: None, card: None }
}

#[tokio::test]
async fn a_write_behind_a_large_read_gets_its_reply() {
    let home = TempDir::new().unwrap();
    let (bootstrap, client) = found(&home).await;
    client.insert("1", vec![0; 1_000_000]).await.unwrap();
    let request = Request::Direct(vec![batch("1", Action::Read, None), batch("2", Action::Delete, ticket())]);
    assert_eq!(bootstrap.answer(request).await.unwrap().results[1].as_ref().map(Vec::len), Ok(1));
}

#[tokio::test]
async fn a_walk_that_claims_more_hops_than_the_ring_has_is_refused() {
    let home = TempDir::new().unwrap();
    let (bootstrap, _) = found(&home).await;
    let walk = |hops| Request::Walk { batch: batch("1", Action::Read, None), path: vec![Position::BOOTSTRAP; hops] };
    assert!(bootstrap.answer(walk(1023)).await.is_ok());
    assert!(matches!(bootstrap.answer(walk(1024)).await, Err(Refusal::Denied(_))));
}

#[tokio::test]
async fn unread_replies_are_dropped_while_a_client_that_reads_gets_all_of_its_own() {
    const LOOKUPS: usize = 200;
    let home = TempDir::new().unwrap();
    let (bootstrap, client) = found(&home).await;
    client.insert("1", vec![0; 1_000_000]).await.unwrap();
    let walk =
        |call: usize, batch| Frame::encode(Channel::Client, call as u64, &Request::Walk { batch, path: Vec::new() });
    let mut requests = Frame::encode(Channel::Hello, 0, &hello());
    requests.extend(walk(0, batch("2", Action::Delete, ticket())));
    requests.extend((1..=LOOKUPS).flat_map(|call| walk(call, batch("1", Action::Read, None))));
    let mut stream = TcpStream::connect(bootstrap.address()).await.unwrap();
    stream.write_all(&requests).await.unwrap();
    while client.lookup("2").await.unwrap().value.is_some() {}
    let found = try_join_all((0..50).map(|_| client.lookup("1"))).await.unwrap();
    assert!(found.iter().all(|answer| answer.value.is_some()));

    let frames = frame::reader(stream).skip(1).take(LOOKUPS + 1);
    let replies = frames.map(|frame| codec::decode(&Frame::parse(frame.unwrap()).unwrap().body).unwrap());
    let dropped: Vec<_> = replies.map(|reply: Result<Answers, Refusal>| reply.err()).collect().await;
    assert!(dropped.iter().flatten().any(|refusal| matches!(refusal, Refusal::Unsure(_))));
}

/// Stands in for the only server of `real`'s ring, and hangs up on every request but that for the map.
async fn hang_up_on_changes(listener: TcpListener, real: &Server) {
    let address = listener.local_addr().unwrap().to_string();
    loop {
        let (reading, mut writing) = listener.accept().await.unwrap().0.into_split();
        let mut directions = real.directions().unwrap();
        directions.map.members.values_mut().for_each(|member| member.address.clone_from(&address));
        tokio::spawn(async move {
            let mut frames = frame::reader(reading);
            while let Some(Ok(bytes)) = frames.next().await {
                let Frame { channel, call, body } = Frame::parse(bytes).unwrap();
                let greeting = Hello { ring: Some(directions.map.ring), ..hello() };
                let reply = match (channel, codec::decode(&body)) {
                    (Channel::Hello, _) => Frame::encode(Channel::Reply, call, &Ok::<_, Refusal>(greeting)),
                    (Channel::Client, Ok(Request::Map)) => {
                        Frame::encode(Channel::Reply, call, &Ok::<_, Refusal>(&directions))
                    }
                    _ => return,
                };
                let _ = writing.write_all(&reply).await;
            }
        });
    }
}

#[tokio::test]
async fn a_change_whose_answer_is_lost_has_an_unknown_outcome() {
    let (home, other_home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (bootstrap, _) = found(&home).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let changes = async {
        let client = Client::connect([&address]).await.unwrap();
        assert!(client.evict(bootstrap.id(), false).await.unwrap_err().may_have_applied());
        assert!(!client.status().await.unwrap_err().may_have_applied());
        let entry = start_with(&other_home, 0, vec![address.clone()]).await.enter().await;
        assert!(matches!(entry, Err(namering_node::Error::Unsure(_))), "{entry:?}");
    };
    tokio::select! {
        () = changes => {}
        () = hang_up_on_changes(listener, &bootstrap) => {}
    }
}
