//! Who is in a group, and how that compares with the map.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use namering_common::map::{Placement, RingMap};
use namering_common::position::ServerId;
use serde::{Deserialize, Serialize};

use crate::raft::{Follower, Replica};
use crate::types::{LogId, ReplicaId, Seat};

const HEARD_WITHIN: Duration = Duration::from_millis(500);

/// The members of a group, as one replica sees them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Roster {
    pub seats: BTreeMap<ReplicaId, Seat>,
    /// Two sets while the voters change.
    pub voters: Vec<Vec<ReplicaId>>,
    /// Alive and caught up. Only a leader knows.
    pub current: BTreeSet<ReplicaId>,
    /// The entry that made these the members is committed, and the voters are not changing.
    pub firm: bool,
    gone: BTreeSet<ReplicaId>,
    pub(super) made_by: Option<LogId>,
}

impl Roster {
    pub fn of(replica: &Replica) -> Roster {
        let recently_applied = replica.recently_applied();
        let mut followers = replica.followers.lock();
        replica.metrics(|metrics| {
            let members = &metrics.membership_config;
            let made_by = *members.log_id();
            let seats: BTreeMap<_, _> = members.nodes().map(|(&id, &seat)| (id, seat)).collect();
            followers.retain(|id, _| seats.contains_key(id));
            let is_current = |id: &ReplicaId, Follower { vitals, heard, .. }: &Follower| {
                let matched = metrics.replication.as_ref().and_then(|replication| *replication.get(id)?);
                heard.is_some_and(|heard| heard.elapsed() < HEARD_WITHIN)
                    && !vitals.stopping
                    && matched >= made_by
                    && vitals.applied >= recently_applied
            };
            let current = followers.iter().filter(|(id, follower)| is_current(id, follower)).map(|(&id, _)| id);
            let voters: Vec<Vec<_>> =
                members.membership().get_joint_config().iter().map(|set| set.iter().copied().collect()).collect();
            Roster {
                seats,
                firm: voters.len() == 1 && metrics.last_applied >= made_by,
                voters,
                current: current.chain([replica.id]).collect(),
                gone: followers.iter().filter(|(_, follower)| follower.gone).map(|(&id, _)| id).collect(),
                made_by,
            }
        })
    }

    pub fn votes(&self, replica: ReplicaId) -> bool {
        self.voters.iter().flatten().any(|&voter| voter == replica)
    }

    /// The replica on the disk that `server` has now.
    pub fn replica_at(&self, map: &RingMap, server: ServerId) -> Option<ReplicaId> {
        let mut seats = self.seats.iter().filter(|(id, seat)| seat.server == server && !self.gone.contains(id));
        seats.find(|(_, seat)| map.member_on(server, seat.disk).is_some()).map(|(&id, _)| id)
    }

    /// Every voter that the map wants, and that is not down, votes and is caught up.
    pub fn is_strong(&self, map: &RingMap, placement: &Placement) -> bool {
        let mut wanted = placement.servers[..placement.voters.min(placement.servers.len())]
            .iter()
            .filter(|server| !map.members[server].down);
        self.firm
            && wanted.all(|&server| {
                self.replica_at(map, server).is_some_and(|id| self.votes(id) && self.current.contains(&id))
            })
    }

    /// The group is exactly as placed, and every copy is caught up.
    pub fn is_complete(&self, map: &RingMap, placement: &Placement) -> bool {
        let as_placed = |(index, &server)| {
            self.replica_at(map, server)
                .is_some_and(|id| self.current.contains(&id) && self.votes(id) == (index < placement.voters))
        };
        self.firm && self.seats.len() == placement.servers.len() && placement.servers.iter().enumerate().all(as_placed)
    }

    /// The voters to change to, if they differ from today's and are ready.
    pub(super) fn better_voters(&self, map: &RingMap, placement: &Placement) -> Option<BTreeSet<ReplicaId>> {
        let today: BTreeSet<_> = self.voters.iter().flatten().copied().collect();
        let wanted = || placement.servers.iter().take(placement.voters);
        let usable = |server| self.replica_at(map, server).filter(|id| today.contains(id) || self.current.contains(id));
        let mut voters: BTreeSet<_> = wanted().filter_map(|&server| usable(server)).collect();
        if voters.len() < placement.voters {
            // Wait for a newcomer that is catching up. One that is down must not keep a leaver in.
            let staying = |id: &&ReplicaId| {
                let server = self.seats[id].server;
                self.replica_at(map, server) == Some(**id) && map.members[&server].hosts_replicas()
            };
            let awaited = wanted().any(|&server| usable(server).is_none() && !map.members[&server].down);
            if awaited || today.iter().all(|id| staying(&id)) {
                return None;
            }
            voters.extend(today.iter().filter(staying));
        }
        let alive = voters.intersection(&self.current).count();
        (voters != today && 2 * alive > voters.len()).then_some(voters)
    }

    /// The first voter in the placement that could lead now.
    pub(super) fn best_leader(
        &self,
        map: &RingMap,
        placement: &Placement,
        except: Option<ReplicaId>,
    ) -> Option<ReplicaId> {
        let placed = placement.servers.iter().filter_map(|&server| self.replica_at(map, server));
        placed
            .chain(self.current.iter().copied())
            .find(|&id| self.votes(id) && self.current.contains(&id) && Some(id) != except)
    }
}

/// Whether `replica` leads, or just did, while another voter could take over.
pub fn has_heir(replica: &Replica) -> bool {
    let roster = Roster::of(replica);
    replica.metrics(|metrics| metrics.current_leader.is_none_or(|leader| leader == replica.id))
        && roster.current.iter().any(|&id| id != replica.id && roster.votes(id))
}
