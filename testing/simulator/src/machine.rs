//! One server's machine, and the program on it: it starts the server, and enters or exits as told.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use namering_common::position::{Position, ServerId};
use namering_node::{Error, Options, Seed, Server, Standing};
use tokio::sync::Notify;
use tokio::time::{advance, sleep};

use crate::disk::MemoryDisk;
use crate::host::SimulatedHost;

const POLL_PAUSE: Duration = Duration::from_millis(40);

/// The address of every machine, which a starting server is given as its contacts.
pub type Addresses = Rc<RefCell<Vec<String>>>;

#[derive(Default)]
pub struct Machine {
    pub id: ServerId,
    pub index: usize,
    pub addresses: Addresses,
    pub host: Arc<SimulatedHost>,
    pub disk: Arc<MemoryDisk>,
    /// Whether the program should run. An idle machine refuses connections.
    pub running: Cell<bool>,
    pub wants_in: Cell<bool>,
    /// The server is in or out as wanted, and is doing nothing about it.
    pub settled: Cell<bool>,
    /// With faults about, an entry or exit may be refused and is tried again.
    pub expects_refusals: Cell<bool>,
    /// The server may find that it was removed or that its disk is an old copy, and then starts afresh.
    pub may_be_outdated: Cell<bool>,
    /// The ring still lists the disk that this server lost, so it must enter before it can exit.
    pub owes_entry: Cell<bool>,
    pub founds_ring: Cell<bool>,
    pub stop: Notify,
    pub clock_jump: Cell<Duration>,
}

impl Machine {
    pub fn name(&self) -> String {
        format!("server-{}", self.id)
    }

    pub fn want(&self, inside: bool) {
        self.wants_in.set(inside);
        self.settled.set(false);
    }

    pub async fn run(self: Rc<Machine>) -> turmoil::Result {
        // An order that the last program did not live to obey.
        self.stop.notified().now_or_never();
        tokio::task::spawn_local(self.clone().make_clock_jumps());
        while self.running.get() {
            match Server::start(self.options(), self.host.clone(), self.disk.clone()).await {
                Ok(server) => self.serve(server).await,
                Err(error @ Error::Storage(_)) => self.refused("start", error),
                Err(error) => panic!("{} cannot start: {error}", self.name()),
            }
            sleep(POLL_PAUSE).await;
        }
        std::future::pending().await
    }

    fn options(&self) -> Options {
        let mut contacts = self.addresses.borrow().clone();
        let listen = contacts.remove(self.index);
        contacts.truncate(6);
        Options { id: self.id, listen, advertise: None, contacts, max_memory_bytes: u64::MAX }
    }

    async fn serve(&self, server: Server) {
        if self.founds_ring.take() {
            assert_eq!(self.id, Position::BOOTSTRAP);
            server.found(Seed::default(), None).await.expect("a new ring starts");
        }
        let told_to_stop = tokio::select! {
            () = self.stop.notified() => true,
            () = self.follow_wishes(&server) => false,
        };
        server.stop().await;
        self.settled.set(false);
        if told_to_stop {
            self.running.set(false);
        } else {
            self.disk.wipe();
        }
    }

    /// Returns when the server has learnt that it is outdated.
    async fn follow_wishes(&self, server: &Server) {
        loop {
            let inside = match server.standing() {
                Standing::Member => true,
                Standing::Outside => false,
                Standing::Removed | Standing::Halted(_) if self.may_be_outdated.take() => return,
                standing => panic!("{} is {standing:?} for no reason", self.name()),
            };
            self.owes_entry.update(|owes| owes && !inside);
            let wants_in = self.wants_in.get() || self.owes_entry.get();
            self.settled.set(inside == wants_in);
            match (inside, wants_in) {
                (false, true) => server.enter().await.map(drop).unwrap_or_else(|error| self.refused("enter", error)),
                (true, false) => server.exit().await.map(drop).unwrap_or_else(|error| self.refused("exit", error)),
                _ => {}
            }
            sleep(POLL_PAUSE).await;
        }
    }

    fn refused(&self, action: &str, error: Error) {
        assert!(self.expects_refusals.get(), "{} cannot {action}: {error}", self.name());
        tracing::info!("cannot {action}: {error}");
    }

    async fn make_clock_jumps(self: Rc<Machine>) {
        self.clock_jump.take();
        loop {
            sleep(POLL_PAUSE).await;
            if !self.clock_jump.get().is_zero() {
                advance(self.clock_jump.take()).await;
            }
        }
    }
}
