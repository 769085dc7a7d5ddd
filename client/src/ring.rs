//! What a client knows of the ring: its map, its time, and how to reach its servers.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, WeakShared};
use futures_util::stream::FuturesUnordered;
use namering_common::frame::Channel;
use namering_common::host::Host;
use namering_common::link::{Greeter, Links};
use namering_common::map::{RingId, RingMap};
use namering_common::message::{Answers, Directions, Hello, PROTOCOL_VERSION, Refusal, Request};
use namering_common::position::{Position, ServerId};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

pub(crate) type Attempt = BoxFuture<'static, Result<Answers, Refusal>>;

/// A server in the client's own process, which it reaches without a socket.
pub trait LocalServer: Send + Sync + 'static {
    /// Its ID and map, while it is in the ring.
    fn directions(&self) -> Result<Directions, Refusal>;
    /// Answers a `Direct`, `Walk` or `Wait` request.
    fn answer(&self, request: Request) -> BoxFuture<'static, Result<Answers, Refusal>>;
}

pub(crate) struct Ring {
    pub host: Arc<dyn Host>,
    /// The unanswered attempts of readers that wait, by their encoded server and request.
    pub held: Mutex<BTreeMap<Vec<u8>, WeakShared<Attempt>>>,
    links: Links,
    seeds: Vec<String>,
    local: Option<Arc<dyn LocalServer>>,
    /// The server that answered first. Walks start there.
    pub home: ServerId,
    map: Mutex<Arc<RingMap>>,
    /// The furthest ahead that any server's clock has been seen, and when.
    clock: Mutex<(u64, Instant)>,
}

#[derive(Default)]
struct ClientGreeter(OnceLock<RingId>);

impl Greeter for ClientGreeter {
    fn hello(&self) -> Hello {
        Hello { protocol: PROTOCOL_VERSION, ring: self.0.get().copied(), card: None }
    }

    fn answered(&self, _: &str, answer: Result<Hello, Refusal>) -> Result<(), Refusal> {
        let Some(theirs) = answer?.ring else {
            return Err(Refusal::Unavailable("that server is not in a ring; type `enter` there".into()));
        };
        match *self.0.get_or_init(|| theirs) {
            ours if ours == theirs => Ok(()),
            ours => Err(Refusal::OtherRing { ours, theirs }),
        }
    }
}

impl Ring {
    pub async fn find(
        host: Arc<dyn Host>,
        seeds: Vec<String>,
        local: Option<Arc<dyn LocalServer>>,
    ) -> Result<Ring, Refusal> {
        let greeter = Arc::new(ClientGreeter::default());
        let links = Links::new(host.clone(), greeter.clone());
        let directions = match &local {
            Some(local) => local.directions()?,
            None => first_directions(&links, &seeds).await?,
        };
        greeter.0.get_or_init(|| directions.map.ring);
        let (map, clock) = (Mutex::new(Arc::new(directions.map)), Mutex::new((directions.now_ms, Instant::now())));
        Ok(Ring { host, held: Mutex::default(), links, seeds, local, home: directions.server, map, clock })
    }

    pub fn map(&self) -> Arc<RingMap> {
        self.map.lock().clone()
    }

    pub fn now_ms(&self, now: Instant) -> u64 {
        let (seen_ms, when) = *self.clock.lock();
        seen_ms + now.saturating_duration_since(when).as_millis() as u64
    }

    pub fn saw_time(&self, seen_ms: u64) {
        let now = Instant::now();
        if seen_ms > self.now_ms(now) {
            *self.clock.lock() = (seen_ms, now);
        }
    }

    /// Fetches the map from `source`, or else from whoever answers first.
    pub async fn refresh(&self, source: Option<ServerId>) {
        let map = self.map();
        let directions = match (self.local.as_ref().map(|local| local.directions()), source) {
            (Some(Ok(directions)), _) => Ok(directions),
            (_, Some(source)) => self.call(source, &Request::Map).await,
            (_, None) => {
                let members = map.members.values().map(|member| member.address.clone());
                first_directions(&self.links, &members.chain(self.seeds.clone()).collect::<Vec<_>>()).await
            }
        };
        let Ok(Directions { map: fetched, now_ms, .. }) = directions else { return };
        self.saw_time(now_ms);
        let mut map = self.map.lock();
        // An equal version may bring newer addresses.
        if fetched.ring == map.ring && fetched.version >= map.version {
            self.links.retain(|address| fetched.members.values().any(|member| member.address == address));
            *map = Arc::new(fetched);
        }
    }

    /// The first server from `from` onwards that has not just failed.
    pub fn reachable(&self, from: Position) -> ServerId {
        let map = self.map();
        let mut servers = map.clockwise(from).filter(|(_, member)| member.disk.is_some()).peekable();
        let first = servers.peek().map_or(self.home, |&(id, _)| id);
        servers
            .find(|&(id, member)| self.local_at(id).is_some() || !self.links.is_suspect(&member.address))
            .map_or(first, |(id, _)| id)
    }

    fn local_at(&self, server: ServerId) -> Option<&Arc<dyn LocalServer>> {
        self.local.as_ref().filter(|_| server == self.home)
    }

    pub async fn call<R: DeserializeOwned>(&self, server: ServerId, request: &Request) -> Result<R, Refusal> {
        let map = self.map();
        let member = map.members.get(&server);
        let member = member.ok_or_else(|| Refusal::Unavailable(format!("server {server} is not in the ring")))?;
        self.links.call(&member.address, Channel::Client, request).await
    }

    pub async fn ask_within(&self, wait: Duration, server: ServerId, request: Request) -> Result<Answers, Refusal> {
        let answers = match self.local_at(server) {
            Some(local) => timeout(wait, local.answer(request)).await,
            None => timeout(wait, self.call(server, &request)).await,
        };
        answers.unwrap_or_else(|_| Err(Refusal::Unsure(format!("server {server} is too slow"))))
    }
}

async fn first_directions(links: &Links, addresses: &[String]) -> Result<Directions, Refusal> {
    // Earlier addresses get a head start, so that walks begin at the first one that is up.
    const HEAD_START: Duration = Duration::from_millis(100);
    let mut untried = addresses.iter();
    let mut calls = FuturesUnordered::new();
    let mut causes = Vec::new();
    loop {
        calls.extend(untried.next().map(|address| links.call(address, Channel::Client, &Request::Map)));
        match timeout(HEAD_START, calls.next()).await {
            Ok(Some(Ok(directions))) => return Ok(directions),
            Ok(Some(Err(refusal))) => causes.push(refusal.to_string()),
            Ok(None) => return Err(Refusal::Unavailable(causes.join("; "))),
            Err(_) => {}
        }
    }
}
