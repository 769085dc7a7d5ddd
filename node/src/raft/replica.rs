//! A running replica: how requests reach its state, and its routine upkeep.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use namering_common::host::Host;
use namering_common::limits::CHUNK_BYTES;
use namering_common::map::GroupId;
use namering_common::message::{Batch, BatchResult, Refusal};
use namering_common::position::{Position, ServerId};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{LinearizerOption, RaftMetrics};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLockReadGuard};
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::network::{Follower, Network, Vitals};
use super::store::Store;
use super::{READ_LEASE, Raft, ReplicaId, Types, config};
use crate::measurements::Counters;
use crate::net::peer::Peers;
use crate::state::{Applied, Command, Image, Machine};
use crate::storage::disk::Disk;
use crate::storage::log::Log;

const LEASE_WAIT: Duration = Duration::from_millis(300);
const COMMIT_WAIT: Duration = Duration::from_millis(1500);
const QUEUED_PROPOSALS: usize = 1024;
/// Whatever arrives while these are being committed shares the next entry.
const ENTRIES_IN_FLIGHT: usize = 2;
const COMPACTIONS_PER_UPKEEP: usize = 16;
/// A snapshot is taken when the log outgrows both this and the state.
const SNAPSHOT_AFTER_BYTES: u64 = 16 << 20;

/// What all the replicas of a server share.
pub struct Surroundings {
    pub host: Arc<dyn Host>,
    pub disk: Arc<dyn Disk>,
    pub peers: Peers,
    pub memory_full: AtomicBool,
    pub stopping: AtomicBool,
    pub(crate) counters: Counters,
}

pub type Followers = Arc<Mutex<BTreeMap<ReplicaId, Follower>>>;

struct Proposal {
    batches: Vec<Batch>,
    caller: oneshot::Sender<Vec<BatchResult>>,
}

pub struct Replica {
    pub group: GroupId,
    pub id: ReplicaId,
    pub raft: Raft,
    pub followers: Followers,
    /// Ends the tasks that work for this replica.
    pub closing: CancellationToken,
    pub surroundings: Arc<Surroundings>,
    pub(super) log: Arc<Log>,
    /// The snapshot being received, under its sender's number for it.
    pub(super) upload: Mutex<Option<(u64, Image)>>,
    store: Arc<Store>,
    proposals: mpsc::Sender<Proposal>,
    upkeep: Mutex<Upkeep>,
}

#[derive(Default)]
struct Upkeep {
    snapshot_at_bytes: u64,
    /// The applied index at the last two rounds of upkeep, the older first.
    applied: [Option<u64>; 2],
    /// The applied index at which nothing was left to compact.
    compacted: Option<u64>,
}

impl Replica {
    pub async fn open(surroundings: Arc<Surroundings>, group: GroupId, id: ReplicaId) -> io::Result<Arc<Replica>> {
        let store = Store::open(surroundings.disk.clone(), id).await?;
        let log = Log::open(surroundings.disk.clone(), id).await?;
        let followers = Followers::default();
        let network = Arc::new(Network { group, surroundings: surroundings.clone(), followers: followers.clone() });
        let raft = if log.inspect(|index| index.purged) > store.state.read().meta.last_log_id {
            Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the file `{id:016x}.snapshot` is missing or too old"),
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
        let (proposals, queue) = mpsc::channel(QUEUED_PROPOSALS);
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
        replica.spawn(replica.clone().fill_entries(queue));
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

    pub fn last_log(&self) -> Option<super::LogId> {
        self.log.inspect(|index| index.last)
    }

    pub fn written_bytes(&self) -> u64 {
        self.log.inspect(|index| index.written_bytes)
    }

    /// A follower that has applied this much is not behind by more than a moment.
    pub fn recently_applied(&self) -> Option<u64> {
        self.upkeep.lock().applied[0]
    }

    fn applied(&self) -> Option<u64> {
        self.store.state.read().meta.last_log_id.map(|log_id| log_id.index)
    }

    pub(super) fn vitals(&self) -> Vitals {
        let Surroundings { memory_full, stopping, .. } = &*self.surroundings;
        Vitals { applied: self.applied(), memory_full: memory_full.load(Relaxed), stopping: stopping.load(Relaxed) }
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
        if self.applied() >= Some(linearizer.read_log_id().index()) {
            return Ok(());
        }
        match linearizer.try_await_ready(&self.raft, Some(LEASE_WAIT)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Refusal::Busy(format!("server {} is catching up", self.surroundings.peers.identity.id))),
        }
    }

    /// Commits `command`, waiting for as long as this replica leads.
    async fn commit(&self, command: Command) -> Result<Applied, Refusal> {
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
        let mut committed = if logged.is_empty() { Vec::new() } else { self.run_through_log(logged).await }.into_iter();
        results
            .into_iter()
            .map(|result| result.or_else(|| committed.next()).unwrap_or_else(|| Err(uncommitted())))
            .collect()
    }

    /// Empty if the outcome is not known in time.
    async fn run_through_log(&self, batches: Vec<Batch>) -> Vec<BatchResult> {
        let (caller, results) = oneshot::channel();
        let committed = async {
            self.proposals.send(Proposal { batches, caller }).await.ok()?;
            results.await.ok()
        };
        timeout(COMMIT_WAIT, committed).await.ok().flatten().unwrap_or_default()
    }

    /// Puts as many waiting proposals as fit into each log entry.
    async fn fill_entries(self: Arc<Replica>, mut queue: mpsc::Receiver<Proposal>) {
        let turns = Arc::new(Semaphore::new(ENTRIES_IN_FLIGHT));
        while let Ok(turn) = turns.clone().acquire_owned().await
            && let Some(first) = queue.recv().await
        {
            let (mut batches, mut callers, mut bytes) = (Vec::new(), Vec::new(), 0);
            let mut next = Some(first);
            while let Some(proposal) = next {
                if !proposal.caller.is_closed() {
                    bytes += proposal.batches.iter().map(Batch::weight).sum::<usize>();
                    callers.push((proposal.caller, proposal.batches.len()));
                    batches.extend(proposal.batches);
                }
                next = if bytes < CHUNK_BYTES { queue.try_recv().ok() } else { None };
            }
            let memory_full = self.surroundings.memory_full.load(Relaxed)
                || self.followers.lock().values().any(|follower| follower.vitals.memory_full);
            let (count, time_ms, replica) = (batches.len(), self.surroundings.host.now_ms(), self.clone());
            self.spawn(async move {
                let mut results = match replica.commit(Command::Run { time_ms, memory_full, batches }).await {
                    Ok(Applied::Ran(results)) => results,
                    Ok(_) => Vec::new(),
                    Err(refusal) => vec![Err(refusal); count],
                }
                .into_iter();
                for (caller, count) in callers {
                    let _ = caller.send(results.by_ref().take(count).collect());
                }
                drop(turn);
            });
        }
    }

    /// Under writes, full pages would soon be split again.
    async fn compact_in_a_lull(&self, applied: Option<u64>) {
        let Upkeep { applied: [_, before], compacted, .. } = *self.upkeep.lock();
        if before != applied || compacted == applied {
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

    /// To be called at a steady pace. Starts a snapshot when one is due.
    pub async fn keep_up(&self) {
        let (written_bytes, state_bytes) = (self.written_bytes(), self.machine().bytes() as u64);
        let applied = self.applied();
        self.compact_in_a_lull(applied).await;
        let snapshot_due = {
            let mut upkeep = self.upkeep.lock();
            upkeep.applied = [upkeep.applied[1], applied];
            // Right after a start the log is long and not yet applied, so a snapshot would trim nothing.
            let due = written_bytes - upkeep.snapshot_at_bytes > state_bytes.max(SNAPSHOT_AFTER_BYTES)
                && self.metrics(|metrics| metrics.last_applied > metrics.snapshot);
            if due {
                upkeep.snapshot_at_bytes = written_bytes;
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
