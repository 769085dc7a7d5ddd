//! A server's run, and each way in which it can end.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, bail};
use namering_node::{Server, Standing};
use namering_shell::{Console, End};
use tokio::signal::ctrl_c;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::start::{self, Opening};
use crate::{Plan, ServerOptions, commands};

const STOP_WAIT: Duration = Duration::from_secs(5);
const STANDING_POLL: Duration = Duration::from_millis(200);

pub(crate) async fn run(options: &ServerOptions, plan: Plan, console: &Console) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (server, opening) = tokio::select! {
        started = start::listen(options, plan, console) => started?,
        _ = terminate.recv() => return Ok(()),
        _ = ctrl_c() => return Ok(()),
    };
    let result = tokio::select! {
        biased;
        _ = terminate.recv() => Ok(()),
        // On a terminal, Ctrl-C belongs to the shell.
        _ = ctrl_c(), if options.headless || !std::io::stdin().is_terminal() => Ok(()),
        () = server.told_to_end() => {
            console.note("The bootstrap has closed the ring down, and has this server's names.");
            Ok(())
        }
        result = watch_standing(&server, options, console) => result,
        result = attend(&server, opening, options, console) => result,
    };
    // Everything acknowledged is on disk, so a stop that takes too long can be cut short.
    let _ = timeout(STOP_WAIT, server.stop()).await;
    result
}

/// Gets the server ready, and then runs its shell if it has one.
async fn attend(server: &Server, opening: Opening, options: &ServerOptions, console: &Console) -> Result<()> {
    tokio::select! {
        opened = start::open(server, opening, options, console) => opened?,
        _ = ctrl_c() => return Ok(()),
    }
    if options.headless {
        return std::future::pending().await;
    }
    let mut hangup = signal(SignalKind::hangup())?;
    let end = tokio::select! {
        end = commands::shell(server, console).run(format!("{}> ", server.id())) => end,
        _ = hangup.recv() => End::Disconnected,
    };
    if end == End::Disconnected && commands::can_exit(server) {
        match timeout(commands::LAST_EXIT_WAIT, server.exit()).await {
            Ok(Ok(exited)) => console.note(format_args!("Handed {} to server {}.", exited.range, exited.successor)),
            Ok(Err(error)) => console.note(format_args!("Ending without having exited the ring: {error}")),
            Err(_) => console.note(commands::EXIT_UNFINISHED),
        }
    }
    Ok(())
}

/// Returns only when the server can go on no longer.
async fn watch_standing(server: &Server, options: &ServerOptions, console: &Console) -> Result<()> {
    const REMOVED: &str =
        "this server was removed from the ring while it was away; start it with --fresh to enter anew";
    loop {
        match run_queries_while_member(server).await {
            Standing::Halted(remedy) => bail!(remedy),
            Standing::Removed if options.headless => bail!(REMOVED),
            Standing::Removed => {
                console.note(format_args!("Note: {REMOVED}."));
                return std::future::pending().await;
            }
            Standing::Outside | Standing::Member => sleep(STANDING_POLL).await,
        }
    }
}

/// Gives the server's standing once it is out of the ring.
async fn run_queries_while_member(server: &Server) -> Standing {
    // A new client each time, because after an exit the server may enter another ring.
    let Ok(client) = server.client().await else { return server.standing() };
    tokio::select! {
        standing = server.left() => standing,
        never = namering_standing::serve(client, server.id()) => match never {},
    }
}
