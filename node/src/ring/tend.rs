//! A group's leader moves the group, a step at a time, to where the map places it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use namering_common::map::{Phase, RingMap};
use namering_common::message::Refusal;
use openraft::{ChangeMembers, Precondition};
use tokio::time::timeout;

use super::roster::Roster;
use crate::net::peer::PeerRequest;
use crate::node::Node;
use crate::raft::Replica;
use crate::state::{Applied, Command};
use crate::types::{ReplicaId, Seat};

const CHANGE_WAIT: Duration = Duration::from_secs(2);

impl Node {
    /// Takes the next step for a group that this server leads. True when there is nothing to wait for.
    pub async fn tend(self: &Arc<Node>, replica: &Replica, map: &Arc<RingMap>) -> Result<bool, Refusal> {
        let Some(placement) = map.placement(replica.group) else { return Ok(true) };
        let roster = Roster::of(replica);
        let change = async |change: ChangeMembers<ReplicaId, Seat>| {
            change_members(replica, map, &roster, change).await.map(|()| false)
        };

        if let [_, voters] = &roster.voters[..] {
            return change(ChangeMembers::ReplaceAllVoters(voters.iter().copied().collect())).await;
        }
        let stopping = self.surroundings.stopping.load(Relaxed).then_some(replica.id);
        if let Some(heir) = roster.best_leader(map, &placement, stopping).filter(|&heir| heir != replica.id) {
            let _ = replica.raft.trigger().transfer_leader(heir).await;
            return Ok(false);
        }
        if let Some(voters) = roster.better_voters(map, &placement) {
            return change(ChangeMembers::ReplaceAllVoters(voters)).await;
        }
        let placed: BTreeSet<_> =
            placement.servers.iter().filter_map(|&server| roster.replica_at(map, server)).collect();
        let surplus = roster.seats.keys().filter(|&&id| !placed.contains(&id) && !roster.votes(id) && id != replica.id);
        let surplus: BTreeSet<_> = surplus.copied().collect();
        if !surplus.is_empty() {
            return change(ChangeMembers::RemoveNodes(surplus)).await;
        }
        let mut learners = BTreeMap::new();
        for &server in placement.servers.iter().filter(|&&server| roster.replica_at(map, server).is_none()) {
            let member = &map.members[&server];
            // A copy of the giver's arc made now would include what the entrant is about to be given. Only a copy
            // that will not vote can wait.
            let will_vote = placement.servers.iter().take(placement.voters).any(|&voter| voter == server);
            let is_early = member.phase == Phase::Entering && !will_vote;
            let Some(disk) = member.disk.filter(|_| !member.down && !is_early) else { continue };
            let request = PeerRequest::Host { map: map.clone(), group: replica.group, disk };
            if let Ok(id) = self.peers().call(map, server, &request).await {
                learners.insert(id, Seat { server, disk });
            }
        }
        if !learners.is_empty() {
            return change(ChangeMembers::AddNodes(learners)).await;
        }
        Ok(roster.is_complete(map, &placement))
    }
}

async fn change_members(
    replica: &Replica,
    map: &RingMap,
    roster: &Roster,
    change: ChangeMembers<ReplicaId, Seat>,
) -> Result<(), Refusal> {
    // A leader whose map is older than its predecessor's must not undo that one's work.
    let fenced = replica.machine().fence == map.version;
    if !fenced && !matches!(replica.propose(Command::Fence { map_version: map.version }).await?, Applied::Done) {
        return Err(Refusal::Busy("this server's map is out of date".into()));
    }
    let unchanged = Precondition::LastMembershipLogId { last_membership_log_id: roster.made_by };
    match timeout(CHANGE_WAIT, replica.raft.change_membership_if(change, true, [unchanged])).await {
        Ok(Ok(_)) => Ok(()),
        _ => Err(Refusal::Unsure("the change of members did not finish".into())),
    }
}
