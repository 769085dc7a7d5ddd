//! namering beside Valkey, both driven by `valkey-benchmark`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use namering_load::Names;
use namering_testing::{Lab, Program, wait_until};

use crate::figures::{Figures, OURS};
use crate::process;
use crate::ring::Ring;
use crate::valkey::Valkey;

/// Lets snapshots and log rewrites end before memory or time is measured.
pub const REST: Duration = Duration::from_secs(3);

/// Requests per second from 50 connections.
pub fn benchmark(lab: &Lab, port: u16, names: &Names, requests: u64, options: &str) -> Result<f64> {
    let (count, bytes) = (names.count, names.value.len());
    let line =
        format!("valkey-benchmark -h 127.0.0.1 -p {port} -c 50 -r {count} -d {bytes} -n {requests} --csv {options}");
    let output = process::output(lab, &line)?;
    let rate = output.lines().last().and_then(|row| row.split('"').nth(3)?.parse().ok());
    rate.with_context(|| format!("no rate in {output:?}"))
}

fn fill(lab: &Lab, port: u16, names: &Names, options: &str) -> Result<f64> {
    benchmark(lab, port, names, names.count, &format!("-t set -P 64 --sequential {options}"))
}

pub fn set(figures: &mut Figures, names: &Names) -> Result<()> {
    let mut measure = |system, lab: &Lab, port, options: &str| {
        for (depth, requests) in [(16, 2 * names.count), (1, names.count / 4)] {
            let rate = benchmark(lab, port, names, requests, &format!("-t set -P {depth} {options}"))?;
            figures.add(format!("SET -P {depth}, per second"), system, rate);
        }
        anyhow::Ok(())
    };
    let ring = Ring::start(3, &["--redis-cluster"]);
    measure(OURS, &ring.lab, ring.redis_ports[0], "--cluster")?;
    drop(ring);
    let valkey = Valkey::replicated(2)?;
    measure("Valkey with two replicas", &valkey.lab, valkey.ports[0], "")?;
    drop(valkey);
    let valkey = Valkey::cluster()?;
    measure("Valkey 3×3 cluster", &valkey.lab, valkey.ports[0], "--cluster")
}

pub fn get(figures: &mut Figures, names: &Names) -> Result<()> {
    let mut measure = |system, lab: &Lab, port, server: &Program| {
        let empty_bytes = server.memory_bytes("VmRSS") as f64;
        fill(lab, port, names, "")?;
        std::thread::sleep(REST);
        let bytes = server.memory_bytes("VmRSS") as f64 - empty_bytes;
        figures.add("Resident bytes per name and copy", system, bytes / names.count as f64);
        for (depth, requests) in [(16, 4 * names.count), (1, names.count / 2)] {
            let before = server.cpu_time().as_secs_f64();
            let rate = benchmark(lab, port, names, requests, &format!("-t get -P {depth}"))?;
            let cpu_us = (server.cpu_time().as_secs_f64() - before) * 1e6 / requests as f64;
            figures.add(format!("GET -P {depth}, per second"), system, rate);
            figures.add(format!("GET -P {depth}, server CPU µs each"), system, cpu_us);
        }
        anyhow::Ok(())
    };
    let ring = Ring::start(1, &[]);
    measure(OURS, &ring.lab, ring.redis_ports[0], &ring.servers[0])?;
    drop(ring);
    let valkey = Valkey::replicated(0)?;
    measure("Valkey", &valkey.lab, valkey.ports[0], &valkey.servers[0])
}

pub fn hand_off(figures: &mut Figures, names: &Names) -> Result<()> {
    let work = format!("Hand {} names to a second server, s", names.count / 2);
    let ring = Ring::start(1, &[]);
    fill(&ring.lab, ring.redis_ports[0], names, "")?;
    let mut second = ring.lab.server(512, &["--json"]);
    std::thread::sleep(REST);
    let start = Instant::now();
    second.ok("enter");
    wait_until("both arcs to be copied", || second.ask("ring")["healthy"] == true);
    figures.add(&work, OURS, start.elapsed().as_secs_f64());
    drop((second, ring));

    let valkey = Valkey::nodes(2)?;
    let [giver, taker] = valkey.ports[..] else { unreachable!("two were started") };
    let bus = valkey.cli(taker, "config get cluster-port")?;
    valkey.cli(giver, "cluster addslotsrange 0 16383")?;
    valkey.cli(giver, &format!("cluster meet 127.0.0.1 {taker} {}", bus.lines().last().context("no bus port")?))?;
    valkey.ports.iter().for_each(|&port| valkey.wait_for(port, "cluster info", "cluster_state:ok"));
    fill(&valkey.lab, giver, names, "")?;
    let taker_id = valkey.cli(taker, "cluster myid")?;
    std::thread::sleep(REST);
    let start = Instant::now();
    valkey.cli(giver, &format!("cluster migrateslots slotsrange 0 8191 node {taker_id}"))?;
    valkey.wait_for(giver, "cluster getslotmigrations", "success");
    figures.add(work, "Valkey", start.elapsed().as_secs_f64());
    Ok(())
}
