//! The replicas that a server hosts: making them, running them and destroying them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use namering_common::map::{DiskId, Founding, GroupId, RingMap};
use namering_common::message::Refusal;
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, timeout};

use crate::Standing;
use crate::identity::Saved;
use crate::node::Node;
use crate::raft::{Replica, founding_meta, replay_everything};
use crate::ring::lead;
use crate::state::Machine;
use crate::storage::disk::{self, blocking};
use crate::storage::{segment, snapshot};
use crate::types::{ReplicaId, Seat};

const UPKEEP_PAUSE: Duration = Duration::from_millis(100);
const SAVE_PAUSE: Duration = Duration::from_secs(1);
/// After a storage fault, a server takes part again only once it can write this much and a snapshot.
const SPARE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Replicas {
    running: RwLock<Arc<[Arc<Replica>]>>,
    /// Held while replicas are made, opened, closed or destroyed.
    pub changing: tokio::sync::Mutex<()>,
    /// The last storage fault, until the server has recovered from it.
    fault: Mutex<Option<String>>,
}

impl Replicas {
    pub fn running(&self) -> Arc<[Arc<Replica>]> {
        self.running.read().clone()
    }

    pub fn used_bytes(&self) -> u64 {
        self.running().iter().map(|replica| replica.machine().bytes() as u64).sum()
    }

    pub async fn close(&self, doomed: impl Fn(&Replica) -> bool) {
        let (closing, kept): (Vec<_>, Vec<_>) = self.running().iter().cloned().partition(|replica| doomed(replica));
        *self.running.write() = kept.into();
        for replica in closing {
            replica.close().await;
        }
    }

    pub fn has_fault(&self) -> bool {
        self.fault.lock().is_some()
    }

    fn note_fault(&self, cause: impl ToString) {
        let cause = cause.to_string();
        if self.fault.lock().replace(cause.clone()).is_none() {
            tracing::error!("the storage failed, and this server stands back until it works again: {cause}");
        }
    }
}

impl Node {
    pub fn replica(&self, group: GroupId) -> Result<Arc<Replica>, Refusal> {
        self.replicas
            .running
            .read()
            .iter()
            .find(|replica| replica.group == group)
            .cloned()
            .ok_or_else(|| self.not_hosting())
    }

    pub fn not_hosting(&self) -> Refusal {
        Refusal::Unavailable(match &*self.replicas.fault.lock() {
            Some(fault) => format!("the storage of server {} failed: {fault}", self.identity.id),
            None => format!("server {} has no current copy of the arc", self.identity.id),
        })
    }

    pub fn addressed_replica(&self, group: GroupId, id: ReplicaId, disk: DiskId) -> Result<Arc<Replica>, Refusal> {
        let (ours, listed) = self
            .identity
            .read(|saved| (saved.disk == disk && saved.map.is_some(), saved.replicas.get(&group) == Some(&id)));
        match (ours, listed) {
            (false, _) => Err(Refusal::Unavailable("another server answers at that address".into())),
            (true, false) => Err(Refusal::Denied("there is no such replica".into())),
            (true, true) => self.replica(group),
        }
    }

    /// Gives a group's leader a replica to fill.
    pub async fn host_replica(
        self: &Arc<Node>,
        map: &Arc<RingMap>,
        group: GroupId,
        disk: DiskId,
    ) -> Result<ReplicaId, Refusal> {
        self.identity.adopt(map);
        let _changing = self.replicas.changing.lock().await;
        let (map, me) = (self.member_map()?, self.identity.id);
        let placed = map.placement(group).is_some_and(|placement| placement.servers.contains(&me));
        if !placed || self.identity.card().disk != disk || self.is_unfounded(group) {
            return Err(Refusal::Unavailable(format!("server {me} has no place in that group")));
        }
        if self.identity.read(|saved| !saved.replicas.contains_key(&group)) && !self.replicas.has_fault() {
            let made = self.make_replica(group, None, |_| ()).await;
            made.unwrap_or_else(|error| self.replicas.note_fault(error));
        }
        Ok(self.replica(group)?.id)
    }

    /// Goes by the latest map, because `founded` forgets a group once that map no longer lists its founding.
    fn is_unfounded(&self, group: GroupId) -> bool {
        self.identity.read(|saved| {
            let founding = saved.map.as_ref().and_then(|map| map.foundings.get(&group));
            founding.is_some_and(|founding| founding.disk == saved.disk) && !saved.founded.contains(&group)
        })
    }

    /// Writes the files of a replica: an empty one, or the first of a group that starts with `state`.
    pub async fn write_replica(&self, state: Option<Machine>) -> io::Result<ReplicaId> {
        let (id, seat) = (self.host().random(), Seat { server: self.identity.id, disk: self.identity.card().disk });
        blocking(&self.surroundings.disk, move |disk| {
            segment::create(disk, id, 0)?;
            let image = state.map(|machine| machine.image());
            image.map_or(Ok(()), |image| snapshot::write(disk, id, founding_meta(id, seat), image)).map(|()| id)
        })
        .await
    }

    /// A replica exists once the server's file lists it, and runs only after that.
    async fn make_replica(
        self: &Arc<Node>,
        group: GroupId,
        state: Option<Machine>,
        also: impl Fn(&mut Saved),
    ) -> io::Result<()> {
        let (id, disk) = (self.write_replica(state).await?, self.identity.card().disk);
        let list = |saved: &mut Saved| {
            // The server may have left the ring meanwhile.
            if saved.disk == disk {
                saved.replicas.insert(group, id);
                also(saved);
            }
        };
        self.identity.save_with(list).await?;
        self.open_listed().await
    }

    /// Opens the replicas that should be running and are not.
    pub async fn open_listed(self: &Arc<Node>) -> io::Result<()> {
        let (map, listed) = self.identity.read(|saved| (saved.map.clone(), saved.replicas.clone()));
        for (group, id) in listed {
            if map.as_ref().is_some_and(|map| map.placement(group).is_some()) && self.replica(group).is_err() {
                let replica = Replica::open(self.surroundings.clone(), group, id).await?;
                let mut running = self.replicas.running.write();
                *running = running.iter().cloned().chain([replica.clone()]).collect();
                lead::start(self, &replica);
            }
        }
        Ok(())
    }

    async fn found_group(self: &Arc<Node>, map: &Arc<RingMap>, group: GroupId, founding: Founding) -> io::Result<()> {
        let Some(home) = map.home(group) else { return Ok(()) };
        let source = self.identity.read(|saved| saved.replicas.get(&founding.from?).copied());
        let mut machine = match source.filter(|_| group != map.directory) {
            Some(source) => replay_everything(&self.surroundings.disk, source).await?,
            None => Machine::default(),
        };
        if group == map.directory {
            machine.map = Some(map.clone());
        } else if founding.from.is_some() {
            machine.salvage(map, home);
        }
        self.make_replica(group, Some(machine), |saved| saved.founded.extend([group])).await
    }

    /// Forgets the replica of `group`. Its files go at the next upkeep.
    pub async fn retire_replica(&self, group: GroupId) {
        self.identity.edit(|saved| saved.replicas.remove(&group));
        self.replicas.close(|replica| replica.group == group).await;
    }

    /// Makes the replicas agree with the map.
    async fn follow_map(self: &Arc<Node>) -> io::Result<()> {
        let map = self.identity.map();
        let listed = self.identity.read(|saved| saved.replicas.clone());
        let current = |group| map.as_ref().is_some_and(|map| map.placement(group).is_some());
        self.replicas.close(|replica| !current(replica.group) || listed.get(&replica.group) != Some(&replica.id)).await;
        let Some(map) = map else { return Ok(()) };
        for (&group, &founding) in map.foundings.iter().filter(|&(&group, _)| self.is_unfounded(group)) {
            self.found_group(&map, group, founding).await?;
        }
        // A group that is being rebuilt keeps its old copies until the new one is strong.
        self.identity.edit(|saved| {
            let Some(map) = &saved.map else { return };
            let is_source = |group| map.foundings.values().any(|founding| founding.from == Some(group));
            saved.replicas.retain(|&group, _| map.placement(group).is_some() || is_source(group));
        });
        self.open_listed().await
    }

    /// Saves the server's file, then removes the files of replicas that it does not list.
    pub async fn save_and_tidy(&self) -> io::Result<()> {
        let mut kept: Vec<_> = self.replicas.running().iter().map(|replica| replica.id).collect();
        self.identity.read(|saved| kept.extend(saved.replicas.values()));
        self.identity.save().await?;
        blocking(&self.surroundings.disk, move |disk| segment::remove_replicas(disk, |id| !kept.contains(&id))).await
    }

    async fn probe_disk(&self, snapshot_bytes: usize) -> io::Result<()> {
        blocking(&self.surroundings.disk, move |disk| {
            let (filler, mut offsets) = (vec![1; SPARE_BYTES], (0..=snapshot_bytes as u64).step_by(SPARE_BYTES));
            disk::replace(disk, "probe", |file| offsets.try_for_each(|offset| file.write_at(&filler, offset)))?;
            disk.remove("probe")
        })
        .await
    }

    pub async fn keep_replicas(self: Arc<Node>) {
        let mut changes = self.identity.changes();
        let (mut next_upkeep, mut next_save) = (Instant::now(), Instant::now());
        let (mut saved_at_bytes, mut snapshot_bytes) = (0, 0);
        loop {
            let changed = timeout(UPKEEP_PAUSE, changes.changed()).await.is_ok();
            let _changing = self.replicas.changing.lock().await;
            let now = Instant::now();
            if now >= next_upkeep {
                next_upkeep = now + UPKEEP_PAUSE;
                if !self.replicas.has_fault() {
                    snapshot_bytes = self.replicas.running().iter().map(|it| it.machine().bytes()).max().unwrap_or(0);
                }
                self.check_replicas().await;
                self.backups.drop_abandoned();
            }
            let save_due = now >= next_save;
            if save_due {
                next_save = now + SAVE_PAUSE;
                let written_bytes = self.replicas.running().iter().map(|replica| replica.written_bytes()).sum();
                if std::mem::replace(&mut saved_at_bytes, written_bytes) != written_bytes {
                    self.identity.edit(|saved| saved.epoch += 1);
                }
            }
            let faulty = self.replicas.has_fault();
            if (faulty && !(save_due && self.probe_disk(snapshot_bytes).await.is_ok())) || !(changed || save_due) {
                continue;
            }
            match async { self.follow_map().await.and(self.save_and_tidy().await) }.await {
                Ok(()) if faulty => {
                    tracing::info!("the storage works again");
                    *self.replicas.fault.lock() = None;
                }
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    self.identity.halt(crate::Error::from(error).to_string())
                }
                Err(error) => self.replicas.note_fault(error),
            }
        }
    }

    async fn check_replicas(&self) {
        self.surroundings.memory_full.store(self.replicas.used_bytes() >= self.max_memory_bytes, Relaxed);
        let hurry = self.replicas.running().iter().any(|replica| replica.is_snapshot_overdue());
        self.surroundings.snapshots.hurry.store(hurry, Relaxed);
        for replica in self.replicas.running().iter() {
            match replica.metrics(|metrics| metrics.running_state.clone()) {
                Ok(()) if self.identity.standing() == Standing::Member => replica.keep_up().await,
                outcome => {
                    outcome.unwrap_or_else(|fault| self.replicas.note_fault(fault));
                    self.replicas.close(|other| other.id == replica.id).await;
                }
            }
        }
    }
}
