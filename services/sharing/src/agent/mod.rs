//! The running agent: it carries events to the site, and the site's messages to the ring.

mod file_watch;
mod pieces;
mod presence;
mod topics;

use std::fs::{File, TryLockError};
use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use namering_client::Client;
use namering_common::text::one_line;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use self::file_watch::FileWatch;
use self::presence::Presence;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::site::{Event, Output, Site};
use crate::store::conflicts;

const AUDIT_EVERY: Duration = Duration::from_secs(3);
const FIRST_RESTART_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(8);
const LOCK_PAUSE: Duration = Duration::from_millis(50);
const LOCK_WARNING: Duration = Duration::from_secs(2);

struct Agent {
    client: Client,
    config: Arc<Config>,
    presence: Presence,
    stop: CancellationToken,
}

/// Runs a site until `stop` resolves, or until it cannot go on. `allow_empty` accepts, at the start, a table that
/// was replaced by an empty one.
pub async fn run(client: Client, config: Config, allow_empty: bool, stop: impl Future<Output = ()>) -> Result<()> {
    let (_lock, config) = (lock(&config)?, Arc::new(config));
    let presence = Presence::claim(client.clone(), config.clone()).await?;
    let agent = Agent { client, config, presence, stop: CancellationToken::new() };
    // The transaction under way is finished and published before the agent ends.
    let supervise = async {
        let result = tokio::select! {
            () = stop => Ok(()),
            () = agent.stop.cancelled() => Ok(()),
            error = agent.presence.keep() => Err(error),
        };
        agent.stop.cancel();
        result
    };
    let serve = async {
        let result = agent.serve(allow_empty).await;
        agent.stop.cancel();
        result
    };
    let (supervised, served) = tokio::join!(supervise, serve);
    agent.presence.withdraw().await;
    served.map_err(|error| match error {
        Error::Sql(_) => Error::Unfit(format!("{}: {error}", agent.config.database.display())),
        other => other,
    })?;
    supervised
}

/// The database itself cannot carry this lock, for closing it would drop SQLite's own.
fn lock(config: &Config) -> Result<Option<File>> {
    let Ok(file) = File::open(&config.path) else { return Ok(None) };
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::Unfit(format!("{}: its agent is already running", config.path.display())))
        }
        _ => Ok(Some(file)),
    }
}

impl Agent {
    async fn serve(&self, mut allow_empty: bool) -> Result<()> {
        let mut pause = FIRST_RESTART_PAUSE;
        while !self.stop.is_cancelled() {
            let began = Instant::now();
            match self.follow(&mut allow_empty).await {
                Err(error @ (Error::Ring(_) | Error::Replaced)) => {
                    warn!("{}; starting over", one_line(&error.to_string()))
                }
                result => return result,
            }
            // Each start compares every row, so one that keeps failing is not repeated at once.
            let fails_at_once = began.elapsed() < LONGEST_RESTART_PAUSE;
            pause = if fails_at_once { (2 * pause).min(LONGEST_RESTART_PAUSE) } else { FIRST_RESTART_PAUSE };
            self.stop.run_until_cancelled(sleep(pause)).await;
        }
        Ok(())
    }

    /// Nothing new is taken on until the last transaction's messages are in the ring, so none queue up.
    async fn follow(&self, allow_empty: &mut bool) -> Result<()> {
        let Agent { client, config, stop, .. } = self;
        let Some(topics) = stop.run_until_cancelled(topics::prepare(client, config)).await else { return Ok(()) };
        let site = Site::open(config.clone(), topics?, *allow_empty)?;
        let mut file = FileWatch::new(&config.database);
        let Some(mut site) = self.handle(site, Event::Start).await? else { return Ok(()) };
        *allow_empty = false;
        let mut arrivals = topics::follow(client, config, site.state()).await?.peekable();
        info!("site {} is sharing {}", config.site, config.database.display());
        let mut audits = interval(AUDIT_EVERY);
        audits.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let event = tokio::select! {
                () = stop.cancelled() => return Ok(()),
                Some(arrival) = arrivals.next() => arrival?,
                () = file.changed() => Event::Look,
                _ = audits.tick() => Event::Audit,
            };
            // The next arrival is fetched while the site is busy.
            let fetch = async {
                Pin::new(&mut arrivals).peek().await;
                pending().await
            };
            let handled = tokio::select! {
                handled = self.handle(site, event) => handled?,
                never = fetch => never,
            };
            let Some(returned) = handled else { return Ok(()) };
            site = returned;
        }
    }

    /// Waits for as long as the file is locked. `None` if the agent was stopped meanwhile.
    async fn handle(&self, mut site: Site, mut event: Event) -> Result<Option<Site>> {
        let (began, mut has_warned) = (Instant::now(), false);
        loop {
            let task = tokio::task::spawn_blocking(move || (site.handle(&event), site, event));
            let result;
            (result, site, event) = task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            match result {
                Err(error) if error.is_locked() => {}
                result => return self.deliver(result?, began).await.map(|()| Some(site)),
            }
            if !has_warned && began.elapsed() >= LOCK_WARNING {
                warn!("{} is locked by another program; waiting for it", self.config.database.display());
                has_warned = true;
            }
            if self.stop.run_until_cancelled(sleep(LOCK_PAUSE)).await.is_none() {
                return Ok(None);
            }
        }
    }

    async fn deliver(&self, output: Output, began: Instant) -> Result<()> {
        output.warnings.iter().for_each(|warning| warn!("{}", one_line(warning)));
        if output.conflicts > 0 {
            warn!("added {} to the table {}", output.conflicts, conflicts::TABLE);
        }
        output.synced.iter().for_each(|import| info!("{} is up to date", one_line(import)));
        if output.doubts_provider {
            self.presence.check_soon();
        }
        debug!("a transaction took {:?} and has {} messages", began.elapsed(), output.messages.len());
        for (topic, message) in output.messages {
            for piece in pieces::split(&message) {
                self.client.publish(&topic, piece).await?;
            }
        }
        Ok(())
    }
}
