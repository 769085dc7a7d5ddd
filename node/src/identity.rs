//! Who this server is and what it knows of the others, kept in one small file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, OnceLock};

use namering_common::host::Host;
use namering_common::link::Greeter;
use namering_common::map::{DiskId, GroupId, RingId, RingMap};
use namering_common::message::{Card, Hello, PROTOCOL_VERSION, Refusal};
use namering_common::position::ServerId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Error;
use crate::storage::SERVER_FILE;
use crate::storage::disk::{Disk, blocking};
use crate::storage::record::{self, Reader, damaged};
use crate::storage::segment;
use crate::types::ReplicaId;

const REMEMBERED_FOREIGN_RINGS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    Outside,
    Member,
    /// Evicted or replaced while it was away. Its files are kept, and it does not enter by itself.
    Removed,
    /// It must not take part; the text says why, and what to do.
    Halted(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub id: ServerId,
    pub disk: DiskId,
    /// Grows as the disk changes, so that peers can tell an older copy of it.
    pub epoch: u64,
    pub standing: Standing,
    /// Present while a member.
    pub map: Option<Arc<RingMap>>,
    pub replicas: BTreeMap<GroupId, ReplicaId>,
    /// Groups that this server has started, and must never start again.
    pub founded: BTreeSet<GroupId>,
    /// The latest card seen from each other member.
    pub cards: BTreeMap<DiskId, Card>,
    pub data_fingerprint: Option<u64>,
}

pub struct Identity {
    pub id: ServerId,
    pub address: String,
    /// Set when a Redis port opens in cluster mode.
    pub redis_address: OnceLock<String>,
    run: u64,
    first_epoch: u64,
    host: Arc<dyn Host>,
    disk: Arc<dyn Disk>,
    now: Mutex<Saved>,
    /// What the file holds. Held while it is being replaced.
    on_disk: tokio::sync::Mutex<Saved>,
    durable_epoch: Mutex<u64>,
    /// Signals a new map or standing.
    changes: watch::Sender<()>,
    foreign_rings: Mutex<BTreeSet<RingId>>,
    /// The map that told this server that its exit was complete.
    parting_map: Mutex<Option<Arc<RingMap>>>,
}

fn load(disk: &dyn Disk) -> io::Result<Option<Saved>> {
    match Reader::open(disk, SERVER_FILE) {
        Ok(mut reader) => reader.next()?.ok_or_else(|| damaged(SERVER_FILE, "it is empty")).map(Some),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        // The file is written before any replica's.
        Err(_) if disk.list()?.iter().any(|name| segment::replica_of(name).is_some()) => {
            Err(damaged(SERVER_FILE, "it is missing"))
        }
        Err(_) => Ok(None),
    }
}

impl Identity {
    pub async fn load(
        id: ServerId,
        address: String,
        host: Arc<dyn Host>,
        disk: Arc<dyn Disk>,
    ) -> Result<Identity, Error> {
        let mut saved = blocking(&disk, load).await?.unwrap_or_else(|| Saved {
            id,
            disk: host.random(),
            epoch: 0,
            standing: Standing::Outside,
            map: None,
            replicas: BTreeMap::new(),
            founded: BTreeSet::new(),
            cards: BTreeMap::new(),
            data_fingerprint: None,
        });
        if saved.id != id && saved.standing != Standing::Outside {
            return Err(Error::OtherServersState(saved.id));
        }
        saved.id = id;
        let identity = Identity {
            id,
            address,
            redis_address: OnceLock::new(),
            run: host.random(),
            first_epoch: saved.epoch,
            host,
            disk,
            durable_epoch: Mutex::new(saved.epoch),
            on_disk: saved.clone().into(),
            now: Mutex::new(saved),
            changes: watch::Sender::new(()),
            foreign_rings: Mutex::default(),
            parting_map: Mutex::default(),
        };
        identity.edit(|saved| saved.epoch += 1);
        identity.save().await?;
        Ok(identity)
    }

    pub fn edit<T>(&self, change: impl FnOnce(&mut Saved) -> T) -> T {
        change(&mut self.now.lock())
    }

    pub fn read<T>(&self, look: impl FnOnce(&Saved) -> T) -> T {
        look(&self.now.lock())
    }

    /// Makes every edit so far durable.
    pub async fn save(&self) -> io::Result<()> {
        self.save_with(|_| ()).await
    }

    /// Makes `change` durable before anything else can see it.
    pub async fn save_with(&self, change: impl Fn(&mut Saved)) -> io::Result<()> {
        let mut on_disk = self.on_disk.lock().await;
        let mut saved = self.read(Saved::clone);
        change(&mut saved);
        if saved != *on_disk {
            *on_disk =
                blocking(&self.disk, |disk| record::write_file(disk, SERVER_FILE, [&saved]).map(|()| saved)).await?;
            *self.durable_epoch.lock() = on_disk.epoch;
        }
        self.edit(change);
        Ok(())
    }

    pub fn card(&self) -> Card {
        let Identity { id, run, first_epoch, .. } = *self;
        let (disk, epoch) = (self.read(|saved| saved.disk), *self.durable_epoch.lock());
        let (address, redis_address) = (self.address.clone(), self.redis_address.get().cloned());
        Card { id, disk, address, redis_address, run, epoch, first_epoch }
    }

    pub fn standing(&self) -> Standing {
        self.read(|saved| saved.standing.clone())
    }

    pub fn map(&self) -> Option<Arc<RingMap>> {
        self.read(|saved| saved.map.clone())
    }

    pub fn parting_map(&self) -> Option<Arc<RingMap>> {
        self.parting_map.lock().clone()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn announce(&self) {
        self.changes.send_replace(());
    }

    /// Takes `map` if it is newer, and with it any change to this server's standing.
    pub fn adopt(&self, map: &Arc<RingMap>) {
        let mut saved = self.now.lock();
        let listed = map.member_on(self.id, saved.disk).is_some();
        match &saved.map {
            None if listed && saved.standing == Standing::Outside => {}
            Some(ours) if ours.ring == map.ring && ours.version < map.version => {}
            _ => return,
        }
        saved.map = None;
        if listed {
            saved.cards.retain(|&disk, card| map.member_on(card.id, disk).is_some());
            saved.founded.retain(|group| map.foundings.contains_key(group));
            (saved.standing, saved.map) = (Standing::Member, Some(map.clone()));
        } else if !map.exits.contains(&saved.disk) {
            tracing::warn!("server {} was removed from the ring while it was away", self.id);
            saved.standing = Standing::Removed;
        } else {
            (saved.standing, saved.disk) = (Standing::Outside, self.host.random());
            saved.replicas.clear();
            saved.cards.clear();
            *self.parting_map.lock() = Some(map.clone());
        }
        self.announce();
    }

    pub fn halt(&self, remedy: String) {
        let mut saved = self.now.lock();
        if saved.map.take().is_some() {
            saved.standing = Standing::Halted(remedy);
            self.announce();
        }
    }

    pub fn halt_as_old_copy(&self) {
        let remedy = "the stored state is an older copy than other servers have seen, so it must not vote; \
                      start with --fresh (a bootstrap also needs --join) to copy it anew";
        self.halt(remedy.into());
    }

    /// Notes a member's address and epoch, and refuses an older copy of its disk.
    pub fn meet(&self, card: &Card) -> Result<(), Refusal> {
        let mut saved = self.now.lock();
        match saved.cards.get(&card.disk) {
            Some(seen) if seen.run != card.run && card.first_epoch < seen.epoch => return Err(Refusal::OldDisk),
            Some(seen) if seen.epoch >= card.epoch => {}
            _ if card.id != self.id
                && saved.map.as_ref().is_some_and(|map| map.member_on(card.id, card.disk).is_some()) =>
            {
                saved.cards.insert(card.disk, card.clone());
            }
            _ => {}
        }
        Ok(())
    }

    /// Where to find `id`. What it said itself is newer than the map.
    pub fn address_of(&self, map: &RingMap, id: ServerId) -> Option<String> {
        let member = map.members.get(&id)?;
        let disk = member.disk?;
        Some(self.read(|saved| match saved.cards.get(&disk) {
            _ if disk == saved.disk => self.address.clone(),
            Some(card) => card.address.clone(),
            None => member.address.clone(),
        }))
    }

    /// Refuses a peer of another ring. `address` is absent for a client, which reports this itself.
    pub fn check_ring(&self, theirs: Option<RingId>, address: Option<&str>) -> Result<(), Refusal> {
        match (self.read(|saved| saved.map.as_ref().map(|map| map.ring)), theirs) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                address.inspect(|address| self.report_foreign_ring(address, ours, theirs));
                // Worded for the peer, who will read it.
                Err(Refusal::OtherRing { ours: theirs, theirs: ours })
            }
            _ => Ok(()),
        }
    }

    fn report_foreign_ring(&self, address: &str, ours: RingId, theirs: RingId) {
        let mut reported = self.foreign_rings.lock();
        if reported.len() < REMEMBERED_FOREIGN_RINGS && reported.insert(theirs) {
            tracing::warn!(
                "refused {address:?}: it is in ring {theirs:016x}, and this server is in ring {ours:016x}. \
                 If a bootstrap lost its disk and began a new ring, restart it with --fresh --join HOST:PORT, \
                 naming a member of the old ring; otherwise give the two rings different addresses"
            );
        }
    }

    /// Judges a peer's greeting.
    pub fn greet(&self, hello: &Hello) -> Result<(), Refusal> {
        if hello.protocol != PROTOCOL_VERSION {
            let theirs = hello.protocol;
            return Err(Refusal::Denied(format!(
                "protocol versions {PROTOCOL_VERSION} and {theirs} cannot work together"
            )));
        }
        self.check_ring(hello.ring, hello.card.as_ref().map(|card| card.address.as_str()))?;
        hello.card.as_ref().map_or(Ok(()), |card| self.meet(card))
    }
}

impl Greeter for Identity {
    fn hello(&self) -> Hello {
        Hello { protocol: PROTOCOL_VERSION, ring: self.map().map(|map| map.ring), card: Some(self.card()) }
    }

    fn answered(&self, address: &str, answer: Result<Hello, Refusal>) -> Result<(), Refusal> {
        match &answer {
            Err(Refusal::OldDisk) => self.halt_as_old_copy(),
            Err(Refusal::OtherRing { ours, theirs }) => self.report_foreign_ring(address, *ours, *theirs),
            _ => {}
        }
        self.greet(&answer?)
    }
}
