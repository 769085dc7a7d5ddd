//! Accepts connections, and hands each request to the part of the server that answers it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use namering_common::codec;
use namering_common::frame::{self, Channel, Frame};
use namering_common::host::{Arrival, Listener, Role};
use namering_common::link::Greeter;
use namering_common::message::{Hello, Refusal, Request};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::peer::PeerRequest;
use crate::node::Node;
use crate::state::Command;

const MAX_CONNECTIONS: usize = 10_000;
pub const HELLO_WAIT: Duration = Duration::from_secs(5);
const HALF_FRAME_WAIT: Duration = Duration::from_secs(30);
/// The unanswered requests of one connection, and of all clients together. Past these, reading waits.
const CONNECTION_QUEUE_BYTES: usize = 32 << 20;
const SERVER_QUEUE_BYTES: usize = 256 << 20;
/// Charged for each request on top of its size, so that their number is bounded too.
const REQUEST_BYTES: usize = 8 << 10;
const QUEUED_REPLIES: usize = 32;
/// The large replies that one connection has not yet taken.
const UNREAD_REPLY_BYTES: usize = 32 << 20;

/// A reply that keeps its share of [`UNREAD_REPLY_BYTES`] until it is written.
pub struct Outgoing {
    frame: Vec<u8>,
    _share: Option<OwnedSemaphorePermit>,
}

impl Outgoing {
    /// Drops a large reply that has no room. Its size is not known until it is made, and to reserve room
    /// beforehand would let walks wait for each other around the ring.
    fn within(room: Arc<Semaphore>, call: u64, frame: Vec<u8>) -> Outgoing {
        if frame.len() <= REQUEST_BYTES {
            return frame.into();
        }
        match room.try_acquire_many_owned(frame.len() as u32) {
            Ok(share) => Outgoing { frame, _share: Some(share) },
            Err(_) => reply(
                call,
                Err::<(), _>(Refusal::Unsure("too many replies are unread; read them and ask again".into())),
            )
            .into(),
        }
    }
}

impl From<Vec<u8>> for Outgoing {
    fn from(frame: Vec<u8>) -> Outgoing {
        Outgoing { frame, _share: None }
    }
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.frame
    }
}

pub async fn accept_forever(node: Arc<Node>, listener: Box<dyn Listener>) {
    let room = Arc::new(Semaphore::new(SERVER_QUEUE_BYTES));
    accept_each(node.clone(), listener, |arrival| converse(node.clone(), arrival, room.clone())).await;
}

/// Runs `converse` in a task of its own for each connection.
pub async fn accept_each<F>(node: Arc<Node>, mut listener: Box<dyn Listener>, converse: impl Fn(Arrival) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        match listener.accept().await {
            Ok((arrival, _)) => {
                let Ok(seat) = seats.clone().try_acquire_owned() else { continue };
                let conversation = converse(arrival);
                node.spawn(async move {
                    if let Err(error) = conversation.await
                        && error.kind() == io::ErrorKind::InvalidData
                    {
                        tracing::warn!("closed a connection that sent bad data: {error}");
                    }
                    drop(seat);
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

fn bad_data(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

pub(super) fn reply(call: u64, result: Result<impl Serialize, Refusal>) -> Vec<u8> {
    Frame::encode(Channel::Reply, call, &result)
}

/// `None` when the peer has closed the connection.
async fn next_frame(
    frames: &mut FramedRead<impl AsyncRead + Unpin, LengthDelimitedCodec>,
) -> io::Result<Option<Frame>> {
    let mut buffered_bytes = 0;
    loop {
        match timeout(HALF_FRAME_WAIT, frames.next()).await {
            Ok(frame) => return frame.map(|frame| Frame::parse(frame?)).transpose(),
            Err(_) if buffered_bytes > 0 => return Err(bad_data("a frame was left half sent")),
            Err(_) => buffered_bytes = frames.read_buffer().len(),
        }
    }
}

async fn converse(node: Arc<Node>, arrival: Arrival, server_room: Arc<Semaphore>) -> io::Result<()> {
    let (stream, role) = timeout(HELLO_WAIT, arrival).await??;
    let (reading, mut writing) = tokio::io::split(stream);
    let mut frames = frame::reader(reading);
    let Some(first) = timeout(HELLO_WAIT, next_frame(&mut frames)).await?? else { return Ok(()) };
    let hello: Hello = codec::decode(&first.body).map_err(bad_data)?;
    let greeted =
        if role == Role::Client && hello.card.is_some() { Err(not_a_server()) } else { node.identity.greet(&hello) };
    writing.write_all(&reply(first.call, greeted.clone().map(|()| node.identity.hello()))).await?;
    writing.flush().await?;
    if greeted.is_err() {
        return Ok(());
    }

    let (replies, mut queue) = mpsc::channel::<Outgoing>(QUEUED_REPLIES);
    let room = Arc::new(Semaphore::new(CONNECTION_QUEUE_BYTES));
    let reply_room = Arc::new(Semaphore::new(UNREAD_REPLY_BYTES));
    let receive = async {
        while let Some(Frame { channel, call, body }) = next_frame(&mut frames).await? {
            // A caller that reads no replies gets no more work done.
            drop(replies.reserve().await);
            // This server may have entered another ring since the greeting.
            if node.identity.check_ring(hello.ring, None).is_err() {
                break;
            }
            let bytes = (body.len() + REQUEST_BYTES) as u32;
            let own_share = room.clone().acquire_many_owned(bytes).await;
            let (node, replies) = (node.clone(), replies.clone());
            match channel {
                Channel::Ping => drop(replies.try_send(reply(call, Ok(())).into())),
                Channel::Client => {
                    let request = codec::decode(&body).map_err(bad_data)?;
                    if let Request::Wait(batches) = request {
                        tokio::spawn(async move { node.wait_and_reply(call, batches, replies).await });
                        continue;
                    }
                    let server_share = server_room.clone().acquire_many_owned(bytes).await;
                    let reply_room = reply_room.clone();
                    tokio::spawn(async move {
                        let frame = Outgoing::within(reply_room, call, answer_client(&node, call, request).await);
                        drop(server_share);
                        drop((replies.send(frame).await, own_share));
                    });
                }
                Channel::Server if role == Role::Server => {
                    let request = codec::decode(&body).map_err(bad_data)?;
                    tokio::spawn(async move {
                        drop((replies.send(answer_peer(&node, call, request).await.into()).await, own_share))
                    });
                }
                Channel::Server => drop(replies.send(reply(call, Err::<(), _>(not_a_server())).into()).await),
                Channel::Hello | Channel::Reply => return Err(bad_data("a frame out of turn")),
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        ended = frame::write_all(writing, &mut queue) => ended,
        ended = receive => ended,
    }
}

fn not_a_server() -> Refusal {
    Refusal::Denied("a client's credentials cannot act as a server's".into())
}

async fn answer_client(node: &Arc<Node>, call: u64, request: Request) -> Vec<u8> {
    match request {
        Request::Direct(batches) => reply(call, node.direct(batches).await),
        Request::Walk { batch, path } => reply(call, Box::pin(node.walk(batch, path)).await),
        Request::Wait(_) => unreachable!("a wait is answered apart"),
        Request::Map => reply(call, node.directions()),
        Request::Backup { position, token } => reply(call, Box::pin(node.backup_part(position, token)).await),
        Request::Status => reply(call, Box::pin(node.status()).await),
        Request::Evict { id, force } => reply(call, Box::pin(node.evict(id, force)).await),
    }
}

async fn answer_peer(node: &Arc<Node>, call: u64, request: PeerRequest) -> Vec<u8> {
    match request {
        PeerRequest::Raft { group, replica, disk, call: message } => match node.addressed_replica(group, replica, disk)
        {
            Ok(replica) => replica.receive(call, *message).await,
            Err(refusal) => reply(call, Err::<(), _>(refusal)),
        },
        PeerRequest::Survey(question) => reply(call, Box::pin(node.report(question)).await),
        PeerRequest::Host { map, group, disk } => reply(call, Box::pin(node.host_replica(&map, group, disk)).await),
        PeerRequest::HandOff { group, number, step } => {
            let proposed = async {
                // Otherwise this server could serve positions while its map says nothing of their move.
                if node.member_map()?.version < number {
                    return Err(Refusal::Busy("the taker has not yet heard of the hand-off".into()));
                }
                node.replica(group)?.propose(Command::HandOff { number, step }).await
            };
            reply(call, Box::pin(proposed).await)
        }
        PeerRequest::Change(change) => reply(call, Box::pin(node.admit(change)).await),
        PeerRequest::Close => reply(call, Box::pin(node.exit_and_end()).await),
    }
}
