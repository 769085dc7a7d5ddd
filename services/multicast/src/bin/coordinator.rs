//! The coordinator of a multicast group, on a ring of its own or on an existing one.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::{CommandFactory, Parser};
use namering_client::Client;
use namering_common::access;
use namering_common::address::{Address, parse_host};
use namering_common::files::Lines;
use namering_common::host::Host;
use namering_common::position::ServerId;
use namering_multicast::config::CoordinatorConfig;
use namering_multicast::coordinator::{Group, serve};
use namering_multicast::run_program;
use namering_node::{Options, Seed, Server, Standing, StateFolder};
use namering_shell::{Console, counted, parse_arguments};
use tokio::signal::unix::{SignalKind, signal};

const READY_WAIT: Duration = Duration::from_secs(30);
/// Room for the largest topic.
const OWN_RING_BYTES: u64 = 2 << 30;

/// Run the coordinator of a multicast group, until Ctrl-C
#[derive(Parser)]
#[command(name = "coordinator", version, after_help = "Example:\n  coordinator configs/coordinator.txt")]
struct Arguments {
    /// A file with the port and the threshold in seconds
    config: PathBuf,
    /// Keep the group in the ring of these servers, separated by commas [default: a ring of its own]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', conflicts_with = "state")]
    server: Vec<Address>,
    /// The topic that holds the group
    #[arg(long, value_name = "TOPIC", default_value = "multicast")]
    group: String,
    /// Where its own ring stores data [default: namering-state/coordinator-<PORT>]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The address to listen on
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1", value_parser = parse_host)]
    bind: String,
    /// Use mutual TLS with this server.pem, which `ringctl credentials` makes
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Allow a --bind other than loopback without TLS: anyone who reaches the port can join and send
    #[arg(long, conflicts_with = "credentials")]
    insecure: bool,
}

fn main() -> ExitCode {
    let ((arguments, _), console) = (parse_arguments(Arguments::command()), Console::new(false));
    run_program(&console, async {
        let mut terminate = signal(SignalKind::terminate())?;
        // Whatever was acknowledged is on disk, so there is nothing to finish.
        tokio::select! {
            result = run(arguments, &console) => result,
            _ = terminate.recv() => Ok(()),
            _ = tokio::signal::ctrl_c() => Ok(()),
        }
    })
}

async fn run(arguments: Arguments, console: &Console) -> Result<()> {
    let Arguments { config, server: servers, group, state, bind, credentials, insecure } = arguments;
    let CoordinatorConfig { port, threshold } = CoordinatorConfig::read(Lines::open(&config)?)?;
    let host = access::host(credentials.as_deref(), insecure)?;
    let address = Address { host: bind, port };
    let listener =
        host.listen(&address.to_string()).await.map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;

    let state = state.unwrap_or_else(|| format!("namering-state/coordinator-{port}").into());
    let (client, own_ring, place) = if servers.is_empty() {
        let server = own_ring(host, &state).await?;
        (server.client().await?, Some(server), state.display().to_string())
    } else {
        (Client::connect_with(host, servers.iter().map(Address::to_string)).await?, None, format!("the topic {group}"))
    };
    let callbacks = access::callback_host(credentials.as_deref(), insecure)?;
    let opened = Group::open(client.clone(), group.clone(), threshold, callbacks).await?;
    let members = counted(client.topic(group).await?.subscribers.into(), "member");
    let address = Address { port: listener.port(), ..address };
    console.note(format_args!(
        "The coordinator is at {address}, with a threshold of {threshold:?} and {members} in {place}."
    ));
    tokio::select! {
        () = serve(opened, listener) => Ok(()),
        Some(standing) = async { Some(own_ring?.left().await) } => Err(stopped(standing)),
    }
}

async fn own_ring(host: Arc<dyn Host>, state: &std::path::Path) -> Result<Server> {
    let options = Options {
        id: ServerId::BOOTSTRAP,
        listen: "127.0.0.1:0".into(),
        advertise: None,
        contacts: Vec::new(),
        max_memory_bytes: OWN_RING_BYTES,
    };
    let server = Server::start(options, host, Arc::new(StateFolder::open(state, false)?)).await?;
    match server.standing() {
        Standing::Member => {}
        Standing::Outside => server.found(Seed::default(), None).await?,
        standing => bail!(stopped(standing)),
    }
    server.ready(READY_WAIT).await?;
    Ok(server)
}

fn stopped(standing: Standing) -> anyhow::Error {
    match standing {
        Standing::Halted(remedy) => anyhow!(remedy),
        _ => anyhow!("the coordinator's own server is no longer in its ring"),
    }
}
