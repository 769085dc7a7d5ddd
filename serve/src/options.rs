//! The options of every server, and their defaults.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use namering_common::address::{Address, parse_host, parse_port};
use namering_common::position::ServerId;
use namering_node::{Options, RedisOptions};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::runtime::Builder;

use crate::{Plan, Role};

const LEAST_MEMORY: ByteSize = ByteSize::mib(1);
/// A file that is still being read must not hold up the end.
const THREADS_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, clap::Args)]
pub struct ServerOptions {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_parser = parse_port)]
    pub port: Option<u16>,
    /// Where to store data [default: namering-state/<ID>]
    #[arg(long, value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// Move the stored state aside and start anew
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Open no shell; a name server enters by itself
    #[arg(long)]
    pub(crate) headless: bool,
    /// The address to listen on
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1", value_parser = parse_host)]
    bind: String,
    /// The address at which others reach this server [default: where it listens]
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// Use mutual TLS with this server.pem, which `ringctl credentials` makes
    #[arg(long, value_name = "FILE")]
    pub(crate) credentials: Option<PathBuf>,
    /// Allow a --bind other than loopback without TLS: anyone who reaches the port controls the ring
    #[arg(long, conflicts_with = "credentials")]
    pub(crate) insecure: bool,
    /// Reach the ring through this member: for a ring that moved, or a bootstrap that lost its disk
    #[arg(long, value_name = "HOST:PORT")]
    pub join: Option<Address>,
    /// Also answer Redis clients, on this port; 0 picks a free one
    #[arg(long, value_name = "PORT", value_parser = parse_port)]
    redis_port: Option<u16>,
    /// Present a Redis Cluster on the Redis port, instead of one server
    #[arg(long, requires = "redis_port")]
    redis_cluster: bool,
    /// Also serve the ring page, /metrics, /healthz and /readyz, on this port; 0 picks a free one
    #[arg(long, value_name = "PORT", value_parser = parse_port)]
    http_port: Option<u16>,
    /// Further names by which browsers and monitors reach the HTTP port, separated by commas
    #[arg(long, value_name = "HOST", value_parser = parse_host, value_delimiter = ',', requires = "http_port")]
    pub(crate) http_host: Vec<String>,
    /// Refuse inserts beyond this much data, such as 512MiB [default: a third of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    max_memory: Option<ByteSize>,
    /// Threads that serve requests
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: u16,
    /// Print one JSON line for each command
    #[arg(long)]
    pub(crate) json: bool,
}

impl ServerOptions {
    /// Runs `work` on a runtime of its own, so that its tasks, ports and locks go when it ends.
    pub(crate) fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = match self.threads {
            1 => Builder::new_current_thread().enable_all().build()?,
            threads => Builder::new_multi_thread().worker_threads(threads.into()).enable_all().build()?,
        };
        let result = runtime.block_on(work);
        runtime.shutdown_timeout(THREADS_WAIT);
        result
    }

    pub(crate) fn state_folder(&self, id: ServerId) -> PathBuf {
        self.state.clone().unwrap_or_else(|| format!("namering-state/{id}").into())
    }

    fn bound(&self, port: u16) -> Address {
        Address { host: self.bind.clone(), port }
    }

    /// Every address on which a server with this `port` listens.
    pub(crate) fn addresses(&self, port: u16) -> impl Iterator<Item = Address> {
        [Some(port), self.redis_port, self.http_port].into_iter().flatten().map(|port| self.bound(port))
    }

    pub(crate) fn for_redis(&self) -> Option<RedisOptions> {
        Some(RedisOptions { listen: self.bound(self.redis_port?), cluster: self.redis_cluster })
    }

    pub(crate) fn for_http(&self) -> Option<Address> {
        Some(self.bound(self.http_port?))
    }

    pub(crate) fn for_node(&self, plan: &Plan) -> Result<Options> {
        let ip = self.bind.parse::<IpAddr>().ok();
        if ip.is_some_and(|ip| ip.is_unspecified()) && self.advertise.is_none() {
            bail!("others cannot connect to {}; name this machine with --advertise HOST", self.bind);
        }
        let bootstrap = match &plan.role {
            Role::NameServer { bootstrap } => Some(bootstrap).filter(|&address| self.join.as_ref() != Some(address)),
            Role::Bootstrap(_) => None,
        };
        Ok(Options {
            id: plan.id,
            listen: self.bound(plan.port).to_string(),
            advertise: self.advertise.as_deref().map(|text| advertised(text, plan.port)).transpose()?,
            contacts: self.join.iter().chain(bootstrap).map(Address::to_string).collect(),
            // A restart also holds the log, which may be as large. The rest is for snapshots and requests in flight.
            max_memory_bytes: self.max_memory.map_or_else(|| machine_memory_bytes() / 3, |size| size.as_u64()),
        })
    }
}

fn advertised(text: &str, own_port: u16) -> Result<String> {
    match parse_host(text).map(|host| Address { host, port: own_port }).or_else(|_| text.parse()) {
        Ok(Address { port: 0, .. }) => bail!("--advertise needs a port other than 0"),
        Ok(address) => Ok(address.to_string()),
        Err(cause) => bail!("--advertise: {cause}"),
    }
}

fn parse_memory(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().ok().filter(|&size| size >= LEAST_MEMORY).ok_or("give a size of at least 1MiB, such as 512MiB or 4GB")
}

/// The machine's memory, or this process's cgroup limit if that is lower.
fn machine_memory_bytes() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    let own = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let cgroups = [system.cgroup_limits(), system.process(own).and_then(|process| process.cgroup_limits())];
    let limits = cgroups.into_iter().flatten().map(|limits| limits.total_memory).chain([system.total_memory()]);
    // Zero means that the system would not say.
    limits.filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
}
