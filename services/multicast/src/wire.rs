//! What a participant and the coordinator say to each other. On each connection, one side asks and the other
//! answers, a frame at a time.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use namering_client::Message;
use namering_common::codec;
use namering_common::frame::{self, Channel, Frame};
use namering_common::host::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::config::MemberId;

/// Stands in each frame's call number, to tell this protocol and its version from any other.
const PROTOCOL: u64 = u64::from_be_bytes(*b"mcast/01");
/// To connect, and to greet.
pub const CONNECT_WAIT: Duration = Duration::from_secs(3);
/// A courier with nothing to deliver says so this often.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// After this much silence, a courier or a member takes the other for dead.
pub const SILENCE: Duration = Duration::from_secs(10);
/// The coordinator closes a connection that asks nothing for this long.
pub const IDLE: Duration = Duration::from_secs(60);

/// Drawn once for each run of a participant, which takes messages only from a courier that knows it.
pub type Token = u64;

/// Answered with a `Result<Answer, Refusal>`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The address that the request came from, which is where the participant must listen.
    WhereAmI,
    Member {
        id: MemberId,
        token: Token,
        verb: Verb,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Verb {
    Register { port: u16 },
    Reconnect { port: u16 },
    Disconnect,
    Deregister,
    Send(Bytes),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Done,
    At(IpAddr),
    Sent { sequence: u64 },
}

/// A courier sends its member's token and then these. Each is answered with `()`.
#[derive(Default, Serialize, Deserialize)]
pub struct Parcel {
    /// Messages before these that were older than the threshold.
    pub too_old: u64,
    /// Messages before these that the topic's retention removed.
    pub lost: u64,
    pub messages: Vec<Message>,
}

pub struct Wire(FramedRead<Stream, LengthDelimitedCodec>);

pub async fn within<T>(wait: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(wait, work).await.unwrap_or_else(|_| Err(io::Error::new(io::ErrorKind::TimedOut, "it does not answer")))
}

impl Wire {
    pub fn new(stream: Stream) -> Wire {
        Wire(frame::reader(stream))
    }

    pub async fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        let (stream, frame) = (self.0.get_mut(), Frame::encode(Channel::Client, PROTOCOL, value));
        within(SILENCE, async {
            stream.write_all(&frame).await?;
            stream.flush().await
        })
        .await
    }

    /// Loses nothing if it is cancelled.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
        match Frame::parse(self.0.next().await.ok_or_else(closed)??)? {
            Frame { call: PROTOCOL, body, .. } => codec::decode(&body).map_err(io::Error::other),
            _ => Err(io::Error::other("it speaks another protocol")),
        }
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, question: &impl Serialize, wait: Duration) -> io::Result<T> {
        self.send(question).await?;
        within(wait, self.receive()).await
    }

    /// For the side that asks: resolves when the other side hangs up or speaks out of turn.
    pub async fn broken(&mut self) {
        self.0.next().await;
    }
}
