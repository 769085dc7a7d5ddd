//! Names in sorted order, a page at a time.

use std::num::NonZeroU64;

use bytes::Bytes;
use namering_common::text::{JsonBytes, quoted, shown};

use super::Session;
use crate::{Call, Command, Failure, Report};

const NAMES_ON_A_TERMINAL: u64 = 100;
/// Text is printed as it arrives, this many names at a time.
const NAMES_PER_WRITE: usize = 1000;
/// JSON is one line, which is held in memory.
pub(super) const JSON_BYTES: usize = 128 << 20;
const JSON_BYTES_PER_NAME: usize = 64;

pub(super) fn command<S: Session>() -> Command<S> {
    let help = "List the names, or those that start with PREFIX\n\
                They come sorted. At a prompt a page has 100 names; --after continues from the last one.";
    Command::new("list [PREFIX] [--limit N] [--after NAME]", help, run)
}

async fn run(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let default_limit = if call.is_interactive() { NAMES_ON_A_TERMINAL } else { u64::MAX };
    let limit = call.args.parsed("--limit", str::parse)?.map_or(default_limit, NonZeroU64::get);
    let mut listing = session.client().await?.list(call.args.bytes("PREFIX"), call.args.get("--after"));
    let (mut names, mut count, mut json_bytes) = (Vec::new(), 0, 0);
    let more = loop {
        let Some((name, _)) = listing.next().await? else { break false };
        if count == limit || json_bytes > JSON_BYTES {
            break true;
        }
        if call.console.is_json() {
            json_bytes += name.len() + JSON_BYTES_PER_NAME;
        } else if names.len() == NAMES_PER_WRITE {
            let printed = call.console.print(as_lines(&std::mem::take(&mut names)));
            printed.map_err(|error| Failure::new(format!("cannot print the names: {error}")))?;
        }
        names.push(name);
        count += 1;
    };
    if call.console.is_json() {
        let names: Vec<_> = names.into_iter().map(JsonBytes).collect();
        return Ok(Report::new().field("names", names).field("more", more));
    }
    let report = as_lines(&names);
    // Only a person gets these lines: a script would take them for names.
    Ok(match names.last() {
        _ if !call.is_interactive() => report,
        None => report.line("(no names)"),
        Some(last) if more => report.line(format_args!("(for more, add --after {})", quoted(last))),
        Some(_) => report,
    })
}

fn as_lines(names: &[Bytes]) -> Report {
    names.iter().map(|name| shown(name)).fold(Report::new(), Report::line)
}
