//! Printing names and their changes as they happen.

use bytes::Bytes;
use namering_client::{Revision, Watch, WatchEvent};
use namering_common::op::check_sizes;
use namering_common::text::{JsonBytes, quoted, shown};

use super::Session;
use crate::feeds::{Outage, print};
use crate::{Call, Command, Console, Failure, Report};

pub(super) fn commands<S: Session>() -> [Command<S>; 2] {
    let help = "Print the names that start with PREFIX, and then each change\n\
                In a shell the lines appear above the prompt until `unwatch`. As a single command it runs until Ctrl-C.";
    [
        Command::new("watch [PREFIX]", help, watch),
        Command::new("unwatch [PREFIX]", "End a watch of this shell", unwatch),
    ]
}

fn title(prefix: &[u8]) -> String {
    format!("the watch of {}", quoted(prefix))
}

async fn watch(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let prefix = call.args.bytes("PREFIX");
    check_sizes(&prefix, &[]).map_err(Failure::new)?;
    call.feeds.check_room(&title(&prefix))?;
    let mut watch = session.client().await?.watch(&prefix);
    // From the first event on, no change can be missed in silence.
    let first = watch.next().await?;
    call.feeds.pending = Some((title(&prefix), Box::pin(follow(watch, first, prefix.clone(), call.console.clone()))));
    Ok(Report::new().line(format_args!("Watching {}", shown(&prefix))).field("watching", JsonBytes(prefix)))
}

async fn unwatch<S>(_: &mut S, call: &mut Call) -> Result<Report, Failure> {
    let prefix = call.args.bytes("PREFIX");
    if !call.feeds.stop(&title(&prefix)) {
        return Err(Failure::new(format!("this shell is not watching {}", quoted(&prefix))));
    }
    Ok(Report::new().line(format_args!("Stopped watching {}", shown(&prefix))))
}

async fn follow(mut watch: Watch, first: WatchEvent, prefix: Bytes, console: Console) -> Result<(), Failure> {
    let (mut event, mut outage) = (Some(first), Outage::default());
    loop {
        if let Some(event) = event {
            let events = std::iter::successors(Some(event), |_| watch.next_ready());
            print(&console, events.map(|event| describe(event, &prefix)).collect()).await?;
        }
        event = outage.ride_out(watch.next().await).await?;
    }
}

fn describe(event: WatchEvent, prefix: &Bytes) -> Report {
    let marker = |event: &str, line: &str| Report::new().line(line).field("event", event);
    let report = match event {
        WatchEvent::Present(name, entry) => of_name("present", name, entry.value, entry.revision),
        WatchEvent::Changed(change) => {
            of_name(change.kind.as_str(), change.name, change.value, change.revision).field("time_ms", change.time_ms)
        }
        WatchEvent::Listed => marker("listed", "listed all names; changes follow"),
        WatchEvent::Missed => marker("missed", "missed some changes; listing the names again"),
    };
    report.field("watch", JsonBytes(prefix.clone()))
}

fn of_name(event: &str, name: Bytes, value: Option<Bytes>, revision: Revision) -> Report {
    let rest = value.as_ref().map(|value| format!(" = {}", shown(value))).unwrap_or_default();
    let report = Report::new().line(format_args!("{event} {}{rest}", shown(&name))).field("event", event);
    report.field("name", JsonBytes(name)).field("value", value.map(JsonBytes)).field("revision", revision)
}
