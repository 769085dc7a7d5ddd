//! `ringctl up`: a ring on this machine that lasts as long as its shell.

pub mod server;
mod servers;

use std::io::IsTerminal;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use namering_client::{Client, Route};
use namering_common::address::parse_port;
use namering_common::files::parse_name_server_id;
use namering_common::position::{POSITIONS, ServerId};
use namering_shell::{Call, Command, Console, Failure, Report, Session, counted};
use tokio::signal::ctrl_c;
use tokio::signal::unix::{SignalKind, signal};

use self::servers::{MAX_SERVERS, Servers};

const USUAL_PORT: u16 = 7400;
const USUAL_HTTP_PORT: u16 = 7480;

/// Start a ring with sample data on this machine, and open a shell on it
///
/// The servers and their data go when the shell ends. In the shell, `stop ID` and `start ID` take servers
/// away and add them.
#[derive(clap::Args)]
pub struct UpArgs {
    /// How many servers to start, evenly spaced
    #[arg(value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=MAX_SERVERS as i64))]
    count: u16,
    /// The bootstrap's port [default: 7400, or a free one if that is taken]
    #[arg(long, value_parser = parse_port)]
    port: Option<u16>,
    /// The port of the ring page [default: 7480, or a free one if that is taken]
    #[arg(long, value_name = "PORT", value_parser = parse_port)]
    http_port: Option<u16>,
}

struct Up {
    servers: Servers,
    client: Client,
    route: Route,
}

impl Session for Up {
    async fn client(&mut self) -> Result<Client, Failure> {
        Ok(self.client.clone())
    }

    fn route(&mut self) -> &mut Route {
        &mut self.route
    }
}

pub async fn run(arguments: UpArgs, console: &Console) -> Result<()> {
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let port = free_port(arguments.port, USUAL_PORT)?;
    let servers = Servers::new(port, free_port(arguments.http_port, USUAL_HTTP_PORT)?)?;
    let result = tokio::select! {
        result = attend(servers.clone(), arguments.count, console) => result,
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
        // On a terminal, Ctrl-C belongs to the shell.
        _ = ctrl_c(), if !std::io::stdin().is_terminal() => Ok(()),
    };
    servers.end();
    result
}

fn free_port(given: Option<u16>, usual: u16) -> Result<u16> {
    let probe = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr().map(|address| address.port());
    match given {
        Some(port) => probe(port).with_context(|| format!("cannot listen on port {port}")),
        None => probe(usual).or_else(|_| probe(0)).context("cannot listen on loopback"),
    }
}

async fn attend(servers: Servers, count: u16, console: &Console) -> Result<()> {
    let client = tokio::select! {
        client = start_ring(&servers, count, console) => client?,
        _ = ctrl_c() => return Ok(()),
    };
    let size = counted(count.into(), "server");
    console.note(format_args!("Started a ring of {size} at {}, which ends with this shell.", servers.bootstrap));
    console.note(format_args!("Its page is at http://{}/", servers.page));
    console.note("Try `ring`, `route walk`, `lookup 555`, `start 200`, `stop 200` or `help`.");
    let own = [
        Command::new("start ID", "Start a stopped server again, or add a new one", start).writing(),
        Command::new("stop ID", "Kill a name server, as a crash would", stop).writing(),
    ];
    crate::open_shell(console.clone(), own, Up { servers, client, route: Route::Direct }).await;
    Ok(())
}

async fn start_ring(servers: &Servers, count: u16, console: &Console) -> Result<Client> {
    let bar = console.progress("Starting servers", Some(count.into()));
    let client = servers.start_bootstrap().await?;
    // From the top down, each entry's walk from the bootstrap is one step.
    for index in (1..usize::from(count)).rev() {
        bar.inc(1);
        servers.start(ServerId::try_from((index * POSITIONS / usize::from(count)) as u16)?, &client).await?;
    }
    servers.wait_until_healthy(&client).await?;
    Ok(client)
}

async fn start(up: &mut Up, call: &mut Call) -> Result<Report, Failure> {
    let id = call.args.required("ID", parse_name_server_id)?;
    let _spinner = call.console.progress("Starting", None);
    up.servers.start(id, &up.client).await.map_err(|error| Failure::new(format_args!("{error:#}")))?;
    Ok(Report::new().line(format_args!("Started {id}")))
}

async fn stop(up: &mut Up, call: &mut Call) -> Result<Report, Failure> {
    let id = call.args.required("ID", parse_name_server_id)?;
    up.servers.stop(id).map_err(Failure::new)?;
    Ok(Report::new().line(format_args!("Stopped {id}")))
}
