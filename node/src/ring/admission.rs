//! The directory's leader decides whether an entry, exit or eviction may start.
//!
//! `Busy` tells the asker to wait its turn, and `Denied` that the change must not happen.

use std::sync::Arc;

use namering_common::map::{DiskId, Founding, GroupId, Member, Phase, Placement, RingMap};
use namering_common::message::{Card, Refusal};
use namering_common::position::{Position, ServerId};
use serde::{Deserialize, Serialize};

use super::survey::{Extra, Survey, servers_are};
use crate::node::Node;

#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    /// `version` is that of the map on which the entrant walked to its place.
    Enter {
        card: Card,
        max_memory_bytes: u64,
        version: u64,
    },
    Exit {
        id: ServerId,
        disk: DiskId,
    },
    /// Each of `rebuilt` replaces a group that lost its majority.
    Evict {
        id: ServerId,
        rebuilt: Vec<(GroupId, Founding)>,
    },
}

fn denied<T>(reason: String) -> Result<T, Refusal> {
    Err(Refusal::Denied(reason))
}

impl Node {
    /// Returns a map in which `change` has started. Asking again changes nothing more.
    pub async fn admit(&self, change: Change) -> Result<Arc<RingMap>, Refusal> {
        let directory = self.replica(self.member_map()?.directory)?;
        directory.confirm_lead().await?;
        let Ok(_admitting) = self.admitting.try_lock() else {
            return Err(Refusal::Busy("another change is starting".into()));
        };
        let extra = |map: &RingMap| match &change {
            Change::Enter { card, .. } => Extra::Weigh(map.range(card.id)),
            _ => Extra::Nothing,
        };
        let survey = self.survey_for(&directory, extra).await?;
        let mut map = RingMap::clone(&survey.map);
        match change {
            Change::Enter { card, version, .. }
                if version != map.version && map.member_on(card.id, card.disk).is_none() =>
            {
                return Err(Refusal::Busy("the ring is changing".into()));
            }
            Change::Enter { card, max_memory_bytes, .. } => {
                enter(&mut map, &survey, &card, max_memory_bytes, self.host().random())?
            }
            Change::Exit { id, disk } => exit(&mut map, &survey, id, disk)?,
            Change::Evict { id, rebuilt } => {
                evict(&mut map, &survey, id)?;
                for (lost, founding) in rebuilt {
                    if map.placement(lost).is_some() && !survey.is_lost_without(lost, id) {
                        return denied(format!("an arc may regain its majority after all; run `evict {id}` again"));
                    }
                    replace_group(&mut map, lost, self.host().random(), founding);
                }
            }
        }
        if map == *survey.map { Ok(survey.map) } else { self.publish(&directory, map).await }
    }
}

pub fn replace_group(map: &mut RingMap, lost: GroupId, new: GroupId, founding: Founding) {
    let arcs = map.members.values_mut().map(|member| &mut member.group);
    if let Some(group) = arcs.chain([&mut map.directory]).find(|group| **group == lost) {
        *group = new;
        map.foundings.remove(&lost);
        map.foundings.insert(new, founding);
    }
}

fn enter(
    map: &mut RingMap,
    survey: &Survey,
    card: &Card,
    max_memory_bytes: u64,
    group: GroupId,
) -> Result<(), Refusal> {
    let Card { id, disk, .. } = *card;
    let (address, is_taker) = (card.address.clone(), map.transfer.is_some_and(|transfer| transfer.taker == id));
    let (redis_address, mut moved) = (card.redis_address.clone(), None);
    match map.members.get_mut(&id) {
        Some(member) if member.disk == Some(disk) => return Ok(()),
        Some(member) if member.phase == Phase::Leaving || (member.disk.is_none() && id != Position::BOOTSTRAP) => {
            return Err(wait_for(survey, id));
        }
        Some(member) if survey.is_up(id) || !(member.down || member.disk.is_none() || member.address == address) => {
            let remedy = if survey.is_up(id) { "choose another" } else { "to replace it, try again in a few seconds" };
            return denied(format!("ID {id} is taken by the server at {}; {remedy}", member.address));
        }
        Some(member) if member.phase == Phase::Entering && !is_taker => return Err(wait_for(survey, id)),
        // The member has lost its state, and comes back with new replicas.
        Some(member) => {
            if survey.map.groups().any(|(group, _)| survey.is_lost_without(group, id)) {
                return denied(format!(
                    "server {id} is in the ring with other stored state, without which an arc has no majority; \
                     start it with that state, or run `evict {id} --force` first"
                ));
            }
            if survey.map.groups().any(|(group, _)| survey.lacks_majority(group)) {
                return Err(down(survey.silent().filter(|&server| server != id)));
            }
            *member = Member { address, redis_address, disk: Some(disk), down: false, ..*member };
        }
        None => {
            take_turn(survey)?;
            let giver = map.members[&map.successor(id)].group;
            moved = Some((giver, group, survey.leader(giver).map_or(0, |(_, leader)| leader.weighed_bytes)));
            let phase = Phase::Entering;
            map.members.insert(id, Member { address, redis_address, disk: Some(disk), group, phase, down: false });
            map.foundings.insert(group, Founding { disk, from: None });
        }
    }
    let limit = |server| {
        if server == id { Some(max_memory_bytes) } else { survey.working(server).map(|report| report.max_memory_bytes) }
    };
    check_outcome(map, survey, moved, limit)
}

fn exit(map: &mut RingMap, survey: &Survey, id: ServerId, disk: DiskId) -> Result<(), Refusal> {
    let Some(&Member { phase, group, .. }) = map.member_on(id, disk) else { return Ok(()) };
    if id == Position::BOOTSTRAP {
        return denied("the bootstrap cannot leave the ring; it can close it down".into());
    }
    if matches!(phase, Phase::Exiting | Phase::Leaving) {
        return Ok(());
    }
    if !map.members.iter().any(|(&other, member)| other != id && member.hosts_replicas()) {
        return denied(format!(
            "server {id} is the last one, and its names have nowhere to go; have another server enter first"
        ));
    }
    take_turn(survey)?;
    let moved = Some((group, map.members[&map.successor(id)].group, survey.bytes(group)));
    map.members.entry(id).and_modify(|member| member.phase = Phase::Exiting);
    let mut afterwards = map.clone();
    afterwards.members.remove(&id);
    check_outcome(&afterwards, survey, moved, |server| survey.working(server).map(|report| report.max_memory_bytes))
}

pub fn evict(map: &mut RingMap, survey: &Survey, id: ServerId) -> Result<(), Refusal> {
    let Some(member) = map.members.get_mut(&id) else { return denied(format!("there is no server {id} in the ring")) };
    if survey.is_up(id) {
        return denied(format!("server {id} still answers; type `exit` there, or stop it first"));
    }
    (member.disk, member.down) = (None, true);
    Ok(())
}

/// Changes run one at a time, and only while every group has a leader.
fn take_turn(survey: &Survey) -> Result<(), Refusal> {
    match survey.map.changing() {
        Some(other) => Err(wait_for(survey, other)),
        None if survey.map.groups().all(|(group, _)| survey.leader(group).is_some()) => Ok(()),
        None => Err(stuck(survey).unwrap_or(Refusal::Busy("an arc is electing its leader".into()))),
    }
}

fn wait_for(survey: &Survey, other: ServerId) -> Refusal {
    stuck(survey).unwrap_or(Refusal::Busy(format!("server {other} is still entering or leaving")))
}

/// Why the ring cannot change, if it is for want of servers.
pub fn stuck(survey: &Survey) -> Option<Refusal> {
    let lost = survey.silent().next().is_some() && survey.map.groups().any(|(group, _)| survey.lacks_majority(group));
    if lost {
        return Some(down(survey.silent()));
    }
    // A group that still has a majority cannot change to voters that have none.
    let mut placements = survey.map.groups().filter_map(|(group, _)| survey.map.placement(group));
    placements.find_map(|placement| check_voters(&placement, |server| survey.is_silent(server)).err())
}

fn check_voters(placement: &Placement, is_silent: impl Fn(ServerId) -> bool) -> Result<(), Refusal> {
    let silent = || placement.servers.iter().take(placement.voters).copied().filter(|&server| is_silent(server));
    if 2 * silent().count() >= placement.voters { Err(down(silent())) } else { Ok(()) }
}

/// Not `Denied`, because a server that is only restarting will be back before the asker gives up.
fn down(servers: impl Iterator<Item = ServerId>) -> Refusal {
    Refusal::Unavailable(format!(
        "{} down, and an arc would have no majority; start what is down, or remove it with `evict ID`",
        servers_are(servers)
    ))
}

/// Checks that in `map` every group has a live majority and every server has room.
/// `moved` is the bytes that go from one group to another, and `limit` is `None` for a silent server.
fn check_outcome(
    map: &RingMap,
    survey: &Survey,
    moved: Option<(GroupId, GroupId, u64)>,
    limit: impl Fn(ServerId) -> Option<u64>,
) -> Result<(), Refusal> {
    let mut needs = std::collections::BTreeMap::<ServerId, u64>::new();
    for (group, placement) in map.groups().filter_map(|(group, _)| Some((group, map.placement(group)?))) {
        check_voters(&placement, |server| limit(server).is_none())?;
        let bytes = survey.bytes(group);
        let bytes = match moved {
            Some((from, _, moving)) if from == group => bytes.saturating_sub(moving),
            Some((_, to, moving)) if to == group => bytes + moving,
            _ => bytes,
        };
        placement.servers.iter().for_each(|&server| *needs.entry(server).or_default() += bytes);
    }
    needs.into_iter().try_for_each(|(server, needed)| check_room(survey, server, needed, limit(server)))
}

pub fn check_room(
    survey: &Survey,
    server: ServerId,
    needed_bytes: u64,
    limit_bytes: Option<u64>,
) -> Result<(), Refusal> {
    // A server whose share stays the same is never refused. A copy that it is about to drop is no part of its share.
    let is_placed = |group| survey.map.placement(group).is_some_and(|placement| placement.servers.contains(&server));
    let share = survey.map.groups().map(|(group, _)| group).filter(|&group| is_placed(group));
    let held_bytes: u64 = share.map(|group| survey.bytes(group)).sum();
    match limit_bytes {
        Some(limit) if needed_bytes > limit.max(held_bytes) => denied(format!(
            "the data would not fit: server {server} would hold {needed_bytes} bytes, and its --max-memory is {limit}"
        )),
        _ => Ok(()),
    }
}
