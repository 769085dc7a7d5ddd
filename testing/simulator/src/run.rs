//! One run: draw a ring and what befalls it, keep clients busy throughout, and judge the outcome.

use std::collections::BTreeSet;
use std::rc::Rc;

use namering_common::position::{POSITIONS, Position, ServerId};

use crate::cluster::Cluster;
use crate::entropy::{one_in, pick};
use crate::faults::Faults;
use crate::host::true_ms;
use crate::workload::Workload;

const TROUBLED_MS: u64 = 8000;
const CATCH_UP_MS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Weather {
    /// Servers enter and exit, and nothing fails. No one may see an error.
    Calm,
    /// One server of at least three fails at a time. No client may see an error.
    Showers,
    /// Everything at once.
    Storm,
    /// As `Calm`, but all the servers enter and stay.
    Growth,
}

/// Returns a line that sums up the run, and that is the same only if the run was.
pub fn run(grow_to: Option<usize>) -> String {
    let (weather, servers) = match (grow_to, fastrand::u8(..8)) {
        (Some(servers), _) => (Weather::Growth, servers),
        (None, 0) => (Weather::Calm, fastrand::usize(2..=6)),
        (None, 1) => (Weather::Showers, fastrand::usize(3..=5)),
        (None, _) => (Weather::Storm, pick(&[1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6])),
    };
    let skew_ms = if weather == Weather::Storm { pick(&[0, 200, 2000]) } else { 0 };
    let mut cluster = Cluster::new(&draw_ids(servers));
    tracing::info!(skew_ms, "{weather:?} for {:?}", cluster.addresses.borrow());
    cluster.await_health();
    let workload = Workload::start(&mut cluster, skew_ms, weather == Weather::Storm);
    for machine in &cluster.machines[1..] {
        machine.want(matches!(weather, Weather::Showers | Weather::Growth) || !one_in(5));
    }
    if weather == Weather::Showers || (weather == Weather::Storm && one_in(2)) {
        cluster.await_health();
    }
    let is_faulty = matches!(weather, Weather::Showers | Weather::Storm);
    cluster.machines.iter().for_each(|machine| machine.expects_refusals.set(is_faulty));

    let (mut faults, end_ms) = (Faults::new(cluster), true_ms() + TROUBLED_MS);
    // Each storm has its own few kinds of fault, so that rare ones also get to pile up.
    let kinds: Vec<_> = (0..fastrand::usize(2..10)).map(|_| fastrand::u8(..16)).collect();
    let aims_at_changes = one_in(2);
    while true_ms() < end_ms {
        match weather {
            Weather::Calm => churn(&faults.cluster),
            Weather::Showers => shower(&mut faults),
            Weather::Storm if aims_at_changes && one_in(2) => {
                churn(&faults.cluster);
                faults.run_for(fastrand::u64(..600));
                strike(&mut faults, pick(&kinds), skew_ms);
            }
            Weather::Storm => strike(&mut faults, pick(&kinds), skew_ms),
            Weather::Growth => grow(&mut faults.cluster),
        }
        faults.run_for(fastrand::u64(pick(&[0..100, 0..600, 0..1500])));
    }
    faults.run_out();

    faults.cluster.await_health();
    workload.stop(&mut faults.cluster);
    if is_faulty && one_in(5) {
        // With the clients stopped and every copy caught up, even force has nothing to lose.
        faults.run_for(CATCH_UP_MS);
        faults.destroy_majority();
    }
    let verdict = workload.judge(&mut faults.cluster);
    format!("{weather:?}, {servers} servers, {} ms: {verdict}", true_ms())
}

fn draw_ids(servers: usize) -> Vec<ServerId> {
    let mut ids = BTreeSet::from([Position::BOOTSTRAP]);
    while ids.len() < servers {
        let id = if one_in(8) { pick(&[1, 2, 1023]) } else { fastrand::u16(..POSITIONS as u16) };
        ids.insert(id.try_into().expect("it is below the number of positions"));
    }
    ids.into_iter().collect()
}

fn churn(cluster: &Cluster) {
    if let Some(machine) = fastrand::choice(&cluster.machines[1..]) {
        machine.want(!machine.wants_in.get());
        tracing::info!(inside = machine.wants_in.get(), "{} changes its mind", machine.name());
    }
}

/// Waits for as long as servers keep entering.
fn grow(cluster: &mut Cluster) {
    let waiting = |cluster: &Cluster| cluster.machines.iter().filter(|machine| !machine.settled.get()).count();
    while let before @ 1.. = waiting(cluster) {
        tracing::info!("{before} servers are still to enter");
        assert!(cluster.run_until(60_000, |cluster| waiting(cluster) < before), "{before} servers cannot enter");
    }
}

fn shower(faults: &mut Faults) {
    let machine = pick(&faults.cluster.machines);
    match fastrand::u8(..5) {
        0 => faults.crash(&[machine]),
        1 => faults.stop(&machine),
        2 => faults.pause(&machine),
        3 => faults.spoil_disk(&machine),
        _ => faults.lose_member(),
    }
    faults.run_out();
    faults.cluster.await_health();
}

fn strike(faults: &mut Faults, kind: u8, skew_ms: u64) {
    let mut everyone: Vec<Rc<_>> = faults.cluster.machines.clone();
    fastrand::shuffle(&mut everyone);
    if one_in(2) {
        faults.set_clock(&everyone[0], skew_ms);
    }
    // A server outside the ring makes a dull victim.
    everyone.sort_by_key(|machine| machine.settled.get() && !machine.wants_in.get());
    let machine = &everyone[0];
    match kind {
        0 | 1 => faults.crash(&everyone[..1]),
        2 => faults.crash(&everyone),
        3 => faults.stop(machine),
        4 => faults.pause(machine),
        5..=7 => faults.partition(machine),
        8 if one_in(4) => everyone.iter().for_each(|machine| faults.spoil_disk(machine)),
        8 => faults.spoil_disk(machine),
        9 => faults.slow_disk(machine),
        10 | 11 => faults.lose_member(),
        12 => faults.restore_backup(),
        _ => churn(&faults.cluster),
    }
}
