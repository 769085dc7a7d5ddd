//! Latency at half load, when the ring is quiet and during its background work.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use namering_client::{Client, Error};
use namering_load::{Load, Measurement, Names};
use namering_testing::{PATIENCE, wait_until};

use crate::figures::{Figures, OURS};
use crate::registry::SPELL;
use crate::ring::Ring;

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// The queue that a snapshot leaves behind is charged to it.
const AFTERMATH: Duration = Duration::from_millis(200);

pub async fn measure(figures: &mut Figures, names: &Names) -> Result<()> {
    let ring = Ring::start(3, &[]);
    let client = ring.client().await?;
    names.insert_all(&client).await?;
    let full = Load::lasting(SPELL, 800).run(async |number| mixed(&client, names, number).await).await?;
    let pace = full.per_second() / 2.0;
    figures.add("Half load, per second", OURS, pace);
    let [quiet, snapshotting] = around_snapshots(&ring, &client, names, pace).await?;

    let mut fourth = ring.lab.server(850, &["--json"]);
    wait_until("the fourth server", || fourth.log().contains("enter"));
    let start = Instant::now();
    let entry = std::thread::spawn(move || {
        fourth.ok("enter");
        wait_until("every copy", || fourth.ask("ring")["healthy"] == true);
        fourth
    });
    let request = async |number| mixed(&client, names, number).await;
    let entering = paced(pace).run_while(|| !entry.is_finished(), request).await?;
    figures.add("An entry under that load, s", OURS, start.elapsed().as_secs_f64());
    ensure!(entry.join().is_ok(), "the entry failed");

    for (when, measured) in [("when quiet", quiet), ("during a snapshot", snapshotting), ("during an entry", entering)]
    {
        for percent in [99.0, 99.9] {
            figures.add(format!("p{percent} {when}, ms"), OURS, measured.latency_ms(percent));
        }
    }
    Ok(())
}

/// Half reads and half writes.
async fn mixed(client: &Client, names: &Names, number: u64) -> Result<(), Error> {
    match number % 2 {
        0 => client.insert(names.any(), &names.value).await.map(drop),
        _ => client.lookup(names.any()).await.map(drop),
    }
}

fn paced(per_second: f64) -> Load {
    Load { pace: Some(per_second), ..Load::lasting(PATIENCE, 4000) }
}

/// One run, until a whole round of snapshots is over: the requests that met none, and those that did.
async fn around_snapshots(ring: &Ring, client: &Client, names: &Names, pace: f64) -> Result<[Measurement; 2]> {
    let (start, measured) = (Instant::now(), RefCell::<[Measurement; 2]>::default());
    let (last_look, last_snapshot) = (Cell::new(start), Cell::new(None::<Instant>));
    let request = async |number| {
        mixed(client, names, number).await?;
        let (due, now) = (start + Duration::from_secs_f64(number as f64 / pace), Instant::now());
        if now - last_look.get() > LOOK_INTERVAL {
            last_look.set(now);
            last_snapshot.set(is_writing_snapshot(ring).then_some(now).or(last_snapshot.get()));
        }
        let met_snapshot = last_snapshot.get().is_some_and(|last| due < last + AFTERMATH);
        measured.borrow_mut()[usize::from(met_snapshot)].record(now - due);
        Ok::<_, Error>(())
    };
    let is_over = || last_snapshot.get().is_some_and(|last| last_look.get() - last > SPELL);
    paced(pace).run_while(|| !is_over(), request).await?;
    ensure!(is_over(), "no round of snapshots began and ended");
    Ok(measured.into_inner())
}

fn is_writing_snapshot(ring: &Ring) -> bool {
    let folders = ring.ids.iter().flat_map(|id| std::fs::read_dir(ring.lab.path(&format!("namering-state/{id}"))));
    folders.flatten().flatten().any(|file| file.file_name().to_string_lossy().ends_with(".snapshot.unfinished"))
}
