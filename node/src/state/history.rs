//! The recent changes of one position, kept only for the prefixes that somebody watches.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use namering_common::limits::{CHUNK_BYTES, LEASE_MS, MAX_WATCHED_PREFIXES};
use namering_common::op::{OVERHEAD_BYTES, Rejection, Reply, Revision};
use namering_common::watch::Change;
use serde::{Deserialize, Serialize};

use super::image::{Content, chunks};

/// Long enough for a watcher to ride out a failover.
const KEEP_MS: u64 = 30_000;
const POSITION_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    /// Every change under the prefix with a higher revision is in the history.
    complete_after: Revision,
    lapses_ms: u64,
}

#[derive(Default)]
pub struct History {
    leases: BTreeMap<Bytes, Lease>,
    changes: VecDeque<Change>,
    change_bytes: usize,
    lease_bytes: usize,
}

pub fn lease_weight(prefix: &[u8]) -> usize {
    OVERHEAD_BYTES + prefix.len()
}

impl History {
    pub fn change_bytes(&self) -> usize {
        self.change_bytes
    }

    pub fn bytes(&self) -> usize {
        self.change_bytes + self.lease_bytes
    }

    /// Begins or renews the lease on `prefix`. The position is at `revision`.
    pub fn watch(&mut self, prefix: &Bytes, revision: Revision, now_ms: u64) -> Reply {
        let complete_after = match self.leases.get(prefix) {
            Some(lease) => lease.complete_after,
            None if self.leases.len() >= MAX_WATCHED_PREFIXES => return Reply::Rejected(Rejection::TooManyWatches),
            None => revision,
        };
        self.add_lease(prefix.clone(), Lease { complete_after, lapses_ms: now_ms + LEASE_MS });
        Reply::Changes { changes: Vec::new(), through: revision }
    }

    pub fn add_lease(&mut self, prefix: Bytes, lease: Lease) {
        let weight = lease_weight(&prefix);
        if self.leases.insert(prefix, lease).is_none() {
            self.lease_bytes += weight;
        }
    }

    pub fn covers(&self, name: &[u8]) -> bool {
        !self.leases.is_empty() && self.leases.keys().any(|prefix| name.starts_with(prefix))
    }

    pub fn record(&mut self, change: Change) {
        self.change_bytes += change.weight();
        self.changes.push_back(change);
        self.shrink_to(POSITION_BYTES);
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.change_bytes > bytes {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        let Some(change) = self.changes.pop_front() else { return };
        self.change_bytes -= change.weight();
        for (_, lease) in self.leases.iter_mut().filter(|(prefix, _)| change.name.starts_with(prefix)) {
            lease.complete_after = lease.complete_after.max(change.revision);
        }
        if self.changes.len() < self.changes.capacity() / 4 {
            self.changes.shrink_to_fit();
        }
    }

    /// About a chunk of the changes under `prefix` since `after`. The position is at `revision`.
    pub fn changes(&self, prefix: &[u8], after: Revision, revision: Revision) -> Reply {
        if self.leases.get(prefix).is_none_or(|lease| after < lease.complete_after) {
            return Reply::Missed;
        }
        let unseen = self.changes.range(self.changes.partition_point(|change| change.revision <= after)..);
        let (mut changes, mut bytes) = (Vec::new(), 0);
        for change in unseen.filter(|change| change.name.starts_with(prefix)) {
            changes.push(change.clone());
            bytes += change.weight();
            if bytes >= CHUNK_BYTES {
                return Reply::Changes { changes, through: change.revision };
            }
        }
        Reply::Changes { changes, through: revision }
    }

    fn has_stale_change(&self, now_ms: u64) -> bool {
        self.changes.front().is_some_and(|change| change.time_ms + KEEP_MS <= now_ms)
    }

    pub fn needs_sweep(&self, now_ms: u64) -> bool {
        self.has_stale_change(now_ms) || self.leases.values().any(|lease| lease.lapses_ms <= now_ms)
    }

    pub fn sweep(&mut self, now_ms: u64) {
        for (prefix, _) in self.leases.extract_if(.., |_, lease| lease.lapses_ms <= now_ms) {
            self.lease_bytes -= lease_weight(&prefix);
        }
        while self.has_stale_change(now_ms) {
            self.forget_oldest();
        }
    }

    pub fn contents(&self) -> impl Iterator<Item = Content> {
        let leases = self.leases.iter().map(|(prefix, lease)| (prefix.clone(), lease.clone()));
        let leases = chunks(leases, |(prefix, _)| lease_weight(prefix)).map(Content::Leases);
        leases.chain(chunks(self.changes.iter().cloned(), Change::weight).map(Content::Changes))
    }
}
