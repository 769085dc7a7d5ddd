//! Starts namering and its peers on loopback, measures them in turn, and prints medians and ratios.

#[cfg(feature = "peers")]
mod etcd;
mod figures;
mod interfaces;
#[cfg(feature = "peers")]
mod nats;
mod process;
mod registry;
mod resp;
mod ring;
mod scale;
mod tails;
mod topics;
mod valkey;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::figures::Figures;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Suite {
    /// SET on three servers, beside Valkey
    Set,
    /// GET and memory on one server, beside Valkey
    Get,
    /// Handing half of the names to a second server, beside Valkey
    HandOff,
    /// Writes, reads and failover through the Rust client, beside etcd
    Registry,
    /// The same with syncs that take a millisecond longer; needs strace
    SlowDisk,
    /// Publishing and delivery, beside NATS JetStream
    Topics,
    /// Load, restart, enter, exit and dump
    Scale,
    /// Latency during snapshots and hand-offs
    Tails,
    /// Rings of 3, 8 and 32 servers
    Sizes,
    /// Every interface and operation
    Interfaces,
}

/// Measure namering beside its peers, whose programs must be on PATH
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// What to measure [default: everything]
    suites: Vec<Suite>,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    #[arg(long, default_value_t = 1_000_000)]
    names: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { suites, rounds, names } = Arguments::parse();
    ensure!(!cfg!(debug_assertions), "build with --release");
    let names = namering_load::Names { prefix: "key:".into(), count: names, value: vec![b'x'; 100] };
    for suite in if suites.is_empty() { Suite::value_variants() } else { &suites } {
        let figures = &mut Figures::default();
        for _ in 0..rounds {
            match suite {
                Suite::Set => resp::set(figures, &names)?,
                Suite::Get => resp::get(figures, &names)?,
                Suite::HandOff => resp::hand_off(figures, &names)?,
                Suite::Registry => registry::compare(figures, &names, "").await?,
                Suite::SlowDisk => registry::compare(figures, &names, registry::SLOW_DISK).await?,
                Suite::Topics => topics::compare(figures, &names).await?,
                Suite::Scale => scale::life_cycle(figures, &names).await?,
                Suite::Tails => tails::measure(figures, &names).await?,
                Suite::Sizes => scale::sizes(figures, &names).await?,
                Suite::Interfaces => interfaces::measure(figures, &names).await?,
            }
        }
        println!("\n## {suite:?}: medians of {rounds}\n\n{figures}");
    }
    Ok(())
}
