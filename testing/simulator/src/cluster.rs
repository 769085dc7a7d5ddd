//! The machines of a run and the network between them, as an operator with a hand on every plug sees them.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use namering_client::{Client, Error};
use namering_common::message::RingStatus;
use namering_common::position::ServerId;
use tokio::sync::{mpsc, oneshot};

use crate::disk::Health;
use crate::entropy::pick;
use crate::host::{SimulatedHost, set_true_ms, true_ms};
use crate::machine::{Addresses, Machine};

/// How long a ring with no faults may take to finish its changes and repairs.
const RECOVERY_MS: u64 = 60_000;

pub struct Cluster {
    pub sim: turmoil::Sim<'static>,
    /// The bootstrap comes first.
    pub machines: Vec<Rc<Machine>>,
    pub addresses: Addresses,
    errands: mpsc::Sender<LocalBoxFuture<'static, ()>>,
}

pub async fn connect(addresses: &Addresses) -> Result<Client, Error> {
    let mut addresses = addresses.borrow().clone();
    // Walks start at whichever answers first.
    fastrand::shuffle(&mut addresses);
    Client::connect_with(Arc::new(SimulatedHost::default()), addresses).await
}

impl Cluster {
    /// Starts a server for each of `ids`. The first founds the ring, and the others wait outside.
    pub fn new(ids: &[ServerId]) -> Cluster {
        let mut sim = turmoil::Builder::new()
            .rng_seed(fastrand::u64(..))
            .simulation_duration(Duration::MAX)
            .tick_duration(Duration::from_millis(pick(&[2, 4])))
            .max_message_latency(Duration::from_millis(pick(&[1, 8, 20])))
            .tcp_capacity(4096)
            .enable_random_order()
            .build();
        let addresses = Addresses::default();
        let machines = ids.iter().enumerate().map(|(index, &id)| {
            let machine = Rc::new(Machine { id, index, addresses: addresses.clone(), ..Machine::default() });
            addresses.borrow_mut().push(format!("{}:7000", machine.name()));
            *machine.disk.latency_ms.lock() = pick(&[0, 4, 12]);
            machine.running.set(true);
            machine.founds_ring.set(index == 0);
            machine.want(index == 0);
            let program = machine.clone();
            sim.host(machine.name(), move || program.clone().run());
            machine
        });
        let machines = machines.collect();
        let (errands, mut queue) = mpsc::channel(1);
        sim.client("operator", async move {
            while let Some(errand) = queue.recv().await {
                errand.await;
            }
            Ok(())
        });
        Cluster { sim, machines, addresses, errands }
    }

    pub fn step(&mut self) {
        self.sim.step().expect("no program ends");
        set_true_ms(self.sim.elapsed().as_millis() as u64);
    }

    /// Whether `done` came true within `limit_ms`.
    pub fn run_until(&mut self, limit_ms: u64, mut done: impl FnMut(&Cluster) -> bool) -> bool {
        let give_up_ms = true_ms() + limit_ms;
        while !done(self) {
            if true_ms() >= give_up_ms {
                return false;
            }
            self.step();
        }
        true
    }

    pub fn run_for(&mut self, duration_ms: u64) {
        self.run_until(duration_ms, |_| false);
    }

    /// Runs `errand` with a new client, on a machine that no fault touches.
    pub fn operate<T: 'static>(
        &mut self,
        errand: impl AsyncFnOnce(Client) -> Result<T, Error> + 'static,
    ) -> Result<T, Error> {
        let (addresses, (sender, mut result)) = (self.addresses.clone(), oneshot::channel());
        let errand = async move { drop(sender.send(async { errand(connect(&addresses).await?).await }.await)) };
        assert!(self.errands.try_send(errand.boxed_local()).is_ok(), "errands run one at a time");
        assert!(self.run_until(RECOVERY_MS, |_| !result.is_empty()), "the operator's request never ended");
        result.try_recv().expect("the errand has ended")
    }

    pub fn wanted_members(&self) -> Vec<Rc<Machine>> {
        self.machines.iter().filter(|machine| machine.wants_in.get()).cloned().collect()
    }

    /// Waits until the ring is healthy and has exactly the servers that want to be in it.
    pub fn await_health(&mut self) -> RingStatus {
        let give_up_ms = true_ms() + RECOVERY_MS;
        let wanted: BTreeSet<_> = self.wanted_members().iter().map(|machine| machine.id).collect();
        let settled = |cluster: &Cluster| cluster.machines.iter().all(|machine| machine.settled.get());
        loop {
            self.run_until(give_up_ms.saturating_sub(true_ms()), settled);
            let status = self.operate(async |client| client.status().await);
            let is_whole = |status: &RingStatus| {
                status.healthy && status.servers.iter().filter(|server| server.up).map(|server| &server.id).eq(&wanted)
            };
            match status {
                Ok(status) if is_whole(&status) && settled(self) => return status,
                _ if true_ms() < give_up_ms => self.run_for(100),
                _ => {
                    let unsettled = self.machines.iter().filter(|machine| !machine.settled.get());
                    let unsettled: Vec<_> = unsettled.map(|machine| machine.name()).collect();
                    panic!("the ring did not recover: wanted {wanted:?}, waiting for {unsettled:?}, {status:?}");
                }
            }
        }
    }

    /// Ends the program at once. Without power, the machine also falls silent and loses unsynced writes.
    pub fn crash(&mut self, machine: &Machine, cut_power: bool) {
        machine.running.set(false);
        machine.settled.set(false);
        if cut_power {
            self.sim.crash(machine.name());
            machine.disk.cut_power();
        } else {
            self.sim.bounce(machine.name());
        }
        let mut health = machine.disk.health.lock();
        if matches!(*health, Health::Dying { .. } | Health::Hung) {
            *health = Health::Sound;
        }
    }

    pub fn start(&mut self, machine: &Machine) {
        machine.running.set(true);
        self.sim.bounce(machine.name());
    }
}
