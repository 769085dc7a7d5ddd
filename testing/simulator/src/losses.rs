//! Faults that do not pass by themselves: a server's disk or its place in the ring is gone for good.

use std::rc::Rc;

use crate::entropy::{one_in, pick};
use crate::faults::{Faults, some_time_ms};
use crate::machine::Machine;

/// Long enough for the peers to have seen that a disk has moved on.
const BACKUP_AGE_MS: u64 = 2500;

impl Faults {
    /// The ring promises to survive a loss only when it has three full copies, so this waits for health.
    fn expendable_member(&mut self) -> Option<Rc<Machine>> {
        self.run_out();
        self.cluster.await_health();
        let members = self.cluster.wanted_members();
        (members.len() >= 3).then(|| pick(&members))
    }

    /// A member loses its disk, or is evicted, or both, and then comes back.
    pub fn lose_member(&mut self) {
        let Some(machine) = self.expendable_member() else { return };
        let (wipe, evict) = pick(&[(true, false), (true, true), (false, true)]);
        tracing::info!(wipe, evict, "{} is lost", machine.name());
        self.cluster.crash(&machine, one_in(2));
        if wipe {
            machine.disk.wipe();
        }
        machine.owes_entry.set(!evict);
        if evict {
            self.run_for(some_time_ms());
            machine.may_be_outdated.set(!wipe);
            let id = machine.id;
            let eviction = self.cluster.operate(async move |client| client.evict(id, false).await);
            assert_eq!(eviction.expect("a dead server can be evicted").losses, [""; 0]);
        }
        self.keep_down(&machine);
    }

    /// A member comes back with an older copy of its disk, while its peers can be reached.
    pub fn restore_backup(&mut self) {
        let Some(machine) = self.expendable_member() else { return };
        let restore = machine.disk.back_up();
        self.run_for(BACKUP_AGE_MS);
        tracing::info!("{} is restored from a backup", machine.name());
        self.cluster.crash(&machine, false);
        restore();
        machine.may_be_outdated.set(true);
        self.keep_down(&machine);
        self.expendable_member();
        machine.may_be_outdated.set(false);
    }

    /// Destroys up to two of the members, but not all, and evicts them by force. Each arc keeps a copy.
    pub fn destroy_majority(&mut self) {
        let mut doomed = self.cluster.wanted_members();
        fastrand::shuffle(&mut doomed);
        doomed.truncate(2.min(doomed.len() - 1));
        for machine in &doomed {
            tracing::info!("{} is destroyed", machine.name());
            self.cluster.crash(machine, one_in(2));
            machine.disk.wipe();
        }
        for id in doomed.iter().map(|machine| machine.id) {
            self.run_for(some_time_ms());
            let eviction = self.cluster.operate(async move |client| client.evict(id, true).await);
            tracing::info!("server {id} is evicted: {:?}", eviction.expect("force always evicts a dead server"));
        }
        for machine in &doomed {
            machine.expects_refusals.set(true);
            self.keep_down(machine);
        }
        self.run_out();
    }
}
