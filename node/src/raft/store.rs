//! Fits the machine and its snapshot file to openraft's traits.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::{Stream, TryStreamExt};
use namering_common::position::Position;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{CommittedLeaderIdOf, SnapshotOf, StoredMembershipOf};
use openraft::vote::RaftLeaderId;
use openraft::{EntryPayload, Membership, RaftSnapshotBuilder, Snapshot, StoredMembership};
use parking_lot::RwLock;
use tokio::sync::Notify;

use super::log_store;
use crate::counters::Counters;
use crate::pacer::Pacer;
use crate::state::{Applied, Image, Machine};
use crate::storage::disk::{Disk, blocking};
use crate::storage::log::Log;
use crate::storage::snapshot;
use crate::types::{Entry, LogId, Meta, ReplicaId, Seat, Types};

const LEAST_LOG_ALLOWANCE_BYTES: u64 = 16 << 20;

/// What the snapshots of one server share.
#[derive(Default)]
pub struct Snapshots {
    /// One is written at a time, which leaves more of the disk to the logs and copies fewer pages.
    turn: tokio::sync::Mutex<()>,
    /// One is overdue, so whichever has the turn must not pause for clients.
    pub hurry: AtomicBool,
}

pub struct State {
    pub meta: Meta,
    pub machine: Machine,
}

impl State {
    fn apply(&mut self, entry: Entry) -> io::Result<Applied> {
        self.meta.last_log_id = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Normal(command) => {
                return self.machine.apply(&command).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error));
            }
            EntryPayload::Membership(members) => {
                self.meta.last_membership = StoredMembership::new(Some(entry.log_id), members)
            }
            EntryPayload::Blank => {}
        }
        Ok(Applied::Done)
    }
}

pub struct Store {
    disk: Arc<dyn Disk>,
    replica: ReplicaId,
    snapshots: Arc<Snapshots>,
    counters: Arc<Counters>,
    closing: AtomicBool,
    pub state: RwLock<State>,
    /// One for each position, to wake the readers that wait there.
    pub bells: Vec<Notify>,
    /// Held while the snapshot file is written. False once it may be written no more.
    file_open: tokio::sync::Mutex<bool>,
}

impl Store {
    pub async fn open(
        disk: Arc<dyn Disk>,
        replica: ReplicaId,
        snapshots: Arc<Snapshots>,
        counters: Arc<Counters>,
    ) -> io::Result<Arc<Store>> {
        let state = blocking(&disk, move |disk| read_state(disk, replica)).await?;
        let bells = Position::all().map(|_| Notify::new()).collect();
        let (closing, state, file_open) = (false.into(), state.into(), true.into());
        Ok(Arc::new(Store { disk, replica, snapshots, counters, closing, state, bells, file_open }))
    }

    pub fn applied(&self) -> Option<u64> {
        self.state.read().meta.last_log_id.map(|log_id| log_id.index)
    }

    /// A snapshot is due when the log has grown by this much.
    pub fn log_allowance_bytes(&self) -> u64 {
        LEAST_LOG_ALLOWANCE_BYTES.max(self.state.read().machine.bytes() as u64)
    }

    /// Whether a snapshot that the log has outgrown by `bytes` must pause no more, so that the log stays bounded.
    pub fn is_overdue(&self, bytes: u64) -> bool {
        bytes > self.log_allowance_bytes() / 3
    }

    /// Packs the names of a few positions more tightly. What the state means does not change.
    pub fn compact_some(&self) -> bool {
        self.state.write().machine.compact_some()
    }

    pub async fn close(&self) {
        self.closing.store(true, Relaxed);
        *self.file_open.lock().await = false;
    }

    async fn lock_file(&self) -> io::Result<tokio::sync::MutexGuard<'_, bool>> {
        let open = self.file_open.lock().await;
        if *open { Ok(open) } else { Err(io::Error::other("the replica is closed")) }
    }

    fn capture(&self) -> SnapshotOf<Types, Image> {
        let state = self.state.read();
        Snapshot { meta: state.meta.clone(), snapshot: state.machine.image() }
    }
}

fn read_state(disk: &dyn Disk, replica: ReplicaId) -> io::Result<State> {
    snapshot::read(disk, replica).map(|(meta, image)| State { meta, machine: Machine::from_image(&image) })
}

/// A group starts from a snapshot in which its founder is the only voter.
pub fn founding_meta(replica: ReplicaId, seat: Seat) -> Meta {
    let log_id = Some(LogId::new(CommittedLeaderIdOf::<Types>::new(0, 0), 0));
    let members = Membership::new(vec![BTreeSet::from([replica])], BTreeMap::from([(replica, seat)]));
    Meta { last_log_id: log_id, last_membership: StoredMembership::new(log_id, members.expect("the voter has a seat")) }
}

/// The state of a closed replica after every entry in its log, committed or not.
pub async fn replay_everything(disk: &Arc<dyn Disk>, replica: ReplicaId) -> io::Result<Machine> {
    let mut state = blocking(disk, move |disk| read_state(disk, replica)).await?;
    let log = Log::open(disk.clone(), replica).await?;
    let mut entries = pin!(log_store::entries(log.clone(), state.meta.last_log_id.map_or(0, |last| last.index + 1)..));
    let replayed = async {
        while let Some(entry) = entries.try_next().await? {
            state.apply(entry)?;
        }
        Ok(state.machine)
    };
    let replayed = replayed.await;
    log.close().await;
    replayed
}

impl RaftSnapshotBuilder<Types> for Arc<Store> {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        let _turn = self.snapshots.turn.lock().await;
        let _writing = self.lock_file().await?;
        let (Snapshot { meta, snapshot: image }, replica) = (self.capture(), self.replica);
        let (written, store, mut pacer) = (meta.clone(), self.clone(), Pacer::new(&self.counters));
        let pause =
            move || pacer.end_step().filter(|_| !store.snapshots.hurry.load(Relaxed) && !store.closing.load(Relaxed));
        blocking(&self.disk, move |disk| snapshot::write_paced(disk, replica, written, image, pause)).await?;
        // openraft keeps only the meta, and asks `get_current_snapshot` for what it sends.
        Ok(Snapshot { meta, snapshot: Image::default() })
    }
}

impl RaftStateMachine<Types> for Arc<Store> {
    type SnapshotData = Image;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let meta = &self.state.read().meta;
        Ok((meta.last_log_id, meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut is_first = true;
        while let Some((entry, responder)) = entries.try_next().await? {
            // One entry can hold thousands of writes, and a replay of many must not keep heartbeats waiting.
            if !std::mem::take(&mut is_first) {
                tokio::task::yield_now().await;
            }
            let (applied, news) = {
                let mut state = self.state.write();
                (state.apply(entry)?, std::mem::take(&mut state.machine.news))
            };
            news.into_iter().for_each(|position| self.bells[position.index()].notify_waiters());
            if let Some(responder) = responder {
                responder.send(applied);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &Meta, image: Image) -> io::Result<()> {
        let _writing = self.lock_file().await?;
        let (meta, replica) = (meta.clone(), self.replica);
        let state = blocking(&self.disk, move |disk| {
            let machine = Machine::from_image(&image);
            snapshot::write(disk, replica, meta.clone(), image).map(|()| State { meta, machine })
        });
        let state = state.await?;
        *self.state.write() = state;
        Ok(())
    }

    /// The state as it is now, which is cheaper to send than the file and never older. openraft trims the
    /// log by this only at start, when the two are the same because the commit index is not stored.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(Some(self.capture()).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
