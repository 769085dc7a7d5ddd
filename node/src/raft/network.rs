//! Raft's messages between the replicas of a group: both the sending and the receiving side.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use namering_common::frame::{Channel, Frame};
use namering_common::limits::CHUNK_BYTES;
use namering_common::map::GroupId;
use namering_common::message::Refusal;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::replica::{Followers, Replica};
use super::store::Store;
use super::surroundings::Surroundings;
use crate::net::peer::PeerRequest;
use crate::pacer::Pacer;
use crate::state::{Head, Image, Piece, chunks};
use crate::storage::log::Log;
use crate::types::{Meta, ReplicaId, Seat, Types, Vote};

/// A peer that hangs is noticed much sooner, by its connection. This bounds one whose disk hangs.
const CALL_WAIT: Duration = Duration::from_secs(5);
const COMMIT_NEWS_WAIT: Duration = Duration::from_millis(4);
const OUTRUN_PAUSE: Duration = Duration::from_millis(4);
/// The slowest disk on which installing a snapshot is still waited for.
const SLOWEST_BYTES_PER_SECOND: usize = 1 << 20;

type Appended = Result<AppendResult<Types>, RPCError<Types>>;

#[derive(Serialize, Deserialize)]
pub enum RaftCall {
    /// `acknowledged` is the last index that the receiver told this leader it has.
    Append {
        request: AppendEntriesRequest<Types>,
        acknowledged: Option<u64>,
    },
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    SnapshotStart {
        upload: u64,
        head: Head,
    },
    SnapshotPieces {
        upload: u64,
        pieces: Vec<Piece>,
    },
    SnapshotEnd {
        upload: u64,
        vote: Vote,
        meta: Meta,
    },
}

/// What a follower tells its leader with each acknowledgement.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Vitals {
    pub applied: Option<u64>,
    pub memory_full: bool,
    pub stopping: bool,
}

/// What a leader knows of one follower.
#[derive(Clone, Copy, Default)]
pub struct Follower {
    pub vitals: Vitals,
    pub heard: Option<Instant>,
    /// Its server says that it has no such replica.
    pub gone: bool,
}

/// A snapshot that is being received.
pub struct Upload {
    /// Its sender's number for it.
    number: u64,
    image: Image,
    pub heard: Instant,
}

pub struct Network {
    pub group: GroupId,
    pub surroundings: Arc<Surroundings>,
    pub followers: Followers,
    pub log: Arc<Log>,
    pub store: Arc<Store>,
}

pub struct Wire {
    network: Arc<Network>,
    replica: ReplicaId,
    seat: Seat,
    /// Under which vote the target acknowledged which index.
    acknowledged: Option<(Vote, u64)>,
    gave_way: Option<Instant>,
}

impl RaftNetworkFactory<Types> for Arc<Network> {
    type Network = Wire;

    async fn new_client(&mut self, replica: ReplicaId, seat: &Seat) -> Wire {
        Wire { network: self.clone(), replica, seat: *seat, acknowledged: None, gave_way: None }
    }
}

impl Wire {
    /// Whether the entry at `index` was committed without this follower, which is not far behind.
    fn was_outrun(&self, index: u64) -> bool {
        let Network { log, store, .. } = &*self.network;
        store.applied() >= Some(index) && log.inspect(|log| log.bytes_after(index)) < CHUNK_BYTES as u64
    }

    /// openraft trims no log that a follower is still being sent. After a failure it does, and sends a snapshot.
    fn should_give_way_to_snapshot(&mut self, index: u64) -> bool {
        let Network { log, store, .. } = &*self.network;
        let gives_way = log.inspect(|log| log.bytes_after(index)) > 2 * store.log_allowance_bytes()
            && self.gave_way.is_none_or(|when| when.elapsed() > CALL_WAIT);
        if gives_way {
            self.gave_way = Some(Instant::now());
        }
        gives_way
    }

    async fn call<R: DeserializeOwned>(&self, call: RaftCall, wait: Duration) -> Result<R, Unreachable<Types>> {
        let Network { group, surroundings, followers, .. } = &*self.network;
        let request =
            PeerRequest::Raft { group: *group, replica: self.replica, disk: self.seat.disk, call: Box::new(call) };
        let reply = timeout(wait, surroundings.peers.call_seat(self.seat, &request)).await;
        reply.unwrap_or_else(|_| Err(Refusal::Unsure("no answer in time".into()))).map_err(|refusal| {
            let gone = matches!(refusal, Refusal::Denied(_));
            followers.lock().insert(self.replica, Follower { gone, ..Follower::default() });
            Unreachable::new(&refusal)
        })
    }
}

impl RaftNetworkV2<Types> for Wire {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        if request.entries.first().is_some_and(|first| self.should_give_way_to_snapshot(first.log_id.index)) {
            return Err(Unreachable::new(&Refusal::Busy("the follower is too far behind".into())).into());
        }
        // An empty message may be acknowledged while the snapshot that it follows is still being installed.
        let (vote, is_synced) = (request.vote, !request.entries.is_empty());
        let acknowledged = self.acknowledged.filter(|&(under, _)| under == vote).map(|(_, index)| index);
        let (result, vitals): (StreamAppendResult<Types>, Vitals) =
            self.call(RaftCall::Append { request, acknowledged }, CALL_WAIT).await?;
        if is_synced && let Ok(Some(matching)) = &result {
            self.acknowledged = Some((vote, matching.index));
        }
        self.network
            .followers
            .lock()
            .insert(self.replica, Follower { vitals, heard: Some(Instant::now()), gone: false });
        Ok(result.map_err(Into::into))
    }

    /// openraft follows each commit with a message that only announces it. Under load the next entry is a
    /// moment away and announces it too, so one exchange does for both.
    ///
    /// A follower that the last commit did not need pauses, and then takes several entries with one sync.
    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Appended>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let exchanges = stream::unfold(Some((self, requests.fuse(), option, false)), |state| async {
            let (wire, mut requests, option, outrun) = state?;
            if outrun {
                sleep(OUTRUN_PAUSE).await;
            }
            let (mut request, mut results) = (requests.next().await?, Vec::new());
            if request.entries.is_empty()
                && wire
                    .acknowledged
                    .is_some_and(|last| Some(last) == request.prev_log_id.map(|prev| (request.vote, prev.index)))
                && let Ok(Some(next)) = timeout(COMMIT_NEWS_WAIT, requests.next()).await
            {
                results.push(Ok(Ok(std::mem::replace(&mut request, next).prev_log_id)));
            }
            let last = request.entries.last().map(|entry| entry.log_id.index);
            let result = wire.append_entries(request, option.clone()).await;
            let outrun = last.is_some_and(|last| wire.was_outrun(last));
            let succeeded = matches!(result, Ok(Ok(_)));
            // Only a real acknowledgement may stand for the skipped message, because it renews the lease.
            if succeeded || results.is_empty() {
                results.push(result);
            } else {
                results = vec![Err(Unreachable::new(&Refusal::Unsure("an append failed".into())).into())];
            }
            Some((stream::iter(results), succeeded.then_some((wire, requests, option, outrun))))
        });
        Box::pin(async { Ok(exchanges.flatten().boxed()) })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(RaftCall::Vote(request), CALL_WAIT).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(RaftCall::PreVote(request), CALL_WAIT).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.call(RaftCall::TransferLeader(request), CALL_WAIT).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot: Image { head, pieces } }: SnapshotOf<Types, Image>,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Network { surroundings, log, store, .. } = &*self.network;
        let (upload, index) = (surroundings.host.random(), meta.last_log_id.map_or(0, |last| last.index));
        let bytes: usize = pieces.iter().map(Piece::weight).sum();
        let install_wait = CALL_WAIT + Duration::from_secs((bytes / SLOWEST_BYTES_PER_SECOND) as u64);
        let mut parts = chunks(pieces, Piece::weight).collect::<Vec<_>>().into_iter();
        let mut pacer = Pacer::new(&surroundings.counters);
        let send = async {
            self.call::<()>(RaftCall::SnapshotStart { upload, head }, CALL_WAIT).await?;
            for pieces in &mut parts {
                self.call::<()>(RaftCall::SnapshotPieces { upload, pieces }, CALL_WAIT).await?;
                if !store.is_overdue(log.inspect(|log| log.bytes_after(index))) {
                    pacer.rest().await;
                }
            }
            self.call(RaftCall::SnapshotEnd { upload, vote, meta }, install_wait).await
        };
        tokio::select! {
            biased;
            closed = cancelled => Err(closed.into()),
            response = send => Ok(response?),
        }
    }
}

impl Replica {
    /// Answers a peer's call with an encoded reply frame.
    pub async fn receive(&self, number: u64, call: RaftCall) -> Vec<u8> {
        fn reply(number: u64, result: Result<impl Serialize, impl ToString>) -> Vec<u8> {
            Frame::encode(Channel::Reply, number, &result.map_err(|error| Refusal::Unavailable(error.to_string())))
        }
        const ABANDONED: &str = "another snapshot has replaced this one";
        match call {
            RaftCall::Append { request, acknowledged } if self.has_forgotten(&request.vote, acknowledged) => {
                self.surroundings.peers.identity.halt_as_old_copy();
                reply(number, Err::<(), _>(Refusal::OldDisk))
            }
            RaftCall::Append { request, .. } => {
                let result = self.raft.append_entries(request).await;
                reply(
                    number,
                    result.map(|result| (result.map_err(Into::into) as StreamAppendResult<Types>, self.vitals())),
                )
            }
            RaftCall::Vote(request) => reply(number, self.raft.vote(request).await),
            RaftCall::PreVote(request) => reply(number, self.raft.pre_vote(request).await),
            RaftCall::TransferLeader(request) => reply(number, self.raft.handle_transfer_leader(request).await),
            RaftCall::SnapshotStart { upload, head } => {
                *self.upload.lock() =
                    Some(Upload { number: upload, image: Image { head, pieces: Vec::new() }, heard: Instant::now() });
                reply(number, Ok::<_, &str>(()))
            }
            RaftCall::SnapshotPieces { upload, pieces } => {
                let mut current = self.upload.lock();
                let extended = current.as_mut().filter(|current| current.number == upload).map(|current| {
                    current.image.pieces.extend(pieces);
                    current.heard = Instant::now();
                });
                reply(number, extended.ok_or(ABANDONED))
            }
            RaftCall::SnapshotEnd { upload, vote, meta } => {
                let image = self.upload.lock().take_if(|current| current.number == upload).map(|current| current.image);
                let Some(snapshot) = image else { return reply(number, Err::<(), _>(ABANDONED)) };
                reply(number, self.raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await)
            }
        }
    }

    /// Only a later leader may shorten a log, so otherwise a shorter one means that the disk went back in time.
    fn has_forgotten(&self, leader: &Vote, acknowledged: Option<u64>) -> bool {
        self.log.inspect(|index| {
            index.last.map(|last| last.index) < acknowledged && index.vote.is_none_or(|vote| vote <= *leader)
        })
    }
}
