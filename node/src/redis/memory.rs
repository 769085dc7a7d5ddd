//! One limit on what all the connections hold together. Past it, the one that holds most is cut off.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Holdings are counted in whole units, so an ordinary connection never takes the lock.
const UNIT_BYTES: usize = 64 << 10;

pub struct Memory {
    limit_units: usize,
    holders: Mutex<Holders>,
}

#[derive(Default)]
struct Holders {
    /// By units held, then by connection.
    ranked: BTreeMap<(usize, u64), CancellationToken>,
    units: usize,
}

/// One connection's part.
pub struct Share {
    memory: Arc<Memory>,
    connection: u64,
    units: usize,
    pub cut_off: CancellationToken,
}

impl Memory {
    pub fn new(limit_bytes: usize) -> Arc<Memory> {
        Arc::new(Memory { limit_units: limit_bytes / UNIT_BYTES, holders: Mutex::default() })
    }

    pub fn share(self: &Arc<Memory>, connection: u64) -> Share {
        Share { memory: self.clone(), connection, units: 0, cut_off: CancellationToken::new() }
    }
}

impl Share {
    pub fn hold(&mut self, bytes: usize) {
        let units = bytes / UNIT_BYTES;
        let before = std::mem::replace(&mut self.units, units);
        if units == before {
            return;
        }
        let mut holders = self.memory.holders.lock();
        if holders.ranked.remove(&(before, self.connection)).is_some() {
            holders.units -= before;
        }
        if units > 0 && !self.cut_off.is_cancelled() {
            holders.ranked.insert((units, self.connection), self.cut_off.clone());
            holders.units += units;
        }
        while holders.units > self.memory.limit_units
            && let Some(((largest, _), cut_off)) = holders.ranked.pop_last()
        {
            holders.units -= largest;
            cut_off.cancel();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.hold(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_holder_is_cut_off_and_not_the_one_that_passed_the_limit() {
        let memory = Memory::new(10 * UNIT_BYTES);
        let [mut large, mut small, mut gone] = [1, 2, 3].map(|connection| memory.share(connection));
        gone.hold(9 * UNIT_BYTES);
        drop(gone);
        large.hold(7 * UNIT_BYTES);
        small.hold(3 * UNIT_BYTES);
        assert!(!large.cut_off.is_cancelled());
        small.hold(4 * UNIT_BYTES);
        assert!(large.cut_off.is_cancelled());
        drop(large);
        small.hold(10 * UNIT_BYTES);
        assert!(!small.cut_off.is_cancelled());
    }
}
