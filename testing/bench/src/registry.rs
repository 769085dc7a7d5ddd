//! namering beside etcd, each with three servers and its own Rust client.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use namering_client::Client;
use namering_load::{Load, Names};
use namering_testing::Lab;

use crate::figures::{Figures, OURS};
use crate::ring::Ring;

pub const SPELL: Duration = Duration::from_secs(3);

pub trait Registry {
    const SYSTEM: &'static str;
    async fn fill(&self, names: &Names) -> Result<()>;
    async fn write(&self, name: String, value: &[u8]) -> Result<()>;
    /// A linearizable read of a name that must be there.
    async fn read(&self, name: String) -> Result<()>;
    async fn elections(&self) -> Result<f64>;
    /// Kills the leader of `name` with `kill -9`, and returns when it did so, once a write has succeeded.
    async fn fail_over(&mut self, name: &str) -> Result<Instant>;
}

struct Ours(Ring, Client);

impl Registry for Ours {
    const SYSTEM: &'static str = OURS;

    async fn fill(&self, names: &Names) -> Result<()> {
        Ok(names.insert_all(&self.1).await.map(drop)?)
    }

    async fn write(&self, name: String, value: &[u8]) -> Result<()> {
        Ok(self.1.insert(name, value).await.map(drop)?)
    }

    async fn read(&self, name: String) -> Result<()> {
        self.1.lookup(name).await?.value.map(drop).context("a name is missing")
    }

    async fn elections(&self) -> Result<f64> {
        self.0.elections()
    }

    async fn fail_over(&mut self, name: &str) -> Result<Instant> {
        let leader = u16::from(self.1.lookup(name).await?.path.server());
        let (index, killed) = (self.0.ids.binary_search(&leader).ok().context("no such server")?, Instant::now());
        drop(self.0.servers.remove(index));
        self.write(name.into(), b"after").await.map(|()| killed)
    }
}

async fn measure<R: Registry>(mut registry: R, figures: &mut Figures, names: &Names) -> Result<()> {
    let elections = registry.elections().await?;
    registry.fill(names).await?;
    for outstanding in [800, 1] {
        let load = Load::lasting(SPELL, outstanding);
        // Long enough for a round of snapshots.
        let write_load = Load { duration: if outstanding > 1 { 4 * SPELL } else { SPELL }, ..load };
        let writes = write_load.run(async |_| registry.write(names.any(), &names.value).await).await?;
        let reads = load.run(async |_| registry.read(names.any()).await).await?;
        for (kind, measured) in [("Writes", writes), ("Reads", reads)] {
            match outstanding {
                1 => figures.add(format!("{kind}, one at a time, median ms"), R::SYSTEM, measured.latency_ms(50.0)),
                _ => figures.add(
                    format!("{kind}, {outstanding} outstanding, per second"),
                    R::SYSTEM,
                    measured.per_second(),
                ),
            }
        }
    }
    figures.add("Elections under all of that load", R::SYSTEM, registry.elections().await? - elections);
    let killed = registry.fail_over(&names.any()).await?;
    figures.add("kill -9 of a leader to the next write, s", R::SYSTEM, killed.elapsed().as_secs_f64());
    Ok(())
}

/// Delays the return of every sync by a millisecond, and stops the program at no other call.
pub const SLOW_DISK: &str = "strace -D -f --seccomp-bpf -o /dev/null -e trace=fsync,fdatasync \
                             -e inject=fsync,fdatasync:delay_exit=1000";

/// Each server is run by `launcher`.
pub async fn compare(figures: &mut Figures, names: &Names, launcher: &str) -> Result<()> {
    let ring = Ring::start_in(Lab::launching_with(launcher), 3, &[]);
    let client = ring.client().await?;
    measure(Ours(ring, client), figures, names).await?;
    #[cfg(feature = "peers")]
    measure(crate::etcd::Etcd::start(Lab::launching_with(launcher)).await?, figures, names).await?;
    Ok(())
}
