//! The handle by which a program runs a server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use namering_client::{Client, LocalServer};
use namering_common::host::Host;
use namering_common::link::Links;
use namering_common::map::RingMap;
use namering_common::message::{Answers, Directions, Refusal, Request};
use namering_common::position::ServerId;

use crate::identity::Identity;
use crate::net::listen;
use crate::net::peer::Peers;
use crate::node::Node;
use crate::raft::Surroundings;
use crate::{Disk, Entered, Error, Exited, Seed, Standing};

pub struct Options {
    pub id: ServerId,
    /// `host:port`; port 0 picks a free one.
    pub listen: String,
    /// The address at which others reach this server, if it is not `listen`.
    pub advertise: Option<String>,
    /// Members through which to find the ring.
    pub contacts: Vec<String>,
    /// What the names on this server, copies of other arcs included, may take.
    pub max_memory_bytes: u64,
}

#[derive(Clone)]
pub struct Server {
    pub(crate) node: Arc<Node>,
}

// The large futures are boxed so that they are compiled here, once, and not again in every caller's crate.
impl Server {
    /// Listens, and resumes whatever `disk` holds.
    pub fn start(
        options: Options,
        host: Arc<dyn Host>,
        disk: Arc<dyn Disk>,
    ) -> BoxFuture<'static, Result<Server, Error>> {
        Box::pin(Server::resume(options, host, disk))
    }

    async fn resume(options: Options, host: Arc<dyn Host>, disk: Arc<dyn Disk>) -> Result<Server, Error> {
        let Options { id, listen, advertise, contacts, max_memory_bytes } = options;
        let listener = host.listen(&listen).await.map_err(|cause| Error::Listen { address: listen.clone(), cause })?;
        let address = advertise.unwrap_or_else(|| {
            format!("{}:{}", listen.rsplit_once(':').map_or(&*listen, |(host, _)| host), listener.port())
        });
        let identity = Arc::new(Identity::load(id, address, host.clone(), disk.clone()).await?);
        let links = || Links::new(host.clone(), identity.clone());
        let peers = Peers { identity: identity.clone(), links: links() };
        let (memory_full, stopping, snapshots, counters) = Default::default();
        let (replicas, admitting, told_to_end, stopped) = Default::default();
        let node = Arc::new(Node {
            walks: links(),
            surroundings: Arc::new(Surroundings { host, disk, peers, memory_full, stopping, snapshots, counters }),
            identity,
            replicas,
            waiting: Default::default(),
            backups: Default::default(),
            contacts,
            max_memory_bytes,
            admitting,
            told_to_end,
            stopped,
        });
        node.spawn(listen::accept_forever(node.clone(), listener));
        if let Err(error) = node.resume().await {
            node.stop().await;
            return Err(error.into());
        }
        node.spawn(node.clone().keep_replicas());
        node.spawn(node.clone().keep_in_touch());
        Ok(Server { node })
    }

    pub fn id(&self) -> ServerId {
        self.node.identity.id
    }

    pub fn address(&self) -> String {
        self.node.identity.address.clone()
    }

    pub fn standing(&self) -> Standing {
        self.node.identity.standing()
    }

    /// Resolves when the server is not a member.
    pub async fn left(&self) -> Standing {
        let mut changes = self.node.identity.changes();
        while self.standing() == Standing::Member && changes.changed().await.is_ok() {}
        self.standing()
    }

    /// The ring as this server last heard of it, while it is a member.
    pub fn map(&self) -> Option<Arc<RingMap>> {
        self.node.identity.map()
    }

    /// What was given to [`Server::found`].
    pub fn data_fingerprint(&self) -> Option<u64> {
        self.node.identity.read(|saved| saved.data_fingerprint)
    }

    /// Starts a new ring that holds `seed`. A crash part-way leaves no ring at all.
    pub fn found(&self, seed: Seed, data_fingerprint: Option<u64>) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.node.found_ring(seed, data_fingerprint))
    }

    /// Waits until this server's arc can be served. The error says whom it waits for.
    pub async fn ready(&self, wait: Duration) -> Result<(), Error> {
        self.node.ready(wait).await
    }

    pub fn enter(&self) -> BoxFuture<'_, Result<Entered, Error>> {
        Box::pin(self.node.enter())
    }

    pub fn exit(&self) -> BoxFuture<'_, Result<Exited, Error>> {
        Box::pin(self.node.exit())
    }

    /// At the bootstrap: has every name server hand its arc back and end.
    pub async fn close_ring(&self) -> Result<(), Error> {
        self.node.close_ring().await
    }

    /// Resolves at a name server once it has handed its arc back in a close-down.
    pub async fn told_to_end(&self) {
        self.node.told_to_end.cancelled().await;
    }

    /// Passes on leadership and stops, keeping this server's place in the ring.
    pub fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.node.stop())
    }

    /// A client in this process, whose walks start at this server.
    pub async fn client(&self) -> Result<Client, Error> {
        Client::inside(self.node.host().clone(), Arc::new(self.clone())).await.map_err(|_| self.node.not_a_member())
    }
}

impl LocalServer for Server {
    fn directions(&self) -> Result<Directions, Refusal> {
        self.node.directions()
    }

    fn answer(&self, request: Request) -> BoxFuture<'static, Result<Answers, Refusal>> {
        let node = self.node.clone();
        match request {
            Request::Direct(batches) => Box::pin(async move { node.direct(batches).await }),
            Request::Wait(batches) => Box::pin(async move { node.wait(batches).await }),
            Request::Walk { batch, path } => Box::pin(async move { node.walk(batch, path).await }),
            _ => Box::pin(async { Err(Refusal::Denied("that request is not for a position".into())) }),
        }
    }
}
