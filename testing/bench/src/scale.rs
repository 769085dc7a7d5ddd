//! How namering behaves with many names, and with many servers.

use std::cell::Cell;
use std::io::{BufWriter, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use namering_common::position::Position;
use namering_load::{Load, Names};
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
