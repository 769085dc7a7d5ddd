//! Removing a dead server for good, from whichever server the operator asked.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use namering_common::map::{Founding, GroupId, RingMap};
use namering_common::message::{Eviction, Refusal};
use namering_common::position::{Position, ServerId};
use tokio::time::{Instant, sleep};

use super::admission::{self, Change};
use super::survey::{Survey, servers_are};
use crate::node::Node;
use crate::raft::READ_LEASE;

/// How long the answer waits for the evicted server's arc to move.
const FINISH_WAIT: Duration = Duration::from_secs(6);

impl Node {
    pub async fn evict(&self, id: ServerId, force: bool) -> Result<Eviction, Refusal> {
        let give_up = Instant::now() + FINISH_WAIT;
        // The first survey reconnects to a server that has just come back.
        self.survey().await?;
        // A leader whose followers have only just died still looks like a leader.
        sleep(READ_LEASE).await;
        let survey = self.survey().await?;
        let mut map = RingMap::clone(&survey.map);
        admission::evict(&mut map, &survey, id)?;
        if !force && map.groups().any(|(group, _)| survey.lacks_majority(group)) {
            return Err(Refusal::Denied(format!(
                "an arc has no majority while {} down; start what is down, or run `evict {id} --force` if the disk \
                 of server {id} is gone for good, which can lose the latest writes",
                servers_are(survey.silent().chain([id]).collect::<BTreeSet<_>>().into_iter())
            )));
        }
        // An arc waits for servers that may return. The directory holds no names, and is needed now.
        let lost = map.groups().filter(|&(group, _)| {
            if group == map.directory { survey.lacks_majority(group) } else { survey.is_lost_without(group, id) }
        });
        let (rebuilt, losses): (Vec<_>, Vec<_>) =
            lost.map(|(group, home)| self.plan_rebuild(&survey, group, home)).unzip();
        if survey.lacks_majority(map.directory) {
            // No directory can agree to this. The jump puts the new map ahead of any that the old one made.
            map.version += (1 << 32) + self.host().random() % (1 << 32);
            for (lost, founding) in rebuilt {
                admission::replace_group(&mut map, lost, self.host().random(), founding);
            }
            self.identity.adopt(&Arc::new(map));
            self.identity.save().await.map_err(|error| Refusal::Unsure(error.to_string()))?;
        } else {
            self.request_change(&Change::Evict { id, rebuilt }).await?;
        }
        loop {
            let Ok(survey) = self.survey().await else { return Ok(Eviction { losses, finished: false }) };
            let finished = (id == Position::BOOTSTRAP || !survey.map.members.contains_key(&id))
                && survey.map.groups().all(|(group, _)| survey.leader(group).is_some());
            if finished || Instant::now() >= give_up {
                return Ok(Eviction { losses, finished });
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Chooses the copy from which to rebuild `group`, and says what that may lose.
    fn plan_rebuild(&self, survey: &Survey, group: GroupId, home: ServerId) -> ((GroupId, Founding), String) {
        let what = if group == survey.map.directory {
            "The ring map".into()
        } else {
            format!("The arc {}", survey.map.range(home))
        };
        let (founding, loss) = match (
            survey.best_copy(group).filter(|(_, copy)| copy.last_log.is_some()),
            survey.map.foundings.get(&group),
        ) {
            (Some((server, _)), _) => (
                Founding { disk: survey.reports[&server].card.disk, from: Some(group) },
                format!(
                    "{what} was rebuilt from the copy on server {server}; changes that had not reached it are lost."
                ),
            ),
            // An earlier rebuild never got started, so its source may still be here.
            (None, earlier) => (
                Founding {
                    disk: self.identity.card().disk,
                    from: earlier.and_then(|earlier| earlier.from).or(Some(group)),
                },
                format!("{what} had no current copy left; its names may all be lost."),
            ),
        };
        ((group, founding), loss)
    }
}
