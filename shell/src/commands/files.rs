//! Loading names from a file and dumping them to one, both streaming.

use std::collections::VecDeque;
use std::io::{self, BufWriter};
use std::path::Path;

use indicatif::ProgressBar;
use namering_client::{Action, Client, Expiry, Pending, Route, Step};
use namering_common::files::{Record, Records, is_dump};
use namering_common::op::{Op, Reply};
use namering_common::position::{POSITIONS, Position};
use tempfile::NamedTempFile;

use super::Session;
use crate::{Call, Command, Failure, Report, counted};

/// The client also bounds their bytes.
const UNANSWERED_WRITES: usize = 16_384;

pub(super) fn commands<S: Session>() -> [Command<S>; 2] {
    let load_help = "Insert the names in a data file or a .jsonl dump\n\
                     The whole file is checked first. If a line is bad, nothing is loaded.";
    let dump_help = "Write every name to a .jsonl file that `load` reads\n\
                     An existing file is replaced only once the dump is complete.";
    [Command::new("load FILE...", load_help, load).writing(), Command::new("dump FILE...", dump_help, dump)]
}

async fn load(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let path = call.args.path("FILE");
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        let cause = "this is not a plain file, which `load` needs because it reads twice";
        return Err(Failure::new(format!("{}: {cause}", path.display())));
    }
    let client = session.client().await?.routed(Route::Direct);
    let names = check(&path, call.console.progress("Checking", None)).await?;
    let bar = call.console.progress("Loading", Some(names));
    insert_all(&client, &path, &bar).await.map_err(|failure| {
        let (loaded, cause) = (bar.position(), failure.message);
        Failure::unsure(format!("stopped after at least {loaded} of {names} names, and can be repeated: {cause}"))
    })?;
    Ok(Report::new().line(format_args!("Loaded {}", counted(bar.position(), "name"))).field("names", bar.position()))
}

async fn check(path: &Path, _spinner: ProgressBar) -> Result<u64, Failure> {
    let mut names = 0;
    for record in Records::open(path)? {
        record?;
        names += 1;
        // Gives Ctrl-C its turn.
        tokio::task::coop::consume_budget().await;
    }
    Ok(names)
}

async fn insert_all(client: &Client, path: &Path, bar: &ProgressBar) -> Result<(), Failure> {
    let confirm = async |pending: Pending| {
        if let Reply::Step(Err(rejection)) = pending.await?.value {
            return Err(Failure::new(rejection));
        }
        bar.inc(1);
        Ok(())
    };
    let mut unanswered = VecDeque::new();
    for record in Records::open(path)? {
        let Record { name, value, expires_at_ms } = record?;
        let (position, put) =
            (Position::of(&name), Action::Put(value, expires_at_ms.map_or(Expiry::Never, Expiry::AtMs)));
        unanswered.push_back(client.submit(position, Op::Step(Step::new(name, put))).await?);
        if unanswered.len() == UNANSWERED_WRITES {
            // Waiting for half at once lets the next half travel in large batches.
            for pending in unanswered.drain(..UNANSWERED_WRITES / 2) {
                confirm(pending).await?;
            }
        }
    }
    for pending in unanswered {
        confirm(pending).await?;
    }
    Ok(())
}

async fn dump(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let path = call.args.path("FILE");
    if !is_dump(&path) {
        let cause = "a dump's name must end in .jsonl, by which `load` knows it";
        return Err(Failure::new(format!("{}: {cause}", path.display())));
    }
    let unwritable =
        |error: io::Error| Failure::new(format!("{}: cannot be written: {}", path.display(), error.kind()));
    let mut scan = session.client().await?.scan("");
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut file = BufWriter::new(NamedTempFile::new_in(folder).map_err(unwritable)?);
    let bar = call.console.progress("Dumping", Some(POSITIONS as u64));
    let mut names = 0;
    while let Some(page) = scan.next_page().await? {
        for (name, entry) in page {
            let expires_at_ms = entry.expiry.map(|deadline| deadline.at_ms);
            Record { name, value: entry.value.unwrap_or_default(), expires_at_ms }
                .dump(&mut file)
                .map_err(unwritable)?;
            names += 1;
        }
        bar.set_position((POSITIONS - scan.positions_left()) as u64);
    }
    let file = file.into_inner().map_err(|error| unwritable(error.into()))?;
    file.as_file().sync_all().map_err(unwritable)?;
    file.persist(&path).map_err(|error| unwritable(error.into()))?;
    Ok(Report::new().line(format_args!("Dumped {}", counted(names, "name"))).field("names", names))
}
