//! Work that goes on printing after its command has answered, such as a watch.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::BoxFuture;
use namering_client::Error;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::thread::on_own_thread;
use crate::{Console, Failure, Report};

const MAX_FEEDS: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(crate) type Feed = BoxFuture<'static, Result<(), Failure>>;

/// A shell's feeds, each under a title such as `the watch of "api/"`.
#[derive(Default)]
pub(crate) struct Feeds {
    /// It starts once its command's answer is printed, so that the answer comes first.
    pub pending: Option<(String, Feed)>,
    running: BTreeMap<String, AbortOnDropHandle<()>>,
}

impl Feeds {
    pub fn check_room(&mut self, title: &str) -> Result<(), Failure> {
        self.running.retain(|_, task| !task.is_finished());
        if self.running.contains_key(title) {
            Err(Failure::new(format!("{title} is already running in this shell")))
        } else if self.running.len() >= MAX_FEEDS {
            Err(Failure::new(format!("a shell runs at most {MAX_FEEDS} watches and subscriptions")))
        } else {
            Ok(())
        }
    }

    pub fn start_pending(&mut self, runtime: &Handle, console: &Console) {
        let Some((title, feed)) = self.pending.take() else { return };
        let (console, ended) = (console.clone(), format!("Error: {title} has ended"));
        let task = runtime.spawn(async move {
            if let Err(failure) = feed.await {
                on_own_thread(move |_| console.note(format_args!("{ended}: {}", failure.message))).await;
            }
        });
        self.running.insert(title, AbortOnDropHandle::new(task));
    }

    /// False if no such feed was running.
    pub fn stop(&mut self, title: &str) -> bool {
        self.running.remove(title).is_some_and(|task| !task.is_finished())
    }
}

/// Prints from a task. A reader that has stalled holds up only that task.
pub(crate) async fn print(console: &Console, reports: Vec<Report>) -> Result<(), Failure> {
    let console = console.clone();
    let printed = on_own_thread(move |_| console.print_all(reports)).await;
    printed.map_err(|error| Failure::new(format!("cannot print: {error}")))
}

/// Lets a feed outlast a ring that cannot answer, and says so once for each outage.
#[derive(Default)]
pub(crate) struct Outage(bool);

impl Outage {
    /// `None` means try again.
    pub async fn ride_out<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        let was_out = std::mem::replace(&mut self.0, result.is_err());
        match result {
            Err(error @ (Error::Unavailable(_) | Error::OutcomeUnknown(_))) => {
                if !was_out {
                    tracing::warn!("{error}; still trying");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}
