//! A participant while it is online: it takes parcels on its port, and sees to it that it has a courier.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use namering_common::host::{Arrival, Listener};
use namering_common::message::Refusal;
use namering_common::text::shown;
use namering_shell::{Console, Report, counted};
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use super::caller::Caller;
use super::log::Log;
use crate::wire::{CONNECT_WAIT, Parcel, SILENCE, Token, Verb, Wire, within};

const MAX_CONNECTIONS: usize = 16;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Inbox {
    pub token: Token,
    pub log: Arc<parking_lot::Mutex<Log>>,
    /// Where to show messages as well, if a person is watching.
    pub screen: Option<Console>,
}

impl Inbox {
    /// Runs until the participant can stay online no longer, and says why.
    pub async fn run(self, listener: Box<dyn Listener>, caller: Arc<Mutex<Caller>>) -> String {
        // Each courier's connection holds one receiver.
        let couriers = watch::Sender::new(());
        let port = listener.port();
        tokio::select! {
            error = self.accept(listener, &couriers) => format!("cannot write the log: {error}"),
            refusal = keep_a_courier(&couriers, &caller, port) => refusal.to_string(),
        }
    }

    async fn accept(&self, mut listener: Box<dyn Listener>, couriers: &watch::Sender<()>) -> io::Error {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(ended) = connections.join_next() => if let Ok(Ok(fault)) = ended { return fault },
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((arrival, _)) => drop(connections.spawn(self.clone().receive(arrival, couriers.clone()))),
                    Err(_) => sleep(RETRY_PAUSE).await,
                },
            }
        }
    }

    /// Ends with `Ok` of the log's fault, or `Err` of the connection's, which another connection can make good.
    async fn receive(self, arrival: Arrival, couriers: watch::Sender<()>) -> io::Result<io::Error> {
        let mut wire = Wire::new(within(CONNECT_WAIT, arrival).await?.0);
        if within(CONNECT_WAIT, wire.receive::<Token>()).await? != self.token {
            return Err(io::Error::other("it is another participant's courier"));
        }
        let _present = couriers.subscribe();
        loop {
            wire.send(&()).await?;
            let (parcel, inbox) = (within(SILENCE, wire.receive()).await?, self.clone());
            if let Err(fault) = spawn_blocking(move || inbox.open(parcel)).await? {
                return Ok(fault);
            }
        }
    }

    fn open(&self, Parcel { too_old, lost, messages }: Parcel) -> io::Result<()> {
        if lost > 0 {
            tracing::warn!("missed {}, which the group no longer keeps", counted(lost, "message"));
        }
        let new = self.log.lock().append(&messages)?;
        if let Some(screen) = self.screen.as_ref().filter(|_| too_old > 0 || !new.is_empty()) {
            let passed =
                (too_old > 0).then(|| format!("Skipped {} older than the threshold", counted(too_old, "message")));
            let lines =
                passed.into_iter().chain(new.iter().map(|message| format!("Received: {}", shown(&message.body))));
            // The log has them, whatever becomes of the terminal.
            let _ = screen.print(lines.fold(Report::new(), Report::line));
        }
        Ok(())
    }
}

/// Returns only if the coordinator will not have this participant back.
async fn keep_a_courier(couriers: &watch::Sender<()>, caller: &Mutex<Caller>, port: u16) -> Refusal {
    let mut warned = false;
    loop {
        couriers.closed().await;
        // A command that brings a courier or sends it away holds this lock until it is done.
        let mut caller = caller.lock().await;
        if !couriers.is_closed() {
            continue;
        }
        match caller.tell(Verb::Reconnect { port }).await {
            Err(refusal @ Refusal::Denied(_)) => return refusal,
            Err(refusal) if !std::mem::replace(&mut warned, true) => tracing::warn!("{refusal}; still trying"),
            Ok(_) if std::mem::take(&mut warned) => tracing::info!("the coordinator is back"),
            _ => {}
        }
        drop(caller);
        sleep(RETRY_PAUSE).await;
    }
}
