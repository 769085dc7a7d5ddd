//! Expiry, watches, topics and multicast on a ring of real servers.
//!
//! The lab's calls block the test's own thread, so whatever must go on meanwhile is spawned.

mod commands;
mod expiry;
mod multicast;
mod topics;
mod watches;

use namering_client::Client;
use namering_testing::{Lab, PATIENCE};

async fn connect(lab: &Lab) -> Client {
    Client::connect([lab.address(0)]).await.unwrap()
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it happens")
}
