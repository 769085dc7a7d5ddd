//! The ring as the `ring` command shows it.

use namering_common::message::{Refusal, RingStatus, ServerStatus, TransferStatus};

use super::survey::Survey;
use crate::node::Node;

impl Node {
    pub async fn status(&self) -> Result<RingStatus, Refusal> {
        let survey = self.survey().await?;
        let map = &survey.map;
        let servers = map.members.iter().map(|(&id, member)| {
            let leader = survey.leader(member.group);
            let copies = leader.into_iter().flat_map(|(_, leader)| {
                leader.roster.current.iter().filter_map(|replica| Some(leader.roster.seats.get(replica)?.server))
            });
            let mut copies: Vec<_> = copies.filter(|&server| survey.is_up(server)).collect();
            copies.sort_by_key(|&server| id.steps_to(server));
            ServerStatus {
                id,
                address: self.identity.address_of(map, id).unwrap_or_else(|| member.address.clone()),
                up: survey.is_up(id),
                evicted: member.disk.is_none(),
                phase: member.phase,
                range: map.range(id),
                names: leader.or(survey.best_copy(member.group)).map(|(_, copy)| copy.names),
                leader: leader.map(|(server, _)| server),
                copies,
            }
        });
        let transfer = map.transfer.map(|transfer| {
            let released = survey.copies(map.members[&transfer.giver].group).map(|(_, copy)| copy.released);
            let positions_moved = released.max().unwrap_or(0);
            TransferStatus { giver: transfer.giver, taker: transfer.taker, range: transfer.range, positions_moved }
        });
        Ok(RingStatus { healthy: survey.is_healthy(), servers: servers.collect(), transfer })
    }
}

impl Survey {
    /// Every group is led by its first server and fully copied, and no change is in progress.
    /// An evicted bootstrap's place does not count against this.
    pub fn is_healthy(&self) -> bool {
        let is_sound = |(group, _)| {
            self.leader(group).zip(self.map.placement(group)).is_some_and(|((server, leader), placement)| {
                placement.servers.first() == Some(&server) && leader.roster.is_complete(&self.map, &placement)
            })
        };
        self.map.changing().is_none()
            && self.silent().next().is_none()
            && self.map.members.values().all(|member| !member.down || member.disk.is_none())
            && self.map.groups().all(is_sound)
    }
}
