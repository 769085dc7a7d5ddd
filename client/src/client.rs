//! The handle that callers hold.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use namering_common::host::{Host, TcpHost};
use namering_common::message::{Eviction, Refusal, Request, RingStatus};
use namering_common::op::{Op, Reply};
use namering_common::position::{Position, ServerId};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use crate::Error;
use crate::dispatch::Dispatcher;
use crate::error::not_applied;
use crate::lane::{PATIENCE, Submission};
use crate::ring::{LocalServer, Ring};
use crate::wait::Waits;

/// Callers wait once this much is unanswered.
const OUTSTANDING_BYTES: usize = 16 << 20;
/// The memory that a waiting operation takes besides its names and values.
const SUBMISSION_BYTES: usize = 384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Straight to the server that answers for the position.
    Direct,
    /// From successor to successor, starting at the server that the client first reached.
    Walk,
}

/// The servers that a request visited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(Arc<[ServerId]>);

impl Path {
    /// `servers` must not be empty.
    pub fn new(servers: Vec<ServerId>) -> Path {
        Path(servers.into())
    }

    pub fn servers(&self) -> &[ServerId] {
        &self.0
    }

    /// The server that answered.
    pub fn server(&self) -> ServerId {
        self.0[self.0.len() - 1]
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ServerId::to_string).collect::<Vec<_>>().join(" -> "))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer<T> {
    pub value: T,
    pub path: Path,
}

impl<T> Answer<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Answer<U> {
        Answer { value: convert(self.value), path: self.path }
    }
}

/// An operation that is on its way. Dropping this does not call it back.
pub struct Pending(oneshot::Receiver<Result<Answer<Reply>, Error>>);

impl Future for Pending {
    type Output = Result<Answer<Reply>, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let stopped = |_| Err(Error::OutcomeUnknown("the client's runtime has stopped".into()));
        Pin::new(&mut self.0).poll(context).map(|result| result.unwrap_or_else(stopped))
    }
}

#[derive(Clone)]
pub struct Client {
    pub(crate) ring: Arc<Ring>,
    /// Bounded by `room`.
    submissions: mpsc::UnboundedSender<Submission>,
    room: Arc<Semaphore>,
    route: Route,
}

impl Client {
    /// Reaches the ring through the first of `servers`, each `host:port`, that answers.
    pub async fn connect(servers: impl IntoIterator<Item = impl Into<String>>) -> Result<Client, Error> {
        Client::connect_with(Arc::new(TcpHost), servers).await
    }

    /// As [`Client::connect`], over the network that `host` provides.
    pub async fn connect_with(
        host: Arc<dyn Host>,
        servers: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Client, Error> {
        Client::start(host, servers.into_iter().map(Into::into).collect(), None).await
    }

    /// A client that lives in the same process as `server`.
    pub async fn inside(host: Arc<dyn Host>, server: Arc<dyn LocalServer>) -> Result<Client, Error> {
        Client::start(host, Vec::new(), Some(server)).await
    }

    async fn start(
        host: Arc<dyn Host>,
        seeds: Vec<String>,
        local: Option<Arc<dyn LocalServer>>,
    ) -> Result<Client, Error> {
        let id = host.random();
        let ring = Arc::new(Ring::find(host, seeds, local).await.map_err(not_applied)?);
        let (submissions, queue) = mpsc::unbounded_channel();
        tokio::spawn(Dispatcher::new(ring.clone(), id).run(queue));
        Ok(Client { ring, submissions, room: Arc::new(Semaphore::new(OUTSTANDING_BYTES)), route: Route::Direct })
    }

    /// A clone whose requests take `route`.
    pub fn routed(&self, route: Route) -> Client {
        Client { route, ..self.clone() }
    }

    /// Queues `op`. Operations on one position take effect in the order in which this returns.
    pub async fn submit(&self, position: Position, op: Op) -> Result<Pending, Error> {
        op.check(position)?;
        let bytes = (op.weight() + SUBMISSION_BYTES) as u32;
        let room = match self.room.clone().try_acquire_many_owned(bytes) {
            Ok(room) => Some(room),
            Err(_) => timeout(PATIENCE, self.room.clone().acquire_many_owned(bytes)).await.ok().and_then(Result::ok),
        };
        let _room = room.ok_or_else(|| Error::Unavailable("too many earlier requests are unanswered".into()))?;
        let (caller, reply) = oneshot::channel();
        let _ = self.submissions.send(Submission { position, route: self.route, op, caller, _room });
        Ok(Pending(reply))
    }

    pub(crate) fn waits(&self, positions: impl IntoIterator<Item = Position>) -> Waits {
        Waits::new(self.ring.clone(), positions)
    }

    pub(crate) fn random(&self) -> u64 {
        self.ring.host.random()
    }

    /// The servers and their arcs, as they are now.
    pub async fn status(&self) -> Result<RingStatus, Error> {
        self.ask_any(&Request::Status).await.map_err(not_applied)
    }

    /// Removes a dead server for good. `force` also rebuilds groups that lost their majority with it,
    /// which can lose acknowledged writes.
    pub async fn evict(&self, id: ServerId, force: bool) -> Result<Eviction, Error> {
        self.ask_any(&Request::Evict { id, force }).await.map_err(|refusal| match refusal {
            Refusal::Unsure(cause) => Error::OutcomeUnknown(cause),
            other => not_applied(other),
        })
    }

    async fn ask_any<R: DeserializeOwned>(&self, request: &Request) -> Result<R, Refusal> {
        let (map, mut unsure) = (self.ring.map(), false);
        let mut untried: Vec<_> = map.clockwise(self.ring.home).map(|(id, _)| id).collect();
        loop {
            // One that failed lately comes last, but is still tried: it may be the only one left.
            let reachable = self.ring.reachable(untried[0]);
            let server = untried.remove(untried.iter().position(|&id| id == reachable).unwrap_or(0));
            match self.ring.call(server, request).await {
                Err(Refusal::Unavailable(_)) if !untried.is_empty() => {}
                Err(Refusal::Unsure(_)) if !untried.is_empty() => unsure = true,
                result => return result.map_err(|refusal| refusal.unsure_if(unsure)),
            }
        }
    }
}
