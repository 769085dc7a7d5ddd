//! The coordinator: it takes participants' requests, and runs a courier for each member that is online.

mod courier;
mod group;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

pub use group::Group;
use namering_common::host::{Arrival, Listener};
use tokio::task::JoinSet;

use crate::wire::{Answer, CONNECT_WAIT, IDLE, Request, Wire, within};

const MAX_CONNECTIONS: usize = 4096;

/// Answers participants until this future is dropped.
pub async fn serve(group: Group, mut listener: Box<dyn Listener>) {
    let (group, mut conversations) = (Arc::new(group), JoinSet::new());
    loop {
        let accepted = listener.accept().await;
        while conversations.try_join_next().is_some() {}
        match accepted {
            Ok((arrival, peer)) if conversations.len() < MAX_CONNECTIONS => {
                conversations.spawn(converse(group.clone(), arrival, peer));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn converse(group: Arc<Group>, arrival: Arrival, peer: IpAddr) -> io::Result<()> {
    let mut wire = Wire::new(within(CONNECT_WAIT, arrival).await?.0);
    loop {
        let answer = match within(IDLE, wire.receive()).await? {
            Request::WhereAmI => Ok(Answer::At(peer)),
            Request::Member { id, token, verb } => group.answer(id, token, verb, peer).await,
        };
        wire.send(&answer).await?;
    }
}
