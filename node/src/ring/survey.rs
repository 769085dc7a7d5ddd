//! Asking servers what they hold. The question carries the asker's map, and the answer any newer one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use namering_common::frame::Channel;
use namering_common::map::{COPIES, GroupId, RingMap};
use namering_common::message::{Card, Refusal};
use namering_common::position::{Range, ServerId};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::roster::Roster;
use crate::net::peer::PeerRequest;
use crate::node::Node;
use crate::raft::Replica;
use crate::types::{LogId, ReplicaId};

const ANSWER_WAIT: Duration = Duration::from_millis(800);
/// Less patience for a server that was silent last time, so that one that hangs slows no one.
const SUSPECT_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    card: Card,
    map: Arc<RingMap>,
    extra: Extra,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Extra {
    Nothing,
    /// The addresses that the server knows, for an asker that cannot find the others.
    Cards,
    /// How many bytes each replica has in this range.
    Weigh(Range),
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub card: Card,
    newer_map: Option<Arc<RingMap>>,
    cards: Vec<Card>,
    pub max_memory_bytes: u64,
    storage_failed: bool,
    pub replicas: Vec<ReplicaReport>,
}

#[derive(Serialize, Deserialize)]
pub struct ReplicaReport {
    pub group: GroupId,
    pub id: ReplicaId,
    pub last_log: Option<LogId>,
    /// It has just confirmed that it leads.
    pub leads: bool,
    pub roster: Roster,
    pub names: u64,
    pub bytes: u64,
    pub weighed_bytes: u64,
    /// How many positions of the hand-off in progress it has let go.
    pub released: usize,
}

/// The answers of those who answered as the members that `map` lists.
pub struct Survey {
    pub map: Arc<RingMap>,
    pub reports: BTreeMap<ServerId, Report>,
}

impl Survey {
    pub fn copies(&self, group: GroupId) -> impl Iterator<Item = (ServerId, &ReplicaReport)> {
        let replicas =
            self.reports.iter().flat_map(|(&id, report)| report.replicas.iter().map(move |replica| (id, replica)));
        replicas.filter(move |(_, replica)| replica.group == group)
    }

    pub fn leader(&self, group: GroupId) -> Option<(ServerId, &ReplicaReport)> {
        self.copies(group).filter(|(_, replica)| replica.leads).max_by_key(|(_, replica)| replica.last_log)
    }

    /// The copy with the most of the log.
    pub fn best_copy(&self, group: GroupId) -> Option<(ServerId, &ReplicaReport)> {
        self.copies(group).max_by_key(|(_, replica)| replica.last_log)
    }

    /// The size of `group`. A follower may not yet have applied all of its log.
    pub fn bytes(&self, group: GroupId) -> u64 {
        let largest = || self.copies(group).map(|(_, copy)| copy.bytes).max().unwrap_or(0);
        self.leader(group).map_or_else(largest, |(_, leader)| leader.bytes)
    }

    pub fn is_up(&self, server: ServerId) -> bool {
        self.reports.contains_key(&server)
    }

    /// The report of `server`, unless its storage has failed.
    pub fn working(&self, server: ServerId) -> Option<&Report> {
        self.reports.get(&server).filter(|report| !report.storage_failed)
    }

    /// Members that should be working and are not.
    pub fn silent(&self) -> impl Iterator<Item = ServerId> {
        self.map.members.keys().copied().filter(|&id| self.is_silent(id))
    }

    pub fn is_silent(&self, server: ServerId) -> bool {
        self.map.members.get(&server).is_some_and(|member| member.disk.is_some()) && self.working(server).is_none()
    }

    /// Whether the voters that answered could not elect a leader among themselves.
    pub fn lacks_majority(&self, group: GroupId) -> bool {
        self.leader(group).is_none() && self.could_elect(group, |_| false) != Some(true)
    }

    /// Whether `group` would lack a majority even if every silent member but `gone` returned.
    pub fn is_lost_without(&self, group: GroupId, gone: ServerId) -> bool {
        let may_return = |server| server != gone && self.is_silent(server);
        self.leader(group).is_none()
            && !self.could_elect(group, may_return).unwrap_or_else(|| self.is_placed_on(group, may_return))
    }

    /// Counts the voters that answered or `may_return`. `None` if no copy says who votes.
    fn could_elect(&self, group: GroupId, may_return: impl Fn(ServerId) -> bool) -> Option<bool> {
        let roster = &self.best_copy(group)?.1.roster;
        let counts = |voter: &&ReplicaId| {
            let seat = roster.seats.get(voter).filter(|seat| self.map.member_on(seat.server, seat.disk).is_some());
            self.copies(group).any(|(_, copy)| copy.id == **voter) || seat.is_some_and(|seat| may_return(seat.server))
        };
        let has_majority = |voters: &Vec<ReplicaId>| 2 * voters.iter().filter(counts).count() > voters.len();
        (!roster.voters.is_empty()).then(|| roster.voters.iter().all(has_majority))
    }

    /// Whether, going by the map alone, `chosen` servers may be a majority of `group`.
    fn is_placed_on(&self, group: GroupId, chosen: impl Fn(ServerId) -> bool) -> bool {
        let Some((home, placement)) = self.map.home(group).zip(self.map.placement(group)) else { return false };
        let founder = self.map.foundings.get(&group).map(|founding| founding.disk);
        // A server that is marked down may or may not have been replaced, so it and its spare both count.
        let mut live = 0;
        let holders = self.map.clockwise(home).take_while(|(_, member)| {
            let has_place = live < COPIES;
            live += usize::from(member.hosts_replicas() && !member.down);
            has_place
        });
        2 * holders.filter(|&(id, _)| chosen(id)).count() > placement.voters
            || self.map.members.iter().any(|(&id, member)| chosen(id) && member.disk == founder)
    }
}

/// "server 5 is" or "servers 5, 9 are".
pub fn servers_are(ids: impl Iterator<Item = ServerId>) -> String {
    match &ids.map(|id| id.to_string()).collect::<Vec<_>>()[..] {
        [one] => format!("server {one} is"),
        many => format!("servers {} are", many.join(", ")),
    }
}

impl Node {
    pub async fn report(&self, Question { card, map, extra }: Question) -> Result<Report, Refusal> {
        self.identity.adopt(&map);
        let ours = self.member_map()?;
        self.identity.check_ring(Some(map.ring), Some(&card.address))?;
        self.identity.meet(&card)?;
        let running = self.replicas.running();
        let replicas = join_all(running.iter().map(|replica| describe(replica, &map, extra))).await;
        let cards = self.identity.read(|saved| match extra {
            Extra::Cards => saved.cards.values().cloned().collect(),
            _ => Vec::new(),
        });
        let newer_map = (ours.version > map.version).then_some(ours);
        let (max_memory_bytes, storage_failed) = (self.max_memory_bytes, self.replicas.has_fault());
        Ok(Report { card: self.identity.card(), newer_map, cards, max_memory_bytes, storage_failed, replicas })
    }

    /// Asks whoever is at `address`, and learns what it can from the answer.
    pub async fn question(&self, address: &str, map: &Arc<RingMap>, extra: Extra) -> Option<Report> {
        let (question, links) = (Question { card: self.identity.card(), map: map.clone(), extra }, &self.peers().links);
        if address == self.identity.address {
            return self.report(question).await.ok();
        }
        let wait = if links.is_suspect(address) { SUSPECT_WAIT } else { ANSWER_WAIT };
        let answer =
            timeout(wait, links.call::<Report>(address, Channel::Server, &PeerRequest::Survey(question))).await;
        if let Ok(Err(Refusal::OldDisk)) = answer {
            self.identity.halt_as_old_copy();
        }
        let report = answer.ok()?.ok()?;
        report.newer_map.iter().for_each(|map| self.identity.adopt(map));
        for card in &report.cards {
            let _ = self.identity.meet(card);
        }
        self.identity.meet(&report.card).ok().map(|()| report)
    }

    pub async fn survey_of(
        &self,
        map: Arc<RingMap>,
        servers: impl IntoIterator<Item = ServerId>,
        extra: Extra,
    ) -> Survey {
        let addresses: Vec<_> = servers.into_iter().filter_map(|id| self.identity.address_of(&map, id)).collect();
        let reports = join_all(addresses.iter().map(|address| self.question(address, &map, extra))).await;
        let members =
            reports.into_iter().flatten().filter(|report| map.member_on(report.card.id, report.card.disk).is_some());
        let reports = members.map(|report| (report.card.id, report)).collect();
        Survey { map, reports }
    }

    pub async fn survey_all(&self, map: Arc<RingMap>, extra: Extra) -> Survey {
        let members: Vec<_> = map.members.keys().copied().collect();
        self.survey_of(map, members, extra).await
    }

    /// Asks every member, and once more if that brought a newer map.
    pub async fn survey(&self) -> Result<Survey, Refusal> {
        let survey = self.survey_all(self.member_map()?, Extra::Nothing).await;
        let map = self.member_map()?;
        Ok(if map.version == survey.map.version { survey } else { self.survey_all(map, Extra::Nothing).await })
    }
}

async fn describe(replica: &Replica, map: &RingMap, extra: Extra) -> ReplicaReport {
    let leads =
        replica.raft.is_leader() && matches!(timeout(SUSPECT_WAIT / 2, replica.confirm_lead()).await, Ok(Ok(())));
    let (roster, last_log) = (Roster::of(replica), replica.last_log());
    let machine = replica.machine();
    let weighed_bytes = match extra {
        Extra::Weigh(range) => range.positions().map(|position| machine.slot(position).shelf.bytes() as u64).sum(),
        _ => 0,
    };
    let released = map.transfer.map_or(0, |transfer| {
        transfer.range.positions().filter(|&position| machine.slot(position).has_released(transfer.number)).count()
    });
    let (names, bytes) = (machine.names() as u64, machine.bytes() as u64);
    ReplicaReport {
        group: replica.group,
        id: replica.id,
        last_log,
        leads,
        roster,
        names,
        bytes,
        weighed_bytes,
        released,
    }
}
