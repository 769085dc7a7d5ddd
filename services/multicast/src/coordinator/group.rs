//! The rules of membership. Who is a member is in the ring; who is online is known only here.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use namering_client::{Client, Error, Retention, Start};
use namering_common::host::Host;
use namering_common::message::Refusal;
use tokio::sync::Mutex;

use super::courier::{Courier, call_on};
use crate::config::MemberId;
use crate::wire::{Answer, Token, Verb};

/// Locked while one of the member's requests is answered, so that a slow member delays only itself.
type Seat = Arc<Mutex<Option<Courier>>>;

pub struct Group {
    client: Client,
    topic: String,
    threshold: Duration,
    callbacks: Arc<dyn Host>,
    seats: parking_lot::Mutex<BTreeMap<MemberId, Seat>>,
}

fn refusal(error: Error) -> Refusal {
    match error {
        Error::Unavailable(_) => Refusal::Unavailable(error.to_string()),
        Error::OutcomeUnknown(_) => Refusal::Unsure(error.to_string()),
        Error::Rejected(_) | Error::Denied(_) => Refusal::Denied(error.to_string()),
    }
}

impl Group {
    /// Creates `topic` unless it exists. `callbacks` connects to members.
    pub async fn open(
        client: Client,
        topic: String,
        threshold: Duration,
        callbacks: Arc<dyn Host>,
    ) -> anyhow::Result<Group> {
        client.ensure_topic(&topic, Retention::default()).await?;
        let is_volatile = client.topic(&topic).await?.retention == Retention::Volatile;
        anyhow::ensure!(
            !is_volatile,
            "the topic {topic} is volatile, so it cannot keep messages; choose another --group"
        );
        Ok(Group { client, topic, threshold, callbacks, seats: Default::default() })
    }

    fn seat(&self, id: MemberId) -> Seat {
        let mut seats = self.seats.lock();
        if !seats.contains_key(&id) {
            let is_taken =
                |seat: &Seat| seat.try_lock().is_ok_and(|courier| courier.as_ref().is_some_and(Courier::is_alive));
            seats.retain(|_, seat| Arc::strong_count(seat) > 1 || is_taken(seat));
        }
        seats.entry(id).or_default().clone()
    }

    pub(super) async fn answer(&self, id: MemberId, token: Token, verb: Verb, peer: IpAddr) -> Result<Answer, Refusal> {
        let mut seat = self.seat(id).lock_owned().await;
        seat.take_if(|courier| !courier.is_alive());
        if seat.as_ref().is_some_and(|courier| courier.token != token) {
            return Err(Refusal::Denied(format!("the ID {id} is taken by another participant, which is online")));
        }
        let is_member = seat.is_some() || self.is_subscriber(id).await?;
        match verb {
            Verb::Register { .. } if is_member => {
                let remedy = "if it is yours, use `reconnect PORT`, or `deregister` first";
                return Err(Refusal::Denied(format!("the ID {id} is taken by a member that is offline; {remedy}")));
            }
            Verb::Reconnect { .. } | Verb::Disconnect | Verb::Deregister | Verb::Send(_) if !is_member => {
                return Err(Refusal::Denied(format!("the ID {id} is not registered; use `register PORT`")));
            }
            Verb::Register { port } | Verb::Reconnect { port } => {
                *seat = None;
                *seat = Some(self.dispatch_courier(id, token, SocketAddr::new(peer, port)).await?);
            }
            Verb::Disconnect => self.recall(seat.take()).await,
            Verb::Deregister => {
                self.recall(seat.take()).await;
                self.client.unsubscribe(&self.topic, id.to_string()).await.map_err(refusal)?;
                tracing::info!("member {id} has deregistered");
            }
            Verb::Send(message) => {
                let sequence = self.client.publish(&self.topic, message).await.map_err(refusal)?.value;
                return Ok(Answer::Sent { sequence });
            }
        }
        Ok(Answer::Done)
    }

    async fn is_subscriber(&self, id: MemberId) -> Result<bool, Refusal> {
        let (subscribers, name) = (self.client.subscribers(&self.topic).await.map_err(refusal)?, id.to_string());
        Ok(subscribers.iter().any(|subscriber| subscriber.name == name))
    }

    /// The member is reached first, so that one who cannot be reached is not registered.
    async fn dispatch_courier(&self, id: MemberId, token: Token, address: SocketAddr) -> Result<Courier, Refusal> {
        let unreachable = |error| Refusal::Unavailable(format!("the coordinator cannot reach {address}: {error}"));
        let wire = call_on(&*self.callbacks, address, token).await.map_err(unreachable)?;
        let subscription = self.client.subscribe(&self.topic, id.to_string(), Start::Now).await.map_err(refusal)?;
        let threshold_ms = self.threshold.as_millis().try_into().unwrap_or(u64::MAX);
        tracing::info!("member {id} is online at {address}");
        Ok(Courier::start(id, token, wire, subscription, self.callbacks.now_ms().saturating_sub(threshold_ms)))
    }

    /// A member that leaves in good order first gets what was sent while it was online.
    async fn recall(&self, courier: Option<Courier>) {
        if let Some(courier) = courier
            && let Ok(topic) = self.client.topic(&self.topic).await
        {
            courier.finish(topic.next).await;
        }
    }
}
