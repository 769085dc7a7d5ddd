//! Commands about the ring itself.

use std::time::Duration;

use namering_client::{Client, Route};
use namering_common::balance::suggest_id;
use namering_common::map::Phase;
use namering_common::message::{RingStatus, ServerStatus, TransferStatus};
use namering_common::position::ServerId;
use serde_json::json;
use tokio::time::timeout;

use super::Session;
use crate::{Call, Command, Console, Failure, Report};

const PROGRESS_POLL: Duration = Duration::from_millis(300);
/// A server that fails just after the status must not hold the table back.
const SUGGESTION_WAIT: Duration = Duration::from_secs(2);

pub(super) fn commands<S: Session>() -> [Command<S>; 3] {
    let route_help = "Show or choose how requests travel\n\
                      `walk` goes from successor to successor; `direct` goes straight to the owner.";
    let evict_help = "Remove a dead server from the ring for good\n\
                      --force also rebuilds the arcs that lost their majority with it, which can lose writes.";
    [
        Command::new("ring", "Show the servers and their arcs, and the best ID for another", ring),
        Command::new("route [walk|direct]", route_help, route),
        Command::new("evict ID [--force]", evict_help, evict).writing(),
    ]
}

async fn route(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let chosen = call.args.parsed("walk|direct", |word| match word.to_lowercase().as_str() {
        "walk" => Ok(Route::Walk),
        "direct" => Ok(Route::Direct),
        _ => Err("choose walk or direct"),
    })?;
    let route = session.route();
    *route = chosen.unwrap_or(*route);
    Ok(Report::new().labelled("Route", "route", if *route == Route::Walk { "walk" } else { "direct" }))
}

async fn ring(session: &mut impl Session, _: &mut Call) -> Result<Report, Failure> {
    let client = session.client().await?;
    let status = client.status().await?;
    let suggested = suggested_id(&client, &status).await;
    let mut rows = vec![["ID", "ADDRESS", "STATE", "RANGE", "NAMES", "COPIES"].map(String::from)];
    let mut servers = Vec::new();
    for server in &status.servers {
        let ServerStatus { id, address, up, names, leader, copies, .. } = server;
        let (state, range) = (state(server), server.range.to_string());
        servers.push(json!({
            "id": id, "address": address, "up": up, "state": state, "range": range,
            "names": names, "leader": leader, "copies": copies,
        }));
        let state = match leader {
            _ if server.phase != Phase::Serving => state.into(),
            Some(leader) if leader == id => state.into(),
            Some(leader) => format!("{state}, served by {leader}"),
            None => format!("{state}, not served"),
        };
        let names = names.map_or("?".into(), |names| names.to_string());
        let copies = copies.iter().map(ServerId::to_string).collect::<Vec<_>>().join(" ");
        rows.push([id.to_string(), address.clone(), state, range, names, copies]);
    }
    let report = status.transfer.iter().map(moving).fold(Report::new().table(&rows), Report::line);
    let verdict = if status.healthy { "Healthy: yes" } else { "Healthy: no" };
    let advice = suggested.map(|id| format!("Best ID for a new server: {id}"));
    Ok(advice
        .iter()
        .fold(report.line(verdict), Report::line)
        .field("healthy", status.healthy)
        .field("servers", servers)
        .field("hand_off", status.transfer)
        .field("suggested_id", suggested))
}

async fn suggested_id(client: &Client, status: &RingStatus) -> Option<ServerId> {
    if !status.healthy {
        return None;
    }
    let names = timeout(SUGGESTION_WAIT, client.names_per_position()).await.ok()?.ok()?;
    suggest_id(&status.servers.iter().map(|server| server.id).collect::<Vec<_>>(), &names)
}

fn state(server: &ServerStatus) -> &'static str {
    match server.phase {
        _ if server.evicted => "evicted",
        _ if !server.up => "down",
        Phase::Entering => "entering",
        Phase::Serving => "up",
        Phase::Exiting | Phase::Leaving => "exiting",
    }
}

fn moving(transfer: &TransferStatus) -> String {
    let TransferStatus { giver, taker, range, positions_moved } = transfer;
    format!("Moving {range} from {giver} to {taker}: {positions_moved} of {} positions", range.size())
}

async fn evict(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let id = call.args.required("ID", |text| text.parse::<ServerId>().or(Err("an ID is from 0 to 1023")))?;
    let client = session.client().await?;
    let eviction = client.evict(id, call.args.has("--force"));
    let eviction = with_hand_off_progress(&call.console, "Evicting", async || Some(client.clone()), eviction).await?;
    let mut report = Report::new().line(format_args!("Evicted {id}"));
    if !eviction.finished {
        report = report.line("Its arc is still moving; `ring` shows how far.");
    }
    let report = eviction.losses.iter().fold(report, Report::line);
    Ok(report.field("finished", eviction.finished).field("losses", eviction.losses))
}

/// Runs `work`, and meanwhile shows on a terminal how far the ring's hand-off has come.
/// `connect` is tried until it gives a client.
pub async fn with_hand_off_progress<T>(
    console: &Console,
    doing: &str,
    connect: impl AsyncFn() -> Option<Client>,
    work: impl Future<Output = T>,
) -> T {
    let spinner = console.progress(doing, None);
    let watch = async {
        let mut client = None;
        loop {
            tokio::time::sleep(PROGRESS_POLL).await;
            match &client {
                None => client = connect().await,
                Some(client) => {
                    let transfer = client.status().await.ok().and_then(|status| status.transfer);
                    spinner.set_message(transfer.as_ref().map_or(doing.into(), moving));
                }
            }
        }
    };
    tokio::select! {
        result = work => result,
        never = watch, if !spinner.is_hidden() => never,
    }
}
