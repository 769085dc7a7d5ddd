//! How namering behaves with many names, during its background work, and with many servers.

use std::cell::Cell;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use namering_client::Client;
use namering_common::position::Position;
use namering_load::{Load, Measurement, Names};
use namering_testing::wait_until;

use crate::figures::{Figures, OURS};
use crate::registry::SPELL;
use crate::resp::REST;
use crate::ring::Ring;

pub async fn life_cycle(figures: &mut Figures, names: &Names) -> Result<()> {
    let mut ring = Ring::start(3, &[]);
    let mut file = BufWriter::new(std::fs::File::create(ring.lab.path("names.txt"))?);
    let value = str::from_utf8(&names.value)?;
    (0..names.count).try_for_each(|number| writeln!(file, "{} {value}", names.name(number)))?;
    file.flush()?;
    let ringctl = |ring: &Ring, arguments: &[&str]| {
        let output = ring.lab.command("ringctl", arguments).output()?;
        ensure!(output.status.success(), "{output:?}");
        Ok(())
    };
    figures.time("load", || ringctl(&ring, &["load", "names.txt"]))?;
    std::thread::sleep(REST);
    let resting_bytes = ring.servers[0].memory_bytes("VmRSS") as f64;
    figures.add("Resting memory of a server, bytes per name", OURS, resting_bytes / names.count as f64);

    // Enough to make every group take several snapshots.
    let (client, most_disk_bytes) = (ring.client().await?, Cell::new(0f64));
    let overwrite = async |number| {
        if number % 10_000 == 0 {
            most_disk_bytes.set(most_disk_bytes.get().max(ring.lab.disk_bytes(0) as f64));
        }
        anyhow::Ok(client.insert(names.any(), &names.value).await?)
    };
    let overwrites = Load::counted(2 * names.count, 800).run(overwrite).await?;
    figures.add("Overwrites with snapshots, per second", OURS, overwrites.per_second());
    figures.add(
        "Most disk of a server under overwrites, bytes per name",
        OURS,
        most_disk_bytes.get() / names.count as f64,
    );

    let mut fourth = ring.lab.server(850, &["--json"]);
    figures.time("enter of a fourth server", || fourth.ok("enter"));
    // Until then, the copies that the entry made surplus are still there to be used again.
    std::thread::sleep(REST);
    figures.time("exit of that server", || fourth.ok("exit"));
    figures.time("dump", || ringctl(&ring, &["dump", "names.jsonl"]))?;
    figures.add("Peak ÷ resting memory", OURS, ring.servers[0].memory_bytes("VmHWM") as f64 / resting_bytes);

    ring.servers.clear();
    let start = Instant::now();
    ring.servers = ring.ids.iter().map(|&id| ring.lab.server(id, &["--json"])).collect();
    ring.lab.wait_until_healthy(&ring.ids);
    while client.count(Position::all()).await.ok() != Some(names.count) {
        ensure!(start.elapsed() < namering_testing::PATIENCE, "the names did not come back");
    }
    figures.add("Restart after kill -9 of every server, s", OURS, start.elapsed().as_secs_f64());
    Ok(())
}

/// Half reads and half writes.
async fn mixed(client: &Client, names: &Names, load: Load, wanted: impl Fn() -> bool) -> Result<Measurement> {
    let request = async |number| match number % 2 {
        0 => client.insert(names.any(), &names.value).await.map(drop),
        _ => client.lookup(names.any()).await.map(drop),
    };
    Ok(load.run_while(wanted, request).await?)
}

pub async fn tails(figures: &mut Figures, names: &Names) -> Result<()> {
    let ring = Ring::start(3, &[]);
    let client = ring.client().await?;
    names.insert_all(&client).await?;
    let full = mixed(&client, names, Load::lasting(SPELL, 800), || true).await?.per_second();
    let half = |duration| Load { pace: Some(full / 2.0), ..Load::lasting(duration, 4000) };
    figures.add("Half load, per second", OURS, full / 2.0);
    let mut add = |when: &str, measured: &Measurement| {
        for percent in [99.0, 99.9] {
            figures.add(format!("p{percent} {when}, ms"), OURS, measured.latency_ms(percent));
        }
    };

    let is_writing_snapshot = || {
        let folders = ring.ids.iter().flat_map(|id| std::fs::read_dir(ring.lab.path(&format!("namering-state/{id}"))));
        folders.flatten().flatten().any(|file| file.file_name().to_string_lossy().ends_with(".snapshot.unfinished"))
    };
    // Short spells, sorted by whether a snapshot was being written when they began or ended.
    let (mut quiet, mut snapshotting) = (Measurement::default(), Measurement::default());
    let (start, mut last_snapshot) = (Instant::now(), None::<Instant>);
    // The groups' snapshots come together, and the whole round belongs here and not to the entry.
    while start.elapsed() < 2 * SPELL || last_snapshot.is_none_or(|last| last.elapsed() < SPELL) {
        ensure!(start.elapsed() < namering_testing::PATIENCE, "no round of snapshots began and ended");
        let before = is_writing_snapshot();
        let spell = mixed(&client, names, half(Duration::from_millis(100)), || true).await?;
        if before || is_writing_snapshot() {
            snapshotting.extend(&spell);
            last_snapshot = Some(Instant::now());
        } else {
            quiet.extend(&spell);
        }
    }
    add("when quiet", &quiet);
    add("during a snapshot", &snapshotting);

    let mut fourth = ring.lab.server(850, &["--json"]);
    wait_until("the fourth server", || fourth.log().contains("enter"));
    let start = Instant::now();
    let entry = std::thread::spawn(move || (fourth.ok("enter"), fourth));
    add("during an entry", &mixed(&client, names, half(Duration::MAX), || !entry.is_finished()).await?);
    ensure!(entry.join().is_ok(), "the entry failed");
    figures.add("That entry, s", OURS, start.elapsed().as_secs_f64());
    Ok(())
}

pub async fn sizes(figures: &mut Figures, names: &Names) -> Result<()> {
    let names = Names { prefix: names.prefix.clone(), count: names.count / 10, value: names.value.clone() };
    for size in [3, 8, 32] {
        let ring = Ring::start(size, &[]);
        let mut newcomer = ring.lab.server(1000, &["--json"]);
        wait_until("the newcomer", || newcomer.log().contains("enter"));
        figures.time(&format!("{size} servers: entering the empty ring"), || newcomer.ok("enter"));
        newcomer.ok("exit");
        std::thread::sleep(REST);
        let before = ring.cpu_seconds();
        std::thread::sleep(2 * SPELL);
        let idle = (ring.cpu_seconds() - before) / (2 * SPELL).as_secs_f64() / f64::from(size);
        figures.add(format!("{size} servers: idle CPU of each, % of a core"), OURS, 100.0 * idle);

        let client = ring.client().await?;
        names.insert_all(&client).await?;
        // The same load on each server, whatever their number.
        let load = Load::lasting(SPELL, 256 * usize::from(size));
        for kind in ["write", "read"] {
            let before = ring.cpu_seconds();
            let request = async |_| match kind {
                "write" => client.insert(names.any(), &names.value).await.map(drop),
                _ => client.lookup(names.any()).await.map(drop),
            };
            let requests = load.run(request).await?.requests() as f64;
            figures.add(
                format!("{size} servers: CPU µs per direct {kind}"),
                OURS,
                (ring.cpu_seconds() - before) * 1e6 / requests,
            );
        }
    }
    Ok(())
}
