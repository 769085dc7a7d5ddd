//! Runs whole rings of real servers and clients on a simulated network, disk and clock.
//!
//! A seed decides everything in a run, and a run needs a process to itself. A broken promise is a panic.

mod cluster;
mod disk;
mod entropy;
mod faults;
mod feeds;
mod history;
mod host;
mod losses;
mod machine;
mod model;
mod run;
#[cfg(test)]
mod tests;
mod workload;

use std::fmt;
use std::process::{Command, ExitCode};

use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

#[derive(Parser)]
#[command(about)]
enum Arguments {
    /// Runs many seeds, and prints those that fail
    Seeds {
        count: u64,
        #[arg(long, default_value_t = 0)]
        first: u64,
    },
    /// Runs one seed
    Seed {
        seed: u64,
        /// What to log: a level, or a list such as `info,openraft=debug`
        #[arg(long)]
        log: Option<Targets>,
        /// Grows the ring to this many servers, with no faults
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
        servers: Option<u16>,
    },
}

fn main() -> ExitCode {
    match Arguments::parse() {
        Arguments::Seeds { count, first } => {
            let passed = (first..first + count).filter(|&seed| passes(seed)).count() as u64;
            println!("{passed} of {count} seeds passed");
            ExitCode::from(u8::from(passed < count))
        }
        Arguments::Seed { seed, log, servers } => {
            if let Some(targets) = log {
                start_logging(targets);
            }
            run_here(seed, servers.map(usize::from));
            ExitCode::SUCCESS
        }
    }
}

fn run_here(seed: u64, grow_to: Option<usize>) {
    // The runtime would otherwise swallow the panic of a server's task.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("at {} ms: {panic}", host::true_ms());
        std::process::exit(1);
    }));
    println!("{}", entropy::with_seed(seed, move || run::run(grow_to)));
}

fn this_program() -> Command {
    Command::new(std::env::current_exe().expect("the program has a path"))
}

fn passes(seed: u64) -> bool {
    let output = this_program().args(["seed", &seed.to_string()]).output().expect("the program starts");
    if !output.status.success() {
        println!("seed {seed} failed {}", String::from_utf8_lossy(&output.stderr).trim_end());
    }
    output.status.success()
}

fn start_logging(targets: Targets) {
    let timer: fn(&mut Writer) -> fmt::Result = |out| write!(out, "{:>6}", host::true_ms());
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_timer(timer)).with(targets).init();
}
