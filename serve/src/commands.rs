//! A server's shell: the ring commands, with `enter`, `exit` and `quit`.

use std::time::Duration;

use namering_client::{Client, Path, Route};
use namering_common::position::ServerId;
use namering_node::{Entered, Error, Server, Standing};
use namering_shell::{Call, Command, Console, Failure, Report, Session, Shell, ring_commands, with_hand_off_progress};
use tokio::time::timeout;

use crate::own_client::OwnClient;

/// How long a server that is ending waits for its exit.
pub(crate) const LAST_EXIT_WAIT: Duration = Duration::from_secs(30);
pub(crate) const EXIT_UNFINISHED: &str = "Ending before the exit is complete; start this server again to finish it.";

pub(crate) struct Local {
    server: Server,
    client: OwnClient,
    route: Route,
}

impl Session for Local {
    async fn client(&mut self) -> Result<Client, Failure> {
        self.client.get().await.map_err(Failure::new)
    }

    fn route(&mut self) -> &mut Route {
        &mut self.route
    }
}

pub(crate) fn shell(server: &Server, console: &Console) -> Shell<Local> {
    let mut commands = ring_commands();
    let own = if server.id() == ServerId::BOOTSTRAP {
        let exit_help = "Close the ring down, and end\n\
                         Every name server hands its arc back and ends, so the next start has all the names.";
        [
            Command::new("enter", "Show the bootstrap's range", enter),
            Command::new("exit", exit_help, close_ring),
            Command::new("quit", "End, after asking whether to close the ring down", quit_bootstrap),
        ]
    } else {
        [
            Command::new("enter", "Join the ring and take over an arc", enter),
            Command::new("exit", "Hand the arc to the successor; outside the ring, end", exit),
            Command::new("quit", "Exit the ring if possible, and end", quit),
        ]
    };
    commands.extend(own.map(Command::writing));
    Shell::new(
        console.clone(),
        commands,
        Local { server: server.clone(), client: OwnClient::of(server), route: Route::Walk },
    )
}

fn is_member(server: &Server) -> bool {
    matches!(server.standing(), Standing::Member)
}

pub(crate) fn can_exit(server: &Server) -> bool {
    server.id() != ServerId::BOOTSTRAP && is_member(server)
}

pub(crate) async fn with_progress<T>(
    server: &Server,
    console: &Console,
    doing: &str,
    work: impl Future<Output = T>,
) -> T {
    with_hand_off_progress(console, doing, async || server.client().await.ok(), work).await
}

impl Local {
    /// Runs a change of membership as a task, so that Ctrl-C stops only the wait for it.
    async fn change<T, F>(&self, call: &Call, doing: &str, work: impl FnOnce(Server) -> F) -> Result<T, Failure>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let task = tokio::spawn(work(self.server.clone()));
        with_progress(&self.server, &call.console, doing, task).await.map_err(Failure::unsure)?.map_err(|error| {
            let may_have_applied =
                matches!(error, Error::Unsure(_)) || self.server.map().is_some_and(|map| map.changing().is_some());
            Failure { message: error.to_string(), may_have_applied }
        })
    }
}

async fn enter(local: &mut Local, call: &mut Call) -> Result<Report, Failure> {
    let Entered { range, predecessor, successor, path, already } =
        local.change(call, "Entering", |server| async move { server.enter().await }).await?;
    let report = Report::new()
        .line(if already { "Already in the ring" } else { "Successful entry" })
        .field("already", already)
        .labelled("Range", "range", range.to_string())
        .labelled("Predecessor", "predecessor", predecessor)
        .labelled("Successor", "successor", successor);
    let report = report.field("path", &path);
    Ok(if path.is_empty() { report } else { report.line(format_args!("Path: {}", Path::new(path))) })
}

async fn exit(local: &mut Local, call: &mut Call) -> Result<Report, Failure> {
    if !can_exit(&local.server) {
        return Ok(Report::new().last());
    }
    let exited = local.change(call, "Exiting", |server| async move { server.exit().await }).await?;
    let report = Report::new().line("Successful exit").labelled("Range", "range", exited.range.to_string());
    Ok(report.labelled("Successor", "successor", exited.successor))
}

async fn quit(local: &mut Local, call: &mut Call) -> Result<Report, Failure> {
    Ok(either_way(exit(local, call)).await)
}

async fn close_ring(local: &mut Local, call: &mut Call) -> Result<Report, Failure> {
    if !is_member(&local.server) {
        return Ok(Report::new().last());
    }
    local.change(call, "Closing down", |server| async move { server.close_ring().await }).await?;
    Ok(Report::new().line("The ring is closed down; the next start has all its names").last())
}

async fn quit_bootstrap(local: &mut Local, call: &mut Call) -> Result<Report, Failure> {
    if local.server.map().is_none_or(|map| map.members.len() == 1) {
        Ok(Report::new().last())
    } else if call.confirm("Other servers are in the ring. Close it down?") {
        Ok(either_way(close_ring(local, call)).await)
    } else {
        Ok(Report::new().line("The other servers keep running; start the bootstrap again to resume its place").last())
    }
}

async fn either_way(exit: impl Future<Output = Result<Report, Failure>>) -> Report {
    let result = timeout(LAST_EXIT_WAIT, exit).await.unwrap_or_else(|_| Err(Failure::unsure(EXIT_UNFINISHED)));
    result.unwrap_or_else(|failure| failure.report(true)).last()
}
