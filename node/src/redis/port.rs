//! The listening port, and what its connections share.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use namering_client::{Client, Error};
use namering_common::address::Address;
use namering_common::host::Arrival;
use namering_common::map::RingId;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::connection::Connection;
use super::handshake::Caller;
use super::memory::Memory;
use super::scan::Bookmarks;
use super::session::Session;
use super::value::{Failure, Value};
use crate::Server;
use crate::net::listen::{HELLO_WAIT, accept_each};
use crate::node::Node;

/// Fewer than a listener accepts, so that the others can be told why they are refused.
const MAX_CONNECTIONS: usize = 8192;
const MAX_HELD_BYTES: usize = 256 << 20;
/// Each gathers its whole reply before any of it counts as held.
const KEYS_AT_ONCE: usize = 2;

pub struct RedisOptions {
    /// Port 0 picks a free one.
    pub listen: Address,
    /// Whether to present a Redis Cluster instead of one server.
    pub cluster: bool,
}

pub struct Port {
    pub node: Arc<Node>,
    pub cluster: bool,
    pub bookmarks: Mutex<Bookmarks>,
    pub keys_turns: Semaphore,
    server: Server,
    client: Mutex<Option<(RingId, Client)>>,
    seats: Semaphore,
    last_caller: AtomicU64,
    memory: Arc<Memory>,
}

impl Server {
    /// Answers Redis clients until the server stops, and returns the address at which they reach it.
    pub async fn open_redis_port(
        &self,
        RedisOptions { listen, cluster }: RedisOptions,
    ) -> Result<String, crate::Error> {
        let (node, address) = (&self.node, listen.to_string());
        let listener = node.host().listen(&address).await.map_err(|cause| crate::Error::Listen { address, cause })?;
        let host = node.identity.address.parse().map_or(listen.host, |advertised: Address| advertised.host);
        let address = Address { host, port: listener.port() }.to_string();
        if cluster {
            node.identity.redis_address.get_or_init(|| address.clone());
        }
        let port = Arc::new(Port {
            node: node.clone(),
            cluster,
            bookmarks: Mutex::default(),
            keys_turns: Semaphore::new(KEYS_AT_ONCE),
            server: self.clone(),
            client: Mutex::default(),
            seats: Semaphore::new(MAX_CONNECTIONS),
            last_caller: AtomicU64::new(0),
            memory: Memory::new(MAX_HELD_BYTES),
        });
        node.spawn(port.clone().follow_membership());
        node.spawn(accept_each(node.clone(), listener, move |arrival| port.clone().converse(arrival)));
        Ok(address)
    }
}

impl Port {
    pub fn connections(&self) -> usize {
        MAX_CONNECTIONS - self.seats.available_permits()
    }

    /// The client of the ring that this server is in, or was last in: after an exit it goes on forwarding.
    pub async fn client(&self) -> Result<Client, Error> {
        let ring = self.node.identity.read(|saved| saved.map.as_ref().map(|map| map.ring));
        let fits = |known: &RingId| ring.is_none_or(|ring| ring == *known);
        if let Some((_, client)) = self.client.lock().as_ref().filter(|(known, _)| fits(known)) {
            return Ok(client.clone());
        }
        let made = self.server.client().await.map_err(|error| Error::Unavailable(error.to_string()))?;
        // Commands keep their order only within one client, so the first to be made is the one that is used.
        let mut shared = self.client.lock();
        shared.take_if(|(known, _)| !fits(known));
        Ok(shared.get_or_insert((ring.unwrap_or_default(), made)).1.clone())
    }

    /// Makes the client on entry, so that there is one even if the first command comes after an exit.
    async fn follow_membership(self: Arc<Port>) {
        let mut changes = self.node.identity.changes();
        changes.mark_changed();
        while changes.changed().await.is_ok() {
            let _ = self.client().await;
        }
    }

    async fn converse(self: Arc<Port>, arrival: Arrival) -> io::Result<()> {
        let (stream, _) = timeout(HELLO_WAIT, arrival).await??;
        let id = self.last_caller.fetch_add(1, Relaxed) + 1;
        let (mut session, share) = (Session::new(Caller::new(self.clone(), id)), self.memory.share(id));
        let seat = self.seats.try_acquire();
        if seat.is_err() {
            session.end_with(Value::Error(Failure::new("max number of clients reached")));
        }
        let cut_off = share.cut_off.clone();
        cut_off.run_until_cancelled(Connection::new(stream, session, share).serve()).await.unwrap_or_else(|| {
            tracing::warn!("the Redis port's connections held over 256 MiB, so the one that held most was closed");
            Ok(())
        })
    }
}
