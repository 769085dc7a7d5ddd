//! Says when the database may have been written, without touching it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

/// A program that does not wait for locks can finish a few statements before the agent takes one.
const QUIET: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_millis(250);
const MERGE_REPEATS: Duration = Duration::from_millis(2);
const LAST_RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Writes {
    seen: Notify,
    to_log: AtomicBool,
}

pub struct FileWatch {
    _watcher: Option<RecommendedWatcher>,
    writes: Arc<Writes>,
    first_write: Option<Instant>,
    /// When to look, and how long the wait for it is.
    due: Option<(Instant, Duration)>,
}

impl FileWatch {
    pub fn new(database: &Path) -> FileWatch {
        let writes = Arc::new(Writes::default());
        let watcher = watch(database, writes.clone()).inspect_err(|error| {
            warn!("{} cannot be watched, so edits are found only every few seconds: {error}", database.display())
        });
        FileWatch { _watcher: watcher.ok(), writes, first_write: None, due: None }
    }

    /// Nothing is lost if this is cancelled.
    pub async fn changed(&mut self) {
        loop {
            let (at, wait) = self.due.unwrap_or((Instant::now(), QUIET));
            tokio::select! {
                biased;
                () = sleep_until(at), if self.due.is_some() => {
                    // A commit to a write-ahead log shows only some time after its last write, and with no event.
                    let rechecks = self.writes.to_log.load(Relaxed) && wait < LAST_RECHECK;
                    (self.first_write, self.due) = (None, rechecks.then(|| (Instant::now() + 2 * wait, 2 * wait)));
                    return;
                }
                () = self.writes.seen.notified() => {
                    let now = Instant::now();
                    self.due = Some(((now + QUIET).min(*self.first_write.get_or_insert(now) + LONGEST_DELAY), QUIET));
                }
            }
        }
    }
}

/// Watches the folder, because the log comes and goes and the file may be replaced.
fn watch(database: &Path, writes: Arc<Writes>) -> notify::Result<RecommendedWatcher> {
    let database = database.canonicalize()?;
    let folder = database.parent().unwrap_or(&database).to_owned();
    let mut log = database.clone().into_os_string();
    log.push("-wal");
    let mut previous = None;
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
        let is_to_log = event.paths.iter().any(|path| *path == log);
        if is_to_log || event.paths.contains(&database) {
            writes.to_log.fetch_or(is_to_log, Relaxed);
            writes.seen.notify_one();
        }
        // Every page of a commit is an event, and the system merges repeats that have not been read yet.
        if previous.replace(event.clone()) == Some(event) {
            std::thread::sleep(MERGE_REPEATS);
        }
    })?;
    watcher.watch(&folder, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
