//! Loading names from a file, and writing dumps and backups. All of them stream.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use namering_client::{Action, Client, Expiry, Pending, Route, Step};
use namering_common::files::{Record, Records, backup, is_dump};
use namering_common::op::{Op, Reply};
use namering_common::position::{POSITIONS, Position};
use tempfile::NamedTempFile;

use super::Session;
use crate::{Call, Command, Failure, Report, counted};

/// The client also bounds their bytes.
const UNANSWERED_WRITES: usize = 16_384;

pub(super) fn commands<S: Session>() -> [Command<S>; 3] {
    let load_help = "Insert the names in a data file or a .jsonl dump\n\
                     The whole file is checked first. If a line is bad, nothing is loaded.";
    let dump_help = "Write every name to a .jsonl file that `load` reads\n\
                     An existing file is replaced only once the dump is complete.";
    let backup_help = "Write everything that the ring stores to a file that `bnserver --restore` reads\n\
                       It holds revisions, topics, subscribers and queries too, and the ring keeps serving.";
    [
        Command::new("load FILE...", load_help, load).writing(),
        Command::new("dump FILE...", dump_help, dump),
        Command::new("backup FILE...", backup_help, back_up),
    ]
}

async fn load(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let path = call.args.path("FILE");
    if is_special(&path) {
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
    let mut scan = session.client().await?.scan("");
    let mut draft = Draft::of(&path)?;
    let bar = call.console.progress("Dumping", Some(POSITIONS as u64));
    let mut names = 0;
    while let Some(page) = scan.next_page().await? {
        for (name, entry) in page {
            let expires_at_ms = entry.expiry.map(|deadline| deadline.at_ms);
            let record = Record { name, value: entry.value.unwrap_or_default(), expires_at_ms };
            draft.write(|file| record.dump(file))?;
            names += 1;
        }
        bar.set_position((POSITIONS - scan.positions_left()) as u64);
    }
    draft.finish()?;
    Ok(Report::new().line(format_args!("Dumped {}", counted(names, "name"))).field("names", names))
}

async fn back_up(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let path = call.args.path("FILE");
    let mut parts = session.client().await?.backup();
    let mut draft = Draft::of(&path)?;
    let bar = call.console.progress("Backing up", Some(POSITIONS as u64));
    draft.write(backup::write_header)?;
    while let Some(part) = parts.next_part().await? {
        draft.write(|file| backup::write_part(file, &part))?;
        bar.set_position(parts.positions_done().into());
    }
    draft.finish()?;
    let names = parts.names();
    Ok(Report::new().line(format_args!("Backed up the ring, with {}", counted(names, "name"))).field("names", names))
}

/// A file that takes its name only once it is complete and on the disk.
struct Draft {
    path: PathBuf,
    folder: File,
    file: BufWriter<NamedTempFile>,
}

impl Draft {
    fn of(path: &Path) -> Result<Draft, Failure> {
        if is_special(path) {
            return Err(Failure::new(format!("{}: this is not a plain file, so it is left as it is", path.display())));
        }
        let open = || {
            // A link stays, and the file that it leads to is replaced.
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let folder = path.parent().unwrap_or(&path);
            Ok(Draft { folder: File::open(folder)?, file: BufWriter::new(NamedTempFile::new_in(folder)?), path })
        };
        open().map_err(|error| unwritable(path, error))
    }

    fn write(&mut self, fill: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>) -> Result<(), Failure> {
        fill(&mut self.file).map_err(|error| unwritable(&self.path, error))
    }

    fn finish(self) -> Result<(), Failure> {
        let persist = || {
            let file = self.file.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            self.folder.sync_all()
        };
        persist().map_err(|error| unwritable(&self.path, error))
    }
}

fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::new(format!("{}: cannot be written: {}", path.display(), error.kind()))
}
