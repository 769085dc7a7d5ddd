//! Delivers the group's messages to one member.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use namering_client::{Delivery, Sequence, Subscription};
use namering_common::host::Host;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::config::MemberId;
use crate::wire::{CONNECT_WAIT, HEARTBEAT, Parcel, SILENCE, Token, Wire, within};

const FINISH_WAIT: Duration = Duration::from_secs(5);

/// It stops when it is dropped, and when its member dies.
pub struct Courier {
    pub token: Token,
    id: MemberId,
    /// The first message that the member has not logged.
    progress: watch::Receiver<Sequence>,
    task: AbortOnDropHandle<()>,
}

/// Connects to a member, which answers only if `token` is its own.
pub async fn call_on(host: &dyn Host, address: SocketAddr, token: Token) -> io::Result<Wire> {
    let mut wire = Wire::new(within(CONNECT_WAIT, host.connect(&address.to_string())).await?);
    wire.ask::<()>(&token, CONNECT_WAIT).await?;
    Ok(wire)
}

impl Courier {
    /// Messages from before `oldest_ms` are passed over.
    pub fn start(id: MemberId, token: Token, wire: Wire, subscription: Subscription, oldest_ms: u64) -> Courier {
        let (report, progress) = watch::channel(subscription.position());
        let task = tokio::spawn(async move {
            let Err(cause) = deliver(wire, subscription, oldest_ms, report).await;
            tracing::info!("member {id} counts as disconnected: {cause}");
        });
        Courier { token, id, progress, task: AbortOnDropHandle::new(task) }
    }

    pub fn is_alive(&self) -> bool {
        !self.task.is_finished()
    }

    /// Stops once every message before `end` is delivered, or after a while.
    pub async fn finish(mut self, end: Sequence) {
        let _ = timeout(FINISH_WAIT, self.progress.wait_for(|&next| next >= end)).await;
        tracing::info!("member {} has disconnected", self.id);
    }
}

async fn deliver(
    mut wire: Wire,
    mut subscription: Subscription,
    oldest_ms: u64,
    progress: watch::Sender<Sequence>,
) -> anyhow::Result<std::convert::Infallible> {
    loop {
        let news = tokio::select! {
            () = wire.broken() => anyhow::bail!("its connection has closed"),
            news = timeout(HEARTBEAT, subscription.next()) => news,
        };
        let Some(Delivery { missed, mut messages }) = news.ok().transpose()? else {
            wire.ask::<()>(&Parcel::default(), SILENCE).await?;
            continue;
        };
        let too_old = messages.drain(..messages.partition_point(|message| message.time_ms < oldest_ms)).count() as u64;
        wire.ask::<()>(&Parcel { too_old, lost: missed, messages }, SILENCE).await?;
        subscription.acknowledge(subscription.position() - 1).await?;
        progress.send_replace(subscription.position());
    }
}
