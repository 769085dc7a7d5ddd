//! A participant's requests to the coordinator.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use namering_common::address::Address;
use namering_common::host::Host;
use namering_common::message::Refusal;
use tokio::time::Instant;

use crate::config::MemberId;
use crate::wire::{Answer, CONNECT_WAIT, IDLE, Request, Token, Verb, Wire, within};

/// The ring gives up on a request sooner, so that its reason can be passed on.
const ANSWER_WAIT: Duration = Duration::from_secs(12);

pub struct Caller {
    host: Arc<dyn Host>,
    coordinator: Address,
    id: MemberId,
    pub token: Token,
    /// With the time of its last use.
    wire: Option<(Wire, Instant)>,
}

impl Caller {
    pub fn new(host: Arc<dyn Host>, coordinator: Address, id: MemberId) -> Caller {
        Caller { token: host.random(), host, coordinator, id, wire: None }
    }

    pub async fn tell(&mut self, verb: Verb) -> Result<Answer, Refusal> {
        self.ask(&Request::Member { id: self.id, token: self.token, verb }).await
    }

    pub async fn ask(&mut self, request: &Request) -> Result<Answer, Refusal> {
        let coordinator = self.coordinator.clone();
        let mut wire = self
            .connection()
            .await
            .map_err(|error| Refusal::Unavailable(format!("cannot reach the coordinator at {coordinator}: {error}")))?;
        let answer = wire.ask(request, ANSWER_WAIT).await.map_err(|error| match request {
            Request::WhereAmI => Refusal::Unavailable(format!(
                "no coordinator answers at {coordinator} ({error}); check the address, and any --credentials"
            )),
            Request::Member { .. } => Refusal::Unsure(format!("lost the coordinator before it answered: {error}")),
        })?;
        self.wire = Some((wire, Instant::now()));
        answer
    }

    /// A request on a connection that has closed would have an unknown outcome, so a doubtful one is not reused.
    async fn connection(&mut self) -> io::Result<Wire> {
        if let Some((mut wire, used)) = self.wire.take()
            && used.elapsed() < IDLE / 2
            && wire.broken().now_or_never().is_none()
        {
            return Ok(wire);
        }
        Ok(Wire::new(within(CONNECT_WAIT, self.host.connect(&self.coordinator.to_string())).await?))
    }
}
