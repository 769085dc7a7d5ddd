//! Calls to servers, many at once over one connection to each.
//!
//! A connection that stays silent while calls wait is pinged, and then dropped. So a server that hangs
//! looks the same as one that died, while one that is merely slow is waited for.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::codec;
use crate::frame::{self, Channel, Frame};
use crate::host::Host;
use crate::message::{Hello, Refusal};

const CONNECT_WAIT: Duration = Duration::from_secs(1);
const QUIET_CHECK: Duration = Duration::from_millis(250);
const QUIET_CHECKS_BEFORE_DROP: u32 = 4;
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);
const QUEUED_FRAMES: usize = 256;

/// The caller's side of the handshake.
pub trait Greeter: Send + Sync + 'static {
    fn hello(&self) -> Hello;
    /// Judges the answer from `address`. An error closes the connection.
    fn answered(&self, address: &str, answer: Result<Hello, Refusal>) -> Result<(), Refusal>;
}

#[derive(Clone)]
pub struct Links {
    host: Arc<dyn Host>,
    greeter: Arc<dyn Greeter>,
    links: Arc<Mutex<BTreeMap<String, Link>>>,
}

#[derive(Clone)]
struct Link {
    frames: mpsc::Sender<Vec<u8>>,
    calls: Arc<Calls>,
}

#[derive(Default)]
struct Calls {
    next: AtomicU64,
    /// The last connection failed, and no later one has been greeted.
    suspect: AtomicBool,
    heard: AtomicBool,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    waiting: BTreeMap<u64, oneshot::Sender<Result<Bytes, Refusal>>>,
    failure: Option<Refusal>,
}

/// Forgets a call whose caller stopped waiting.
struct Waiting<'a>(&'a Calls, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.table.lock().waiting.remove(&self.1);
    }
}

impl Links {
    pub fn new(host: Arc<dyn Host>, greeter: Arc<dyn Greeter>) -> Links {
        Links { host, greeter, links: Arc::default() }
    }

    /// Sends `request` and waits for as long as the server shows life.
    pub async fn call<R: DeserializeOwned>(
        &self,
        address: &str,
        channel: Channel,
        request: &impl Serialize,
    ) -> Result<R, Refusal> {
        let Link { frames, calls } = self.link(address);
        let call = calls.next.fetch_add(1, Relaxed) + 1;
        let (sender, reply) = oneshot::channel();
        {
            let mut table = calls.table.lock();
            if let Some(failure) = &table.failure {
                return Err(Refusal::Unavailable(failure.to_string()));
            }
            table.waiting.insert(call, sender);
        }
        let _waiting = Waiting(&calls, call);
        // If the connection has ended, the reply says why.
        let _ = frames.send(Frame::encode(channel, call, request)).await;
        let body = reply.await.map_err(|_| Refusal::Unsure("the program is ending".into()))??;
        codec::decode(&body).map_err(|error| Refusal::Unsure(format!("{address}: {error}")))?
    }

    /// Whether `address` failed when last tried. If so it is tried again in the background.
    pub fn is_suspect(&self, address: &str) -> bool {
        self.link(address).calls.suspect.load(Relaxed)
    }

    /// Closes the connections to addresses that are no longer of use.
    pub fn retain(&self, wanted: impl Fn(&str) -> bool) {
        self.links.lock().retain(|address, _| wanted(address));
    }

    fn link(&self, address: &str) -> Link {
        let mut links = self.links.lock();
        let old = links.get(address);
        if let Some(link) = old.filter(|link| !link.frames.is_closed()) {
            return link.clone();
        }
        let calls = Arc::new(Calls { suspect: old.is_some().into(), ..Calls::default() });
        let (frames, mut queue) = mpsc::channel(QUEUED_FRAMES);
        let link = Link { frames, calls: calls.clone() };
        links.insert(address.into(), link.clone());
        let (host, greeter, address) = (self.host.clone(), self.greeter.clone(), address.to_owned());
        let pings = link.frames.downgrade();
        tokio::spawn(async move {
            let failure = converse(&*host, &*greeter, &address, &calls, &mut queue, pings).await;
            calls.suspect.store(true, Relaxed);
            let waiting = {
                let mut table = calls.table.lock();
                table.failure = Some(failure.clone());
                std::mem::take(&mut table.waiting)
            };
            for caller in waiting.into_values() {
                let _ = caller.send(Err(failure.clone()));
            }
            // The link is replaced once its queue closes.
            sleep(RECONNECT_PAUSE).await;
        });
        link
    }
}

/// Runs one connection, and returns what its waiting calls are told when it ends.
async fn converse(
    host: &dyn Host,
    greeter: &dyn Greeter,
    address: &str,
    calls: &Calls,
    queue: &mut mpsc::Receiver<Vec<u8>>,
    pings: mpsc::WeakSender<Vec<u8>>,
) -> Refusal {
    let handshake = async {
        let (reading, mut writing) = tokio::io::split(host.connect(address).await?);
        writing.write_all(&Frame::encode(Channel::Hello, 0, &greeter.hello())).await?;
        writing.flush().await?;
        let mut frames = frame::reader(reading);
        let answer = frames.next().await.and_then(|frame| codec::decode(&Frame::parse(frame.ok()?).ok()?.body).ok());
        let stranger = "it is not a namering server, or it needs the ring's --credentials";
        io::Result::Ok((frames, writing, answer.ok_or_else(|| io::Error::other(stranger))?))
    };
    let (mut frames, writing, answer) = match timeout(CONNECT_WAIT, handshake).await.unwrap_or_else(|_| Err(silent())) {
        Ok(connection) => connection,
        Err(error) => return Refusal::Unavailable(format!("cannot reach {address}: {error}")),
    };
    if let Err(refusal) = greeter.answered(address, answer) {
        return Refusal::Unavailable(format!("cannot use {address}: {refusal}"));
    }
    calls.suspect.store(false, Relaxed);

    let receive = async {
        loop {
            let frame = Frame::parse(frames.next().await.ok_or_else(closed)??)?;
            calls.heard.store(true, Relaxed);
            if let Some(caller) = calls.table.lock().waiting.remove(&frame.call) {
                let _ = caller.send(Ok(frame.body));
            }
        }
    };
    let ended: io::Result<()> = tokio::select! {
        biased;
        ended = frame::write_all(writing, queue) => ended,
        ended = receive => ended,
        () = fall_silent(calls, pings) => Err(silent()),
    };
    Refusal::Unsure(format!("lost {address}: {}", ended.err().unwrap_or_else(closed)))
}

async fn fall_silent(calls: &Calls, pings: mpsc::WeakSender<Vec<u8>>) {
    let mut quiet_checks = 0;
    while quiet_checks < QUIET_CHECKS_BEFORE_DROP {
        sleep(QUIET_CHECK).await;
        if calls.heard.swap(false, Relaxed) {
            quiet_checks = 0;
        } else if quiet_checks > 0 || !calls.table.lock().waiting.is_empty() {
            quiet_checks += 1;
            if let Some(frames) = pings.upgrade() {
                let _ = frames.try_send(Frame::encode(Channel::Ping, 0, &()));
            }
        }
    }
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")
}

fn silent() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "it does not answer")
}
