//! The things that go wrong. Each fault lasts for a while, during which others may begin.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::disk::Health;
use crate::entropy::{one_in, pick};
use crate::host::true_ms;
use crate::machine::Machine;
use crate::workload::CLIENT_HOSTS;

/// A paused server's timers jump by the whole pause as it begins. In a pause shorter than a read lease, that
/// would be a clock that runs fast, which the ring does not promise to survive.
const SHORTEST_PAUSE_MS: u64 = 600;

enum Trouble {
    Down(Rc<Machine>),
    BadDisk(Rc<Machine>),
    SlowDisk(Rc<Machine>, u64),
    Paused(String),
    /// Nothing gets from the first of a pair to the second.
    Cut(Vec<(String, String)>),
}

pub struct Faults {
    pub cluster: Cluster,
    /// Each with the time at which it ends.
    troubles: Vec<(u64, Trouble)>,
}

/// From a blink to longer than it takes for a server to be marked down.
pub fn some_time_ms() -> u64 {
    fastrand::u64(pick(&[0..100, 100..1500, 1000..2500, 3000..5500]))
}

impl Faults {
    pub fn new(cluster: Cluster) -> Faults {
        Faults { cluster, troubles: Vec::new() }
    }

    /// Lets time pass, ending each fault when it is due.
    pub fn run_for(&mut self, duration_ms: u64) {
        let end_ms = true_ms() + duration_ms;
        while true_ms() < end_ms {
            self.cluster.step();
            let due: Vec<_> = self.troubles.extract_if(.., |(end_ms, _)| *end_ms <= true_ms()).collect();
            due.into_iter().for_each(|(_, trouble)| self.end(trouble));
        }
    }

    pub fn run_out(&mut self) {
        while !self.troubles.is_empty() {
            self.run_for(1);
        }
    }

    fn begin(&mut self, duration_ms: u64, trouble: Trouble) {
        self.troubles.push((true_ms() + duration_ms, trouble));
        self.rewire();
    }

    fn end(&mut self, trouble: Trouble) {
        match trouble {
            Trouble::Down(machine) => {
                tracing::info!("{} starts", machine.name());
                self.cluster.start(&machine);
            }
            Trouble::BadDisk(machine) => *machine.disk.health.lock() = Health::Sound,
            Trouble::SlowDisk(machine, added_ms) => *machine.disk.latency_ms.lock() -= added_ms,
            Trouble::Paused(_) | Trouble::Cut(_) => {
                tracing::info!("a pause or partition ends");
                self.rewire();
            }
        }
    }

    fn hosts(&self) -> Vec<String> {
        self.cluster.machines.iter().map(|machine| machine.name()).chain(CLIENT_HOSTS.map(String::from)).collect()
    }

    /// Sets every link to what the present troubles make of it.
    fn rewire(&self) {
        let (sim, hosts) = (&self.cluster.sim, self.hosts());
        let troubles = || self.troubles.iter().map(|(_, trouble)| trouble);
        let is_paused = |host| troubles().any(|trouble| matches!(trouble, Trouble::Paused(paused) if paused == host));
        for (index, one) in hosts.iter().enumerate() {
            for other in &hosts[..index] {
                if is_paused(one) || is_paused(other) {
                    sim.hold(&**one, &**other);
                } else {
                    sim.release(&**one, &**other);
                }
            }
        }
        for trouble in troubles() {
            if let Trouble::Cut(pairs) = trouble {
                pairs.iter().for_each(|(from, to)| sim.partition_oneway(&**from, &**to));
            }
        }
    }

    /// Crashes `machines` in the same instant, often in the middle of the first one's work on its disk.
    pub fn crash(&mut self, machines: &[Rc<Machine>]) {
        let machines: Vec<_> = machines.iter().filter(|machine| machine.running.get()).collect();
        if let Some(first) = machines.first().filter(|_| one_in(2)) {
            *first.disk.health.lock() = Health::Dying { changes_left: fastrand::u32(..8) };
            self.cluster.run_until(200, |_| *first.disk.health.lock() == Health::Hung);
        }
        let cut_power = !one_in(3);
        for machine in machines {
            tracing::info!(cut_power, "{} crashes", machine.name());
            self.cluster.crash(machine, cut_power);
            self.keep_down(machine);
        }
    }

    pub fn stop(&mut self, machine: &Rc<Machine>) {
        if machine.running.get() {
            tracing::info!("{} is told to stop", machine.name());
            machine.stop.notify_one();
            // An operator who runs out of patience kills it.
            self.cluster.run_until(1500, |_| !machine.running.get());
            self.cluster.crash(machine, false);
            self.keep_down(machine);
        }
    }

    pub fn keep_down(&mut self, machine: &Rc<Machine>) {
        // The bootstrap stays where clients can always find it.
        if machine.index > 0 && one_in(8) {
            let address = format!("{}:{}", machine.name(), fastrand::u16(7001..8000));
            tracing::info!("{} moves to {address}", machine.name());
            self.cluster.addresses.borrow_mut()[machine.index] = address;
        }
        self.begin(some_time_ms(), Trouble::Down(machine.clone()));
    }

    /// Its messages wait, both ways, and its timers all fire at once.
    pub fn pause(&mut self, machine: &Machine) {
        let duration_ms = SHORTEST_PAUSE_MS + some_time_ms();
        tracing::info!(duration_ms, "{} is paused", machine.name());
        self.begin(duration_ms, Trouble::Paused(machine.name()));
        machine.clock_jump.set(Duration::from_millis(duration_ms));
    }

    /// Cuts `machine` off from the other servers, perhaps one way only and perhaps with company.
    pub fn partition(&mut self, machine: &Machine) {
        let (name, company) = (machine.name(), pick(&CLIENT_HOSTS));
        let is_lone = one_in(2);
        let joins = |host: &String| *host == name || host == company || (!is_lone && one_in(3));
        let (inside, mut outside): (Vec<_>, Vec<_>) = self.hosts().into_iter().partition(joins);
        // These can still talk to both sides.
        outside.retain(|_| is_lone || !one_in(4));
        let (outward, inward) = pick(&[(true, true), (true, true), (true, false), (false, true)]);
        let duration_ms = some_time_ms();
        tracing::info!(duration_ms, outward, inward, "{inside:?} are cut from {outside:?}");
        let pairs = inside.iter().flat_map(|near| outside.iter().map(|far| (near.clone(), far.clone())));
        let cuts =
            pairs.flat_map(|(near, far)| [outward.then(|| (near.clone(), far.clone())), inward.then_some((far, near))]);
        self.begin(duration_ms, Trouble::Cut(cuts.flatten().collect()));
    }

    pub fn spoil_disk(&mut self, machine: &Rc<Machine>) {
        let (full, duration_ms) = (Health::Full { free_bytes: fastrand::usize(..2000) }, some_time_ms());
        let health = pick(&[full, full, Health::SyncFails]);
        tracing::info!(duration_ms, "the disk of {} is {health:?}", machine.name());
        *machine.disk.health.lock() = health;
        self.begin(duration_ms, Trouble::BadDisk(machine.clone()));
    }

    pub fn slow_disk(&mut self, machine: &Rc<Machine>) {
        let (added_ms, duration_ms) = (fastrand::u64(50..800), some_time_ms());
        tracing::info!(duration_ms, added_ms, "the disk of {} is slow", machine.name());
        *machine.disk.latency_ms.lock() += added_ms;
        self.begin(duration_ms, Trouble::SlowDisk(machine.clone(), added_ms));
    }

    pub fn set_clock(&mut self, machine: &Machine, skew_ms: u64) {
        let offset_ms = fastrand::i64(-(skew_ms as i64)..=skew_ms as i64);
        tracing::info!(offset_ms, "the clock of {} is set", machine.name());
        machine.host.clock_offset_ms.store(offset_ms, Relaxed);
    }
}
