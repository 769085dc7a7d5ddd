//! One client's socket: takes commands in turns, and sends replies as they become known.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use namering_common::host::Stream;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::task::coop::consume_budget;
use tokio::task::yield_now;
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::io::poll_read_buf;

use super::memory::Share;
use super::request::Parser;
use super::session::Session;
use super::value::{Failure, Value};

const READ_BYTES: usize = 16 << 10;
/// An empty buffer that has grown past this is given back.
const KEPT_BYTES: usize = 64 << 10;
/// After this much in one turn, other tasks get theirs.
const TURN_COMMANDS: usize = 256;
const TURN_REPLY_BYTES: usize = 256 << 10;
/// How long a command may stay half sent, or replies unread, with no byte moving.
const STALL_WAIT: Duration = Duration::from_secs(60);
const FAREWELL_WAIT: Duration = Duration::from_secs(2);

pub struct Connection {
    stream: Stream,
    session: Session,
    share: Share,
    parser: Parser,
    input: BytesMut,
    /// `input` holds no whole command.
    starved: bool,
    /// The stream may be holding replies back.
    unflushed: bool,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    pub fn new(stream: Stream, session: Session, share: Share) -> Connection {
        let (parser, input) = Default::default();
        Connection { stream, session, share, parser, input, starved: true, unflushed: false, stall: None }
    }

    pub async fn serve(mut self) -> io::Result<()> {
        while poll_fn(|context| self.poll_work(context)).await? {
            let was_long = self.take_turn().await;
            self.session.answer_gets();
            if was_long { yield_now().await } else { consume_budget().await }
        }
        // Closing a socket that has unread input resets it, and the last reply could be lost.
        let farewell = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        timeout(FAREWELL_WAIT, farewell).await?.map(drop)
    }

    fn can_take_command(&self) -> bool {
        !self.starved && self.session.takes_commands()
    }

    /// Starts the commands that have arrived, and says whether the turn was a long one.
    async fn take_turn(&mut self) -> bool {
        let mut client = None;
        let enough_bytes = self.session.output.bytes.len() + TURN_REPLY_BYTES;
        for _ in 0..TURN_COMMANDS {
            if self.session.backlog.can_submit() {
                let client = match &client {
                    Some(client) => client,
                    None => client.insert(self.session.caller.port.client().await),
                };
                self.session.backlog.submit(client).await;
            }
            if self.session.output.bytes.len() >= enough_bytes {
                break;
            } else if !self.can_take_command() {
                return false;
            }
            match self.parser.parse(&mut self.input) {
                Ok(Some(words)) => {
                    self.session.handle(words);
                    let used = words.bytes.len();
                    self.input.advance(used);
                }
                Ok(None) => self.starved = true,
                Err(error) => self.session.end_with(Value::Error(Failure::new(format!("Protocol error: {error}")))),
            }
        }
        true
    }

    /// Moves bytes until there is work for a turn. False when the connection is finished.
    fn poll_work(&mut self, context: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let answered = self.session.poll_replies(context).is_ready();
        if self.session.poll_messages(context).is_ready() {
            // There may be more, once other tasks have had their turn.
            context.waker().wake_by_ref();
        }
        let sent = self.poll_send(context)?.is_ready();
        if self.starved && !self.session.ending {
            let _ = self.poll_receive(context)?;
        }
        self.share.hold(self.input.len() + self.parser.held_bytes() + self.session.held_bytes());
        if self.can_take_command() || self.session.backlog.can_submit() {
            return Poll::Ready(Ok(true));
        } else if self.session.ending && answered && sent {
            return Poll::Ready(Ok(false));
        } else if !sent || (self.starved && !self.input.is_empty()) {
            ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(STALL_WAIT))).poll_unpin(context));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        Poll::Pending
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let output = &mut self.session.output.bytes;
        while !output.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => output.advance(sent),
            }
            (self.unflushed, self.stall) = (true, None);
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            self.unflushed = false;
            release_if_large(output);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        release_if_large(&mut self.input);
        self.input.reserve(READ_BYTES);
        match ready!(poll_read_buf(Pin::new(&mut self.stream), context, &mut self.input)) {
            Ok(1..) => (self.starved, self.stall) = (false, None),
            // Many clients close a TLS connection without saying so first.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Poll::Ready(Err(error)),
            _ => self.session.ending = true,
        }
        Poll::Ready(Ok(()))
    }
}

fn release_if_large(buffer: &mut BytesMut) {
    if buffer.is_empty() && buffer.try_reclaim(KEPT_BYTES + 1) {
        *buffer = BytesMut::new();
    }
}
