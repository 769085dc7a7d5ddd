//! A participant: it joins and leaves the group, sends messages, and logs those that it receives.

mod caller;
mod commands;
mod inbox;
mod log;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use namering_client::{Sequence, TopicRejection};
use namering_common::host::Host;
use namering_common::limits::MAX_VALUE_BYTES;
use namering_common::message::Refusal;
use namering_shell::{Console, Failure};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use self::caller::Caller;
pub use self::commands::run_shell;
use self::inbox::Inbox;
use self::log::Log;
use crate::config::ParticipantConfig;
use crate::wire::{Answer, Request, Verb};

pub struct Participant {
    config: ParticipantConfig,
    callbacks: Arc<dyn Host>,
    /// Where to listen, if not at the address that the coordinator sees.
    pub bind: Option<IpAddr>,
    /// Where to show messages as they arrive.
    pub screen: Option<Console>,
    caller: Arc<Mutex<Caller>>,
    log: Option<Arc<parking_lot::Mutex<Log>>>,
    online: Option<Online>,
}

struct Online {
    port: u16,
    inbox: AbortOnDropHandle<()>,
}

impl Online {
    /// Returns once the port is free.
    async fn close(self) {
        self.inbox.abort();
        let _ = self.inbox.await;
    }
}

fn failure(refusal: Refusal) -> Failure {
    Failure { may_have_applied: matches!(refusal, Refusal::Unsure(_)), message: refusal.to_string() }
}

fn wrong_answer() -> Failure {
    Failure::unsure("the coordinator's answer does not fit the request")
}

impl Participant {
    /// `host` reaches the coordinator, and `callbacks` listens for it.
    pub fn new(config: ParticipantConfig, host: Arc<dyn Host>, callbacks: Arc<dyn Host>) -> Participant {
        let caller = Arc::new(Mutex::new(Caller::new(host, config.coordinator.clone(), config.id)));
        Participant { config, callbacks, bind: None, screen: None, caller, log: None, online: None }
    }

    /// Joins the group, and answers the port that messages will come to. Port 0 picks a free one.
    pub async fn register(&mut self, port: u16) -> Result<u16, Failure> {
        self.come_online(port, |port| Verb::Register { port }).await
    }

    pub async fn reconnect(&mut self, port: u16) -> Result<u16, Failure> {
        self.come_online(port, |port| Verb::Reconnect { port }).await
    }

    /// Returns once the message is durable.
    pub async fn send(&mut self, message: Bytes) -> Result<Sequence, Failure> {
        self.check_online()?;
        if message.len() > MAX_VALUE_BYTES {
            return Err(Failure::new(TopicRejection::MessageTooLong(message.len())));
        }
        match self.caller.lock().await.tell(Verb::Send(message)).await.map_err(failure)? {
            Answer::Sent { sequence } => Ok(sequence),
            _ => Err(wrong_answer()),
        }
    }

    /// This works without the coordinator too, for it takes a closed port for a disconnection.
    pub async fn disconnect(&mut self) -> Result<(), Failure> {
        self.check_online()?;
        let mut caller = self.caller.clone().lock_owned().await;
        let _ = caller.tell(Verb::Disconnect).await;
        self.go_offline().await;
        Ok(())
    }

    pub async fn deregister(&mut self) -> Result<(), Failure> {
        let mut caller = self.caller.clone().lock_owned().await;
        caller.tell(Verb::Deregister).await.map_err(failure)?;
        self.go_offline().await;
        Ok(())
    }

    fn port(&self) -> Option<u16> {
        self.online.as_ref().filter(|online| !online.inbox.is_finished()).map(|online| online.port)
    }

    fn check_online(&self) -> Result<(), Failure> {
        let offline = || Failure::new("this participant is not online; use `register PORT`, or `reconnect PORT`");
        self.port().map(drop).ok_or_else(offline)
    }

    async fn go_offline(&mut self) {
        if let Some(online) = self.online.take() {
            online.close().await;
        }
    }

    fn log(&mut self) -> io::Result<Arc<parking_lot::Mutex<Log>>> {
        let log = self
            .log
            .take()
            .map_or_else(|| Log::open(&self.config.log, self.config.id).map(|log| Arc::new(log.into())), Ok)?;
        Ok(self.log.insert(log).clone())
    }

    async fn come_online(&mut self, port: u16, verb: fn(u16) -> Verb) -> Result<u16, Failure> {
        if let Some(port) = self.port() {
            return Err(Failure::new(format!("this participant is already online, on port {port}")));
        }
        let log = self.log();
        let log =
            log.map_err(|error| Failure::new(format!("cannot use the log {}: {error}", self.config.log.display())))?;
        let mut caller = self.caller.lock().await;
        let Answer::At(seen_at) = caller.ask(&Request::WhereAmI).await.map_err(failure)? else {
            return Err(wrong_answer());
        };
        let address = SocketAddr::new(self.bind.unwrap_or(seen_at), port).to_string();
        let listener = self.callbacks.listen(&address).await;
        let listener = listener.map_err(|error| Failure::new(format!("cannot listen on {address}: {error}")))?;

        let port = listener.port();
        let inbox = Inbox { token: caller.token, log, screen: self.screen.clone() }.run(listener, self.caller.clone());
        let inbox = tokio::spawn(async {
            let cause = inbox.await;
            tracing::error!("this participant has gone offline: {cause}");
        });
        let online = Online { port, inbox: AbortOnDropHandle::new(inbox) };
        if let Err(refusal) = caller.tell(verb(port)).await {
            online.close().await;
            return Err(failure(refusal));
        }
        self.online = Some(online);
        Ok(port)
    }
}
