//! A name server that takes the ID which the ring suggests, and keeps it from then on.

use anyhow::{Context, Result};
use namering_client::Client;
use namering_common::access;
use namering_common::address::Address;
use namering_common::balance::suggest_id;
use namering_common::position::ServerId;
use namering_node::{Disk, Error};
use namering_shell::Console;
use tokio::signal::ctrl_c;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Duration, Instant, sleep};

use crate::start::{RING_WAIT, check_ports, open_folder};
use crate::{Plan, Role, ServerOptions, life};

/// In the state folder. A restart cannot ask the ring, which may be waiting for this very server.
const ID_FILE: &str = "chosen-id";
const ASK_PAUSE: Duration = Duration::from_millis(200);

pub(crate) fn live(options: &ServerOptions, port: u16, bootstrap: Address, console: &Console) -> Result<()> {
    let state = options.state.clone().unwrap_or_else(|| format!("namering-state/auto-{port}").into());
    let kept = std::fs::read_to_string(state.join(ID_FILE)).ok().and_then(|text| text.trim().parse().ok());
    let mut kept = kept.filter(|_| !options.fresh);
    let mut options = options.clone();
    options.state = Some(state);
    // A further round follows only when another server has taken an ID, and there are only so many.
    loop {
        if kept.is_none() {
            kept = options.block_on(unless_ended(choose(&options, port, &bootstrap, console)))?;
        }
        let Some(id) = kept.take() else { return Ok(()) };
        options.fresh = false;
        let plan = Plan { id, port, role: Role::NameServer { bootstrap: bootstrap.clone() } };
        let result = options.block_on(life::run(&options, plan, console));
        let was_refused = result.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::Refused(_))));
        if !was_refused || !matches!(options.block_on(unless_ended(is_taken(id, &options, &bootstrap))), Ok(Some(true)))
        {
            return result;
        }
        console.note(format_args!("Another server took ID {id} first."));
    }
}

/// `None` if a signal came first. After one run has caught these signals, they no longer end the program by default.
async fn unless_ended<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result.map(Some),
        _ = terminate.recv() => Ok(None),
        _ = ctrl_c() => Ok(None),
    }
}

async fn choose(options: &ServerOptions, port: u16, bootstrap: &Address, console: &Console) -> Result<ServerId> {
    check_ports(&*access::host(options.credentials.as_deref(), options.insecure)?, options, port).await?;
    let (give_up, _spinner) = (Instant::now() + RING_WAIT, console.progress("Asking the ring for an ID", None));
    let id = loop {
        match suggestion(options, bootstrap).await {
            Err(_) if Instant::now() < give_up => sleep(ASK_PAUSE).await,
            result => break result?.context("the ring has no free ID")?,
        }
    };
    let folder = open_folder(options.state_folder(id), options.fresh, console).await?;
    let keep = || {
        let file = folder.create(ID_FILE)?;
        file.write_at(format!("{id}\n").as_bytes(), 0).and_then(|()| file.sync())
    };
    keep().map_err(Error::Storage)?;
    console.note(format_args!("Chose ID {id}, which best evens the load."));
    Ok(id)
}

async fn connect(options: &ServerOptions, bootstrap: &Address) -> Result<Client> {
    let contacts = options.join.iter().chain([bootstrap]).map(Address::to_string);
    let connected = Client::connect_with(access::host(options.credentials.as_deref(), false)?, contacts).await;
    Ok(connected.map_err(|error| Error::NoRing(error.to_string()))?)
}

async fn suggestion(options: &ServerOptions, bootstrap: &Address) -> Result<Option<ServerId>> {
    let client = connect(options, bootstrap).await?;
    let names = client.names_per_position().await?;
    let taken: Vec<_> = client.status().await?.servers.iter().map(|server| server.id).collect();
    Ok(suggest_id(&taken, &names))
}

async fn is_taken(id: ServerId, options: &ServerOptions, bootstrap: &Address) -> Result<bool> {
    Ok(connect(options, bootstrap).await?.status().await?.servers.iter().any(|server| server.id == id))
}
