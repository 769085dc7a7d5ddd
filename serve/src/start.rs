//! From the options to a server that is ready for its first command, or has said why it is not.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use namering_common::access;
use namering_common::address::Address;
use namering_common::host::{Host, Listener};
use namering_node::{Error, Seed, Server, Standing, StateFolder};
use namering_shell::{Console, counted};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use crate::commands::with_progress;
use crate::{InitialData, Plan, Role, ServerOptions, http};

const READY_WAIT: Duration = Duration::from_secs(5);
/// Servers that are started together may come up in any order.
pub(crate) const RING_WAIT: Duration = Duration::from_secs(20);

/// What is left to do once the server listens.
pub(crate) enum Opening {
    NameServer,
    Bootstrap(InitialData),
    /// The data is already read.
    Seeded(Box<Seed>, Option<u64>),
}

/// Opens the stored state and listens.
pub(crate) async fn listen(options: &ServerOptions, plan: Plan, console: &Console) -> Result<(Server, Opening)> {
    let (node, redis) = (options.for_node(&plan)?, options.for_redis());
    let host = access::host(options.credentials.as_deref(), options.insecure)?;
    // Whatever can be refused is refused before a state folder is made, or moved by --fresh.
    if options.fresh || !options.state_folder(plan.id).exists() {
        check_ports(&*host, options, plan.port).await?;
    }
    let opening = match plan.role {
        Role::NameServer { .. } => Opening::NameServer,
        Role::Bootstrap(data) if options.fresh && options.join.is_none() => {
            let (seed, fingerprint) = read_seed(data, console).await?;
            seed.check_room(node.max_memory_bytes)?;
            Opening::Seeded(Box::new(seed), fingerprint)
        }
        Role::Bootstrap(data) => Opening::Bootstrap(data),
    };
    let state = options.state_folder(plan.id);
    let _spinner = console.progress(format_args!("Reading {}", state.display()), None);
    let folder = open_folder(state.clone(), options.fresh, console).await?;
    let server = Server::start(node, host.clone(), Arc::new(folder)).await?;
    console.note(format_args!("Server {} is at {}, with its state in {}.", plan.id, server.address(), state.display()));
    if let Some(redis) = redis {
        console.note(format_args!("Its Redis port is at {}.", server.open_redis_port(redis).await?));
    }
    if let Some(address) = options.for_http() {
        let listener = listen_on(&*host, &address).await?;
        console.note(format_args!("Its page is at {}", http::open(&server, listener, address, options)));
    }
    Ok((server, opening))
}

pub(crate) async fn open_folder(path: PathBuf, fresh: bool, console: &Console) -> Result<StateFolder> {
    let folder = spawn_blocking(move || StateFolder::open(&path, fresh)).await??;
    if let Some(old) = folder.moved_aside() {
        console.note(format_args!("The old state is now in {}.", old.display()));
    }
    Ok(folder)
}

async fn listen_on(host: &dyn Host, address: &Address) -> Result<Box<dyn Listener>, Error> {
    host.listen(&address.to_string()).await.map_err(|cause| Error::Listen { address: address.to_string(), cause })
}

pub(crate) async fn check_ports(host: &dyn Host, options: &ServerOptions, port: u16) -> Result<()> {
    // All are held at once, so that one port given twice is noticed.
    let mut probes = Vec::new();
    for address in options.addresses(port) {
        probes.push(listen_on(host, &address).await?);
    }
    Ok(())
}

/// Founds, enters or resumes the ring, as the server's role and stored state require.
pub(crate) async fn open(server: &Server, opening: Opening, options: &ServerOptions, console: &Console) -> Result<()> {
    match (server.standing(), opening) {
        (Standing::Member, opening) => {
            resume(server, console).await;
            if let Opening::Bootstrap(data) = opening {
                mention_changed_data(server, data, console).await?;
            }
        }
        (Standing::Halted(remedy), _) => return Err(anyhow!(remedy)),
        // The watch on the server's standing reports this.
        (Standing::Removed, _) => {}
        (Standing::Outside, Opening::NameServer) if !options.headless => console.note("Type `enter` to join the ring."),
        (Standing::Outside, Opening::Seeded(seed, fingerprint)) => found(server, *seed, fingerprint, console).await?,
        (Standing::Outside, Opening::Bootstrap(data)) if options.join.is_none() => {
            let (seed, fingerprint) = read_seed(data, console).await?;
            found(server, seed, fingerprint, console).await?;
        }
        (Standing::Outside, _) => enter(server, console).await?,
    }
    Ok(())
}

async fn enter(server: &Server, console: &Console) -> Result<()> {
    let give_up = Instant::now() + RING_WAIT;
    let entered = loop {
        match with_progress(server, console, "Entering", server.enter()).await {
            Err(Error::NoRing(cause)) if Instant::now() < give_up => {
                console.note(format_args!("Still waiting for the ring: {cause}"));
            }
            result => break result?,
        }
    };
    console.note(format_args!("Entered the ring with the range {}.", entered.range));
    Ok(())
}

async fn read_seed(data: InitialData, console: &Console) -> Result<(Seed, Option<u64>)> {
    let _spinner = console.progress("Reading the initial data", None);
    spawn_blocking(|| data.into_seed()).await?
}

async fn found(server: &Server, seed: Seed, fingerprint: Option<u64>, console: &Console) -> Result<()> {
    let (names, _spinner) = (seed.names(), console.progress("Starting a new ring", None));
    server.found(seed, fingerprint).await?;
    server.ready(READY_WAIT).await?;
    console.note(format_args!("Started a new ring with {}.", counted(names, "name")));
    Ok(())
}

async fn resume(server: &Server, console: &Console) {
    let _spinner = console.progress("Resuming", None);
    let ready = server.ready(READY_WAIT).await;
    let Some(map) = server.map() else { return };
    let place =
        format!("the range {} in a ring of {}", map.range(server.id()), counted(map.members.len() as u64, "server"));
    match ready {
        Ok(()) => console.note(format_args!("Resumed {place}.")),
        Err(error) => console.note(format_args!("Resuming {place}, but not ready: {error}")),
    }
}

async fn mention_changed_data(server: &Server, data: InitialData, console: &Console) -> Result<()> {
    if let Some(backup) = &data.backup {
        let backup = backup.display();
        console.note(format_args!("{backup} was not restored, because this server has a ring; add --fresh for that."));
        return Ok(());
    }
    let remedy = match &data.file {
        Some(file) => format!("`load {}` applies it", file.display()),
        None => "put it in a data file, and `load FILE` applies it".into(),
    };
    match spawn_blocking(|| data.fingerprint()).await? {
        Ok(now) if now.is_none() || now == server.data_fingerprint() => {}
        Ok(_) => console.note(format_args!("The initial data has changed since the ring began; {remedy}.")),
        Err(error) => {
            console.note(format_args!("The ring has resumed without its initial data, which is faulty: {error}"))
        }
    }
    Ok(())
}
