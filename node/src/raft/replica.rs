//! A running replica: how requests reach its state, and its routine upkeep.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use namering_common::limits::CHUNK_BYTES;
use namering_common::map::GroupId;
use namering_common::message::{Batch, BatchResult, Refusal};
use namering_common::position::{Position, ServerId};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{LinearizerOption, RaftMetrics};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLockReadGuard};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::network::{Follower, Network, Upload, Vitals};
use super::proposals::Proposals;
use super::store::Store;
use super::surroundings::Surroundings;
use super::{READ_LEASE, Raft, config};
use crate::state::{Applied, Command, Machine};
use crate::storage::log::Log;
use crate::storage::snapshot;
use crate::types::{LogId, ReplicaId, Types};

const LEASE_WAIT: Duration = Duration::from_millis(300);
pub(super) const COMMIT_WAIT: Duration = Duration::from_millis(1500);
const COMPACTIONS_PER_UPKEEP: usize = 16;
/// The sender of a snapshot that has been silent this long has given up.
const UPLOAD_WAIT: Duration = Duration::from_secs(10);

pub type Followers = Arc<Mutex<BTreeMap<ReplicaId, Follower>>>;

pub struct Replica {
    pub group: GroupId,
    pub id: ReplicaId,
    pub raft: Raft,
    pub followers: Followers,
    /// Ends the tasks that work for this replica.
    pub closing: CancellationToken,
    pub surroundings: Arc<Surroundings>,
    pub(super) log: Arc<Log>,
    pub(super) upload: Mutex<Option<Upload>>,
    store: Arc<Store>,
    proposals: Proposals,
    upkeep: Mutex<Upkeep>,
}

#[derive(Default)]
struct Upkeep {
    /// The size of the log, and the last applied entry, when a snapshot was last asked for.
    snapshot_at_bytes: u64,
    snapshot_through: Option<LogId>,
    /// The applied index at the last rounds of upkeep, the oldest first. They reach back further than the
    /// heartbeat with which an idle follower reports its own.
    applied: [Option<u64>; 4],
    /// The applied index at which nothing was left to compact.
    compacted: Option<u64>,
    /// The followers that were answering at the last round.
    heard: Vec<ReplicaId>,
}

impl Replica {
    pub async fn open(surroundings: Arc<Surroundings>, group: GroupId, id: ReplicaId) -> io::Result<Arc<Replica>> {
        let Surroundings { disk, snapshots, counters, .. } = &*surroundings;
        let store = Store::open(disk.clone(), id, snapshots.clone(), counters.clone()).await?;
        let log = Log::open(disk.clone(), id).await?;
        let followers = Followers::default();
        let network = Arc::new(Network {
            group,
            surroundings: surroundings.clone(),
            followers: followers.clone(),
            log: log.clone(),
            store: store.clone(),
        });
        let raft = if log.inspect(|index| index.purged) > store.state.read().meta.last_log_id {
            Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the file `{}` is missing or too old", snapshot::file_name(id)),
            ))
        } else {
            Raft::new(id, config(), network, log.clone(), store.clone()).await.map_err(io::Error::other)
        };
        let raft = match raft {
            Ok(raft) => raft,
            Err(error) => {
                log.close().await;
                return Err(error);
            }
        };
        let (proposals, queue) = Proposals::new();
        let (closing, upload, upkeep) = Default::default();
        let replica = Arc::new(Replica {
            group,
            id,
            raft,
            followers,
            closing,
            surroundings,
            log,
            upload,
            store,
            proposals,
            upkeep,
        });
        replica.spawn(queue.fill_entries(replica.clone()));
        Ok(replica)
    }

    /// Runs `task` until the replica closes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(task));
    }

    /// Waits until the replica touches its files no more.
    pub async fn close(&self) {
        self.closing.cancel();
        let _ = self.raft.shutdown().await;
        self.log.close().await;
        self.store.close().await;
    }

    pub fn machine(&self) -> MappedRwLockReadGuard<'_, Machine> {
        RwLockReadGuard::map(self.store.state.read(), |state| &state.machine)
    }

    /// Rings when a reader that waits at `position` should look again.
    pub fn bell(&self, position: Position) -> &Notify {
        &self.store.bells[position.index()]
    }

    pub fn metrics<T>(&self, look: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        look(&self.raft.metrics().borrow_watched())
    }

    pub fn last_log(&self) -> Option<LogId> {
        self.log.inspect(|index| index.last)
    }

    pub fn written_bytes(&self) -> u64 {
        self.log.inspect(|index| index.written_bytes)
    }

    /// A follower that has applied this much is not behind by more than a moment.
    pub fn recently_applied(&self) -> Option<u64> {
        self.upkeep.lock().applied[0]
    }

    pub(super) fn vitals(&self) -> Vitals {
        let Surroundings { memory_full, stopping, .. } = &*self.surroundings;
        Vitals {
            applied: self.store.applied(),
            memory_full: memory_full.load(Relaxed),
            stopping: stopping.load(Relaxed),
        }
    }

    fn leader(&self) -> Option<ServerId> {
        self.metrics(|metrics| Some(metrics.membership_config.get_node(&metrics.current_leader?)?.server))
    }

    /// What to tell a caller when this replica cannot act as leader.
    pub fn not_leading(&self) -> Refusal {
        let me = self.surroundings.peers.identity.id;
        match self.leader() {
            Some(leader) if leader != me => Refusal::Redirect(leader),
            _ => {
                let voters = self.metrics(|metrics| {
                    let members = &metrics.membership_config;
                    let seats = members.voter_ids().filter_map(|voter| members.get_node(&voter).copied());
                    seats.map(|seat| seat.to_string()).collect::<Vec<_>>()
                });
                Refusal::Unavailable(format!(
                    "the arc needs a majority of its servers ({}) to be up",
                    voters.join(", ")
                ))
            }
        }
    }

    /// Succeeds if the machine now holds every write that was acknowledged before this call.
    pub async fn confirm_lead(&self) -> Result<(), Refusal> {
        if !self.raft.is_leader() {
            return Err(self.not_leading());
        }
        let lease = LinearizerOption::new(Some(READ_LEASE), true).with_wait_timeout(LEASE_WAIT);
        let linearizer = self.raft.get_local_read_linearizer(lease).await.map_err(|_| self.not_leading())?;
        if self.store.applied() >= Some(linearizer.read_log_id().index()) {
            return Ok(());
        }
        match linearizer.try_await_ready(&self.raft, Some(LEASE_WAIT)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Refusal::Busy(format!("server {} is catching up", self.surroundings.peers.identity.id))),
        }
    }

    /// Commits `command`, waiting for as long as this replica leads.
    pub(super) async fn commit(&self, command: Command) -> Result<Applied, Refusal> {
        match self.raft.client_write(Arc::new(command)).await {
            Ok(response) => Ok(response.data),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Err(self.not_leading()),
            Err(RaftError::Fatal(fault)) => Err(Refusal::Unsure(format!("the server's storage failed: {fault}"))),
            Err(_) => Err(Refusal::Unsure("the leader changed".into())),
        }
    }

    pub async fn propose(&self, command: Command) -> Result<Applied, Refusal> {
        self.confirm_lead().await?;
        timeout(COMMIT_WAIT, self.commit(command)).await.unwrap_or_else(|_| Err(uncommitted()))
    }

    /// Answers each batch: from the state if it only reads, and otherwise through the log.
    pub async fn run(&self, batches: Vec<Batch>) -> Vec<BatchResult> {
        if let Err(refusal) = self.confirm_lead().await {
            return vec![Err(refusal); batches.len()];
        }
        let (mut results, mut logged) = (Vec::with_capacity(batches.len()), Vec::new());
        {
            let (machine, now_ms) = (self.machine(), self.surroundings.host.now_ms());
            let mut reply_bytes = 0;
            if batches.first().is_some_and(|batch| batch.ticket.is_none()) {
                machine.warm_for(&batches);
            }
            for batch in batches {
                results.push(match machine.readable(batch.position, now_ms) {
                    Err(refusal) => Some(Err(refusal)),
                    Ok(Some(_)) if batch.ticket.is_none() && reply_bytes >= CHUNK_BYTES => Some(Ok(Vec::new())),
                    Ok(Some((shelf, now_ms))) if batch.ticket.is_none() => {
                        let replies = shelf.read(&batch.ops, now_ms);
                        reply_bytes += replies.iter().map(|reply| reply.weight()).sum::<usize>();
                        Some(Ok(replies))
                    }
                    Ok(_) => {
                        logged.push(batch);
                        None
                    }
                });
            }
        }
        let mut committed = if logged.is_empty() { Vec::new() } else { self.proposals.run(logged).await }.into_iter();
        results
            .into_iter()
            .map(|result| result.or_else(|| committed.next()).unwrap_or_else(|| Err(uncommitted())))
            .collect()
    }

    /// Under writes, full pages would soon be split again, so they are packed then only if memory is short.
    async fn compact_in_a_lull(&self, applied: Option<u64>) {
        let Upkeep { applied: [.., before], compacted, .. } = *self.upkeep.lock();
        if (before != applied && !self.surroundings.memory_full.load(Relaxed)) || compacted == applied {
            return;
        }
        for _ in 0..COMPACTIONS_PER_UPKEEP {
            if !self.store.compact_some() {
                self.upkeep.lock().compacted = applied;
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// openraft waits up to a second before it sends entries to a follower that was away, whatever heartbeats say.
    async fn hurry_returned_followers(&self) {
        let heard: Vec<_> =
            self.followers.lock().iter().filter_map(|(&id, follower)| follower.heard.and(Some(id))).collect();
        let before = std::mem::replace(&mut self.upkeep.lock().heard, heard.clone());
        for returned in heard.into_iter().filter(|id| !before.contains(id)) {
            let _ = self.raft.trigger().reset_backoff([returned]).await;
        }
    }

    /// A leader whose server takes no connections is not merely slow, so its followers need not wait out the election
    /// timeout. openraft ignores this until the leader's lease has ended.
    async fn replace_a_dead_leader(&self) {
        if self.leader().is_some_and(|leader| self.surroundings.peers.is_suspect(leader)) {
            let _ = self.raft.trigger().elect(true).await;
        }
    }

    /// Whether a snapshot was asked for long ago, and is not yet written.
    pub fn is_snapshot_overdue(&self) -> bool {
        let Upkeep { snapshot_at_bytes, snapshot_through, .. } = *self.upkeep.lock();
        self.metrics(|metrics| metrics.snapshot < snapshot_through)
            && self.store.is_overdue(self.written_bytes() - snapshot_at_bytes)
    }

    /// To be called at a steady pace. Starts a snapshot when one is due.
    pub async fn keep_up(&self) {
        self.upload.lock().take_if(|upload| upload.heard.elapsed() > UPLOAD_WAIT);
        self.hurry_returned_followers().await;
        self.replace_a_dead_leader().await;
        let (written_bytes, allowance_bytes) = (self.written_bytes(), self.store.log_allowance_bytes());
        let applied = self.store.applied();
        self.compact_in_a_lull(applied).await;
        let snapshot_due = {
            let mut upkeep = self.upkeep.lock();
            upkeep.applied[0] = applied;
            upkeep.applied.rotate_left(1);
            let (last_applied, snapshot) = self.metrics(|metrics| (metrics.last_applied, metrics.snapshot));
            // Right after a start the log is long and not yet applied, so a snapshot would trim nothing.
            let due = written_bytes - upkeep.snapshot_at_bytes > allowance_bytes && last_applied > snapshot;
            if due {
                (upkeep.snapshot_at_bytes, upkeep.snapshot_through) = (written_bytes, last_applied);
            }
            due
        };
        if snapshot_due {
            let _ = self.raft.trigger().snapshot().await;
        }
    }
}

fn uncommitted() -> Refusal {
    Refusal::Unsure("a majority of the arc's servers did not confirm it in time".into())
}
