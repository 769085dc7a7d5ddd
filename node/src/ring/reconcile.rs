//! The loop of the directory's leader: compare the map with what exists, and write the next map.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use namering_common::map::{GroupId, Phase, RingMap, Transfer};
use namering_common::message::Refusal;
use namering_common::position::{Position, ServerId};
use tokio::time::Instant;

use super::survey::{Extra, Survey};
use crate::net::peer::PeerRequest;
use crate::node::Node;
use crate::raft::Replica;
use crate::state::{Applied, Command, HandOff};

/// Long enough for a quick restart not to cause any copying.
const DOWN_AFTER: Duration = Duration::from_secs(3);
const REMEMBERED_EXITS: usize = 16;

/// Since when each silent server has been silent.
pub type Silences = BTreeMap<ServerId, Instant>;

impl Node {
    /// The directory's own map, surveyed. `directory` must have confirmed that it leads.
    pub async fn survey_for(&self, directory: &Replica, extra: impl Fn(&RingMap) -> Extra) -> Result<Survey, Refusal> {
        let map = directory.machine().map.clone().ok_or_else(|| directory.not_leading())?;
        self.identity.adopt(&map);
        Ok(self.survey_all(map.clone(), extra(&map)).await)
    }

    /// Makes `map`, which was edited from the current one, the next version.
    pub async fn publish(&self, directory: &Replica, mut map: RingMap) -> Result<Arc<RingMap>, Refusal> {
        map.version += 1;
        let map = Arc::new(map);
        let Applied::Done = directory.propose(Command::SetMap(map.clone())).await? else {
            return Err(Refusal::Busy("the ring is changing".into()));
        };
        self.identity.adopt(&map);
        Ok(map)
    }

    /// True when no change is in progress.
    pub async fn reconcile(&self, directory: &Replica, silences: &mut Silences) -> Result<bool, Refusal> {
        let survey = self.survey_for(directory, |_| Extra::Nothing).await?;
        let mut map = RingMap::clone(&survey.map);
        mark_presence(&mut map, &survey, silences);
        map.foundings.retain(|&group, _| survey.map.placement(group).is_some() && !is_strong(&survey, group));
        match map.transfer {
            Some(transfer) if has_given_all(&survey, transfer) => {
                let (group, step) = (map.members[&transfer.taker].group, HandOff::Claim(transfer.range));
                let claim = PeerRequest::HandOff { group, number: transfer.number, step };
                if self.peers().call_leader::<Applied>(&map, group, &claim).await.is_ok() {
                    end_transfer(&mut map, transfer);
                }
            }
            Some(_) => {}
            None => map.transfer = next_transfer(&survey),
        }
        advance_leavers(&mut map, &survey);
        let at_rest = map.changing().is_none() && map.foundings.is_empty();
        if map != *survey.map {
            self.publish(directory, map).await?;
        }
        Ok(at_rest)
    }
}

fn mark_presence(map: &mut RingMap, survey: &Survey, silences: &mut Silences) {
    silences.retain(|id, _| map.members.contains_key(id) && survey.is_silent(*id));
    for (&id, member) in map.members.iter_mut().filter(|(_, member)| member.disk.is_some()) {
        if let Some(report) = survey.working(id) {
            if std::mem::take(&mut member.down) {
                tracing::info!("server {id} is back");
            }
            member.address.clone_from(&report.card.address);
            member.redis_address.clone_from(&report.card.redis_address);
        } else if silences.entry(id).or_insert_with(Instant::now).elapsed() >= DOWN_AFTER && !member.down {
            tracing::warn!("server {id} is down");
            member.down = true;
        }
    }
}

fn is_strong(survey: &Survey, group: GroupId) -> bool {
    let led = survey.leader(group).zip(survey.map.placement(group));
    led.is_some_and(|((_, leader), placement)| leader.roster.is_strong(&survey.map, &placement))
}

fn has_given_all(survey: &Survey, transfer: Transfer) -> bool {
    survey.copies(survey.map.members[&transfer.giver].group).any(|(_, copy)| copy.released == transfer.range.size())
}

fn end_transfer(map: &mut RingMap, transfer: Transfer) {
    let (id, phase) = if transfer.range.last == transfer.taker {
        (transfer.taker, Phase::Serving)
    } else {
        (transfer.giver, Phase::Leaving)
    };
    map.members.entry(id).and_modify(|member| member.phase = phase);
    map.transfer = None;
}

/// The next hand-off whose taker is at full strength. Evictions go first.
fn next_transfer(survey: &Survey) -> Option<Transfer> {
    let map = &survey.map;
    let mut candidates: Vec<_> = map.members.iter().collect();
    candidates.sort_by_key(|(_, member)| member.disk.is_some());
    candidates.into_iter().find_map(|(&id, member)| {
        let (giver, taker) = match member.phase {
            Phase::Entering if survey.is_up(id) => (map.successor(id), id),
            Phase::Exiting => (id, map.successor(id)),
            _ => return None,
        };
        let ready = is_strong(survey, map.members[&taker].group) && survey.leader(map.members[&giver].group).is_some();
        ready.then_some(Transfer { number: map.version + 1, giver, taker, range: map.range(id) })
    })
}

fn advance_leavers(map: &mut RingMap, survey: &Survey) {
    let taker = map.transfer.map(|transfer| transfer.taker);
    let is_seated = |id| {
        survey.map.groups().any(|(group, _)| {
            let roster = survey.leader(group).map(|(_, leader)| &leader.roster);
            roster.is_none_or(|roster| !roster.firm || roster.seats.values().any(|seat| seat.server == id))
        })
    };
    let left = map.members.extract_if(.., |id, _| survey.map.members[id].phase == Phase::Leaving && !is_seated(*id));
    map.exits.splice(..0, left.filter_map(|(_, member)| member.disk));
    map.exits.truncate(REMEMBERED_EXITS);
    for (&id, member) in &mut map.members {
        member.phase = match member.phase {
            // It holds nothing yet, so its entry is simply undone.
            Phase::Entering if (member.down || member.disk.is_none()) && taker != Some(id) => Phase::Leaving,
            Phase::Serving if member.disk.is_none() && id != Position::BOOTSTRAP => Phase::Exiting,
            phase => phase,
        };
    }
}
