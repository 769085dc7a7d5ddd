//! Three etcd servers with default settings, and a client that talks to their leader.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use etcd_client::{Client, Txn, TxnOp};
use namering_load::{Load, Names};
use namering_testing::{Lab, PATIENCE, Program};
use tokio::time::{sleep, timeout};

use crate::process;
use crate::registry::Registry;

/// The most that etcd allows in a transaction by default.
const PUTS_PER_TRANSACTION: u64 = 128;

pub struct Etcd {
    /// The leader is first.
    members: Vec<(Program, Client)>,
    _lab: Lab,
}

impl Etcd {
    pub async fn start(lab: Lab) -> Result<Etcd> {
        let urls = [(); 3].map(|()| [(); 2].map(|()| format!("http://127.0.0.1:{}", lab.free_port())));
        let cluster: Vec<_> = urls.iter().enumerate().map(|(name, [_, peer])| format!("{name}={peer}")).collect();
        let mut members = Vec::new();
        for (name, [client, peer]) in urls.iter().enumerate() {
            let line = format!(
                "etcd --name {name} --listen-client-urls {client} --advertise-client-urls {client} \
                 --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster {}",
                cluster.join(",")
            );
            members.push((process::start(&lab, &line), Client::connect([client], None).await?));
        }
        let mut etcd = Etcd { members, _lab: lab };
        etcd.put_leader_first().await.map(|()| etcd)
    }

    async fn put_leader_first(&mut self) -> Result<()> {
        let give_up = Instant::now() + PATIENCE;
        while Instant::now() < give_up {
            for index in 0..self.members.len() {
                let status = timeout(Duration::from_secs(1), self.members[index].1.status()).await;
                if let Ok(Ok(status)) = status
                    && status.header().is_some_and(|header| header.member_id() == status.leader())
                {
                    self.members.swap(0, index);
                    return Ok(());
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
        bail!("etcd elected no leader")
    }
}

impl Registry for Etcd {
    const SYSTEM: &'static str = "etcd";

    async fn fill(&self, names: &Names) -> Result<()> {
        let put_some = async |part| {
            let numbers = part * PUTS_PER_TRANSACTION..names.count.min((part + 1) * PUTS_PER_TRANSACTION);
            let puts: Vec<_> = numbers.map(|number| TxnOp::put(names.name(number), &names.value[..], None)).collect();
            self.members[0].1.kv_client().txn(Txn::new().and_then(puts)).await
        };
        Ok(Load::counted(names.count.div_ceil(PUTS_PER_TRANSACTION), 8).run(put_some).await.map(drop)?)
    }

    async fn write(&self, name: String, value: &[u8]) -> Result<()> {
        Ok(self.members[0].1.kv_client().put(name, value, None).await.map(drop)?)
    }

    async fn read(&self, name: String) -> Result<()> {
        self.members[0].1.kv_client().get(name, None).await?.kvs().first().map(drop).context("a name is missing")
    }

    async fn elections(&self) -> Result<f64> {
        Ok(self.members[0].1.maintenance_client().status().await?.raft_term() as f64)
    }

    async fn fail_over(&mut self, name: &str) -> Result<Instant> {
        self.put_leader_first().await?;
        let killed = Instant::now();
        drop(self.members.remove(0));
        // A write that was forwarded to the dead leader hangs for seconds, so it is given up quickly.
        while !matches!(timeout(Duration::from_millis(50), self.write(name.into(), b"after")).await, Ok(Ok(()))) {
            ensure!(killed.elapsed() < PATIENCE, "etcd did not recover");
        }
        Ok(killed)
    }
}
