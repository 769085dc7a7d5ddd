//! Each server's own contact with the ring, which works when the directory does not.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use namering_common::map::RingMap;
use namering_common::position::Position;
use tokio::time::sleep;

use super::survey::{Extra, Survey};
use crate::node::Node;

const PAUSE: Duration = Duration::from_secs(1);

impl Node {
    /// Opens the stored replicas, once the peers have had the chance to say that they are out of date.
    pub async fn resume(self: &Arc<Node>) -> io::Result<()> {
        let _changing = self.replicas.changing.lock().await;
        if let Some(map) = self.identity.map() {
            self.search(&map).await;
        }
        self.open_listed().await?;
        self.save_and_tidy().await
    }

    fn known_addresses(&self, map: Option<&RingMap>) -> BTreeSet<String> {
        let members = map.iter().flat_map(|map| map.members.keys().filter_map(|&id| self.identity.address_of(map, id)));
        members.chain(self.contacts.iter().cloned()).collect()
    }

    /// Asks everyone who might know where the others are.
    async fn search(&self, map: &Arc<RingMap>) {
        let addresses = self.known_addresses(Some(map));
        join_all(addresses.iter().map(|address| self.question(address, map, Extra::Cards))).await;
    }

    pub async fn keep_in_touch(self: Arc<Node>) {
        loop {
            sleep(PAUSE).await;
            let map = self.identity.map();
            let addresses = self.known_addresses(map.as_deref());
            for links in [&self.peers().links, &self.walks] {
                links.retain(|address| addresses.contains(address));
            }
            let Some(map) = map else { continue };
            let groups = self.identity.read(|saved| saved.replicas.keys().copied().collect::<Vec<_>>());
            let neighbours =
                groups.into_iter().filter_map(|group| map.placement(group)).flat_map(|placement| placement.servers);
            let neighbours: BTreeSet<_> = neighbours.chain([Position::BOOTSTRAP, self.identity.id]).collect();
            let survey = self.survey_of(map.clone(), neighbours.clone(), Extra::Nothing).await;
            self.retire_surplus(&survey).await;
            if neighbours.iter().any(|id| !survey.is_up(*id) && !map.members[id].down) || survey.reports.len() == 1 {
                self.search(&map).await;
            }
        }
    }

    /// Drops each replica that both the map and its group's leader have no place for.
    async fn retire_surplus(&self, survey: &Survey) {
        let _changing = self.replicas.changing.lock().await;
        if self.identity.map().is_none_or(|map| map.version != survey.map.version) {
            return;
        }
        for replica in self.replicas.running().iter() {
            let placed = survey
                .map
                .placement(replica.group)
                .is_none_or(|placement| placement.servers.contains(&self.identity.id));
            let dismissed = survey
                .leader(replica.group)
                .is_some_and(|(_, leader)| leader.roster.firm && !leader.roster.seats.contains_key(&replica.id));
            if dismissed && !placed {
                self.retire_replica(replica.group).await;
            }
        }
    }
}
