//! What a server counts as it works.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bounds of the latency buckets. One more bucket takes the rest.
pub const LATENCY_BOUNDS: [Duration; 14] = {
    let (mut bounds, mut index) = ([Duration::ZERO; 14], 0);
    let micros = [25, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000];
    while index < bounds.len() {
        bounds[index] = Duration::from_micros(micros[index]);
        index += 1;
    }
    bounds
};

#[derive(Clone, Debug)]
pub struct Latencies {
    /// The operations in each bucket of [`LATENCY_BOUNDS`], not counting those in earlier ones.
    pub buckets: [u64; LATENCY_BOUNDS.len() + 1],
    pub total: Duration,
}

#[derive(Default)]
pub struct Counters {
    pub reads: LatencyCounter,
    pub writes: LatencyCounter,
    pub refusals: AtomicU64,
    pub elections_won: AtomicU64,
    pub hand_offs: AtomicU64,
    pub positions_given: AtomicU64,
}

impl Counters {
    pub fn answered(&self) -> u64 {
        self.reads.buckets.iter().chain(&self.writes.buckets).map(|bucket| bucket.load(Relaxed)).sum()
    }
}

#[derive(Default)]
pub struct LatencyCounter {
    buckets: [AtomicU64; LATENCY_BOUNDS.len() + 1],
    total_micros: AtomicU64,
}

impl LatencyCounter {
    /// Counts `operations` that each took `latency`.
    pub fn add(&self, operations: usize, latency: Duration) {
        if operations > 0 {
            self.buckets[LATENCY_BOUNDS.partition_point(|&bound| bound < latency)]
                .fetch_add(operations as u64, Relaxed);
            self.total_micros.fetch_add(operations as u64 * latency.as_micros() as u64, Relaxed);
        }
    }

    pub fn read(&self) -> Latencies {
        let buckets = self.buckets.each_ref().map(|bucket| bucket.load(Relaxed));
        Latencies { buckets, total: Duration::from_micros(self.total_micros.load(Relaxed)) }
    }
}
