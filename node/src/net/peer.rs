//! What servers ask of each other, and how they reach each other.

use std::sync::Arc;
use std::time::Duration;

use namering_common::frame::Channel;
use namering_common::link::Links;
use namering_common::map::{DiskId, GroupId, RingMap};
use namering_common::message::Refusal;
use namering_common::position::ServerId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::identity::Identity;
use crate::raft::RaftCall;
use crate::ring::admission::Change;
use crate::ring::survey::Question;
use crate::state::HandOff;
use crate::types::{ReplicaId, Seat};

const CALL_WAIT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub enum PeerRequest {
    /// `Denied` means that the server has no such replica.
    Raft { group: GroupId, replica: ReplicaId, disk: DiskId, call: Box<RaftCall> },
    /// Answered with a `Report`.
    Survey(Question),
    /// Asks for a replica of `group`, and is answered with its ID.
    Host { map: Arc<RingMap>, group: GroupId, disk: DiskId },
    /// For the leader of `group`. Answered with `Applied`.
    HandOff { group: GroupId, number: u64, step: HandOff },
    /// For the directory's leader. Answered with the map that has the change.
    Change(Change),
    /// From the bootstrap as it closes the ring down: exit, then end.
    Close,
}

pub struct Peers {
    pub identity: Arc<Identity>,
    pub links: Links,
}

impl Peers {
    /// Whether `server` is another member, and the last connection to it failed.
    pub fn is_suspect(&self, server: ServerId) -> bool {
        let map = self.identity.map().filter(|_| server != self.identity.id);
        map.and_then(|map| self.identity.address_of(&map, server))
            .is_some_and(|address| self.links.is_suspect(&address))
    }

    pub async fn call<R: DeserializeOwned>(
        &self,
        map: &RingMap,
        server: ServerId,
        request: &PeerRequest,
    ) -> Result<R, Refusal> {
        let address = self.identity.address_of(map, server).ok_or_else(|| gone(server))?;
        let reply = timeout(CALL_WAIT, self.links.call(&address, Channel::Server, request)).await;
        reply.unwrap_or_else(|_| Err(Refusal::Unsure(format!("server {server} is too slow"))))
    }

    /// Waits for as long as the server shows life.
    pub async fn call_seat<R: DeserializeOwned>(&self, seat: Seat, request: &PeerRequest) -> Result<R, Refusal> {
        let map = self.identity.map().filter(|map| map.member_on(seat.server, seat.disk).is_some());
        let address =
            map.and_then(|map| self.identity.address_of(&map, seat.server)).ok_or_else(|| gone(seat.server))?;
        self.links.call(&address, Channel::Server, request).await
    }

    /// Tries the servers that may lead `group`, each once, following their redirections.
    pub async fn call_leader<R: DeserializeOwned>(
        &self,
        map: &RingMap,
        group: GroupId,
        request: &PeerRequest,
    ) -> Result<R, Refusal> {
        let servers = map.home(group).into_iter().flat_map(|home| map.clockwise(home));
        let mut untried: Vec<_> = servers.filter(|(_, member)| member.disk.is_some()).map(|(id, _)| id).collect();
        // A server that hangs costs a second, so those that failed lately come last.
        untried.sort_by_cached_key(|id| map.members[id].down);
        let (mut cause, mut unsure) = (None, false);
        while !untried.is_empty() {
            match self.call(map, untried.remove(0), request).await {
                Err(Refusal::Redirect(leader)) => {
                    untried.sort_by_key(|&id| id != leader);
                    cause.get_or_insert(Refusal::Redirect(leader));
                }
                Err(refusal @ (Refusal::Unavailable(_) | Refusal::Unsure(_))) => {
                    unsure |= matches!(refusal, Refusal::Unsure(_));
                    cause.get_or_insert(refusal);
                }
                settled => return settled,
            }
        }
        Err(Refusal::Unavailable(cause.map_or("the group is gone".into(), |cause| cause.to_string())).unsure_if(unsure))
    }
}

fn gone(server: ServerId) -> Refusal {
    Refusal::Unavailable(format!("server {server} is not in the ring"))
}
