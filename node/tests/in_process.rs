//! Whole rings of servers in one process, over loopback.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use namering_client::{Client, Route};
use namering_common::host::TcpHost;
use namering_node::{Options, Seed, Server, Standing, StateFolder};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

async fn start(home: &TempDir, id: u16, contact: Option<&Server>) -> Server {
    let options = Options {
        id: id.try_into().unwrap(),
        listen: "127.0.0.1:0".into(),
        advertise: None,
        contacts: contact.iter().map(|server| server.address()).collect(),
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
