//! The ring map: who the servers are, and from that, who should hold what.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::position::{Position, Range, ServerId};

pub const COPIES: usize = 3;

// These are random, so none is ever used twice.
pub type RingId = u64;
pub type GroupId = u64;
/// Names one server's stored state. A server that loses its state gets another.
pub type DiskId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RingMap {
    pub ring: RingId,
    pub version: u64,
    pub directory: GroupId,
    pub members: BTreeMap<ServerId, Member>,
    pub transfer: Option<Transfer>,
    /// Groups that are new, until they reach full strength.
    pub foundings: BTreeMap<GroupId, Founding>,
    /// The latest servers to exit or to have their entry undone. Any other that is not listed was removed.
    pub exits: Vec<DiskId>,
}

/// Names the one replica that starts a group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Founding {
    pub disk: DiskId,
    /// The group, now without a majority, whose copy on that disk it starts from.
    pub from: Option<GroupId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub address: String,
    /// Where cluster-aware Redis clients reach it, if it serves them.
    pub redis_address: Option<String>,
    /// `None` once the server is evicted. Its arc lives on at the other servers.
    pub disk: Option<DiskId>,
    pub group: GroupId,
    pub phase: Phase,
    /// Silent for long enough that another server has taken its place in each group.
    pub down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Its group is gathering strength or receiving its arc.
    Entering,
    Serving,
    /// Its arc is moving, or waiting to move, to its successor.
    Exiting,
    /// It has no arc or group any more, and is being taken out of the other groups.
    Leaving,
}

/// The hand-off in progress.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// Higher than that of any earlier hand-off.
    pub number: u64,
    pub giver: ServerId,
    pub taker: ServerId,
    pub range: Range,
}

/// Where a group's replicas belong.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// The one that should lead comes first.
    pub servers: Vec<ServerId>,
    /// How many of them vote; the rest learn.
    pub voters: usize,
}

impl Member {
    pub fn owns_arc(&self) -> bool {
        matches!(self.phase, Phase::Serving | Phase::Exiting)
    }

    pub fn hosts_replicas(&self) -> bool {
        self.disk.is_some() && self.phase != Phase::Leaving
    }
}

impl RingMap {
    /// Every member once, starting at `from`.
    pub fn clockwise(&self, from: Position) -> impl DoubleEndedIterator<Item = (ServerId, &Member)> {
        self.members.range(from..).chain(self.members.range(..from)).map(|(&id, member)| (id, member))
    }

    /// The server whose arc covers `position`. It changes when a hand-off ends.
    pub fn owner(&self, position: Position) -> ServerId {
        self.clockwise(position).find(|(_, member)| member.owns_arc()).map_or(Position::BOOTSTRAP, |(id, _)| id)
    }

    pub fn successor(&self, id: ServerId) -> ServerId {
        self.owner(id.next())
    }

    pub fn predecessor(&self, id: ServerId) -> ServerId {
        self.clockwise(id).rfind(|(_, member)| member.owns_arc()).map_or(Position::BOOTSTRAP, |(id, _)| id)
    }

    /// The arc that `id` has, or would have if it entered.
    pub fn range(&self, id: ServerId) -> Range {
        Range { after: self.predecessor(id), last: id }
    }

    /// The member `id`, if it is the one that stores its state on `disk`.
    pub fn member_on(&self, id: ServerId, disk: DiskId) -> Option<&Member> {
        self.members.get(&id).filter(|member| member.disk == Some(disk))
    }

    /// Every group, with the server at which its placement starts.
    pub fn groups(&self) -> impl Iterator<Item = (GroupId, ServerId)> {
        let arcs = self.members.iter().filter(|(_, member)| member.phase != Phase::Leaving);
        std::iter::once((self.directory, Position::BOOTSTRAP)).chain(arcs.map(|(&id, member)| (member.group, id)))
    }

    /// Where the placement of `group` starts. `None` for a group that the ring no longer has.
    pub fn home(&self, group: GroupId) -> Option<ServerId> {
        self.groups().find(|&(id, _)| id == group).map(|(_, home)| home)
    }

    pub fn placement(&self, group: GroupId) -> Option<Placement> {
        let home = self.home(group)?;
        let hosts = || self.clockwise(home).filter(|(_, member)| member.hosts_replicas());
        if hosts().nth(COPIES - 1).is_none() {
            return Some(Placement { servers: hosts().map(|(id, _)| id).collect(), voters: 1 });
        }
        // Servers that are down fill the places that no live one can, so a timeout never shrinks a group.
        let (live, down) = (hosts().filter(|(_, member)| !member.down), hosts().filter(|(_, member)| member.down));
        Some(Placement { servers: live.chain(down).take(COPIES).map(|(id, _)| id).collect(), voters: COPIES })
    }

    /// A server whose entry, exit or eviction is unfinished.
    pub fn changing(&self) -> Option<ServerId> {
        self.members.iter().find(|(_, member)| member.phase != Phase::Serving).map(|(&id, _)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u16) -> ServerId {
        number.try_into().unwrap()
    }

    /// Each arc's group is numbered as its owner.
    fn ring(ids: &[u16], down: &[u16]) -> RingMap {
        let member = |number: u16| Member {
            address: String::new(),
            redis_address: None,
            disk: Some(1),
            group: number.into(),
            phase: Phase::Serving,
            down: down.contains(&number),
        };
        let members = ids.iter().map(|&number| (id(number), member(number))).collect();
        RingMap {
            ring: 1,
            version: 1,
            directory: 5000,
            members,
            transfer: None,
            foundings: BTreeMap::new(),
            exits: Vec::new(),
        }
    }

    fn placed(map: &RingMap, group: GroupId) -> (Vec<u16>, usize) {
        let placement = map.placement(group).unwrap();
        (placement.servers.into_iter().map(u16::from).collect(), placement.voters)
    }

    #[test]
    fn a_server_owns_the_arc_that_ends_at_it() {
        let map = ring(&[0, 300, 600], &[]);
        for (position, owner) in [(0, 0), (1, 300), (300, 300), (301, 600), (601, 0), (1023, 0)] {
            assert_eq!(map.owner(id(position)), id(owner));
        }
        assert_eq!(map.range(id(0)).to_string(), "[601, 1023] and 0");
        assert_eq!(map.range(id(450)).to_string(), "[301, 450]");
        assert_eq!(ring(&[0], &[]).range(id(0)), Range::WHOLE);
    }

    #[test]
    fn a_spare_replaces_a_server_that_is_down_but_voters_never_shrink() {
        assert_eq!(placed(&ring(&[0, 250, 500, 750], &[500]), 250), (vec![250, 750, 0], 3));
        assert_eq!(placed(&ring(&[0, 250, 500], &[250]), 250), (vec![500, 0, 250], 3));
    }

    #[test]
    fn in_a_ring_of_two_only_the_owner_votes_even_when_down() {
        assert_eq!(placed(&ring(&[0, 300], &[300]), 300), (vec![300, 0], 1));
        assert_eq!(placed(&ring(&[0, 300], &[]), 5000), (vec![0, 300], 1));
    }
}
