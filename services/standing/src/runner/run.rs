//! One query on one server: taking it over, publishing its matches, and storing its status.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use namering_common::text::{excerpt, one_line};
use tokio::time::{Instant, timeout_at};

use super::matcher::Matcher;
use super::{Runner, input, ride_out};
use crate::Error;
use crate::stored::{Mark, Progress, Record, State, Status, encode};

const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// A record is saved one interval later for each this many bytes, which bounds what checkpoints write.
const RECORD_BYTES_PER_INTERVAL: usize = 64 << 10;

enum End {
    /// Another server has taken the query over, or it was removed.
    Superseded,
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> End {
        End::Failed(error)
    }
}

struct Run {
    runner: Runner,
    name: String,
    status: Mark,
    /// What is known to be in the output topic's bookmark.
    published: Progress,
}

/// Returns if the query should be looked at afresh. For one that is stopped it never does.
pub(super) async fn run(runner: Runner, name: String) {
    let mut mark = Mark::of_status(&runner.client, &name);
    match mark.read().await {
        Ok(Some(Status { state: State::Stopped(_), .. })) | Err(Error::Refused(_)) => {}
        Ok(None) | Err(_) => return,
        Ok(Some(Status { state, progress })) => {
            let mut run = Run { runner, name, status: mark, published: progress };
            let Err(End::Failed(reason)) = run.find_matches(state != State::Waiting).await else { return };
            if reason.may_pass() || run.stop(reason).await.is_err() {
                return;
            }
        }
    }
    std::future::pending().await
}

impl Run {
    async fn find_matches(&mut self, has_run_before: bool) -> Result<Infallible, End> {
        let client = self.runner.client.clone();
        // The record is read first, so that its checkpoint is not ahead of the progress.
        let mut record = Record::read(&client, &self.name).await?;
        let mut output = Mark::of_progress(&client, &record);
        let found = output.read().await.map_err(|error| error.about(&record.output))?;
        let mut progress: Progress = found.ok_or_else(|| Error::refused("the topic of its matches was replaced"))?;
        for (topic, place) in record.topics.iter().zip(&mut progress.places) {
            input::rejoin(&client, topic, place).await?;
        }
        progress.run = fastrand::u64(..);
        progress.counts.gaps += u64::from(has_run_before && record.checkpoint.is_none());
        self.publish(&mut output, &progress, &[]).await?;

        let (name, definition) = (self.name.clone(), record.clone());
        let mut matcher = self.runner.compute(move || Matcher::new(name, &definition, progress)).await??;
        let mut input = input::open(&client, &record, &matcher.wanted()).await?;
        // `None` while nothing has been read since the last save.
        let (mut save_at, mut save_interval) = (Some(Instant::now()), SAVE_INTERVAL);
        loop {
            if save_at.take_if(|due| *due <= Instant::now()).is_some() {
                self.publish(&mut output, &matcher.progress, &[]).await?;
                (matcher, save_interval) = self.save(matcher, &mut record).await?;
            }
            if matcher.unread.is_empty() {
                let arrived = match save_at {
                    Some(due) => timeout_at(due, input.next()).await.ok().flatten(),
                    None => input.next().await,
                };
                let Some(items) = arrived else { continue };
                matcher.unread.extend(items?);
            }
            let batch;
            (batch, matcher) = self.runner.compute(move || (matcher.work(), matcher)).await?;
            if !batch.matches.is_empty() || batch.stop.is_some() {
                self.publish(&mut output, &matcher.progress, &batch.matches).await?;
            }
            batch.stop.map_or(Ok(()), Err)?;
            save_at.get_or_insert(Instant::now() + save_interval);
        }
    }

    async fn publish(&mut self, output: &mut Mark, progress: &Progress, matches: &[Bytes]) -> Result<(), End> {
        insist(output, encode(progress), matches).await?;
        self.published = progress.clone();
        Ok(())
    }

    /// Stores the status and any new checkpoint, and says how soon that may be done again.
    async fn save(&mut self, mut matcher: Matcher, record: &mut Record) -> Result<(Matcher, Duration), End> {
        let (checkpoint, matcher) = self.runner.compute(move || (matcher.checkpoint(), matcher)).await?;
        let mut records = Vec::new();
        if checkpoint.is_some() && checkpoint != record.checkpoint {
            record.checkpoint = checkpoint;
            records.push(encode(record));
        }
        let (server, statistics) = (self.runner.server, matcher.statistics());
        let state = State::Running { server, partitions: statistics.partitions, memory_bytes: statistics.memory_bytes };
        self.set_state(state, &records).await?;
        let intervals = 1 + records.first().map_or(0, Bytes::len) / RECORD_BYTES_PER_INTERVAL;
        Ok((matcher, SAVE_INTERVAL * intervals as u32))
    }

    async fn stop(&mut self, reason: Error) -> Result<(), End> {
        let reason = one_line(&reason.to_string());
        self.set_state(State::Stopped(reason.clone()), &[]).await?;
        tracing::warn!("query {} is stopped: {reason}", excerpt(&self.name));
        Ok(())
    }

    async fn set_state(&mut self, state: State, records: &[Bytes]) -> Result<(), End> {
        insist(&mut self.status, encode(&Status { state, progress: self.published.clone() }), records).await
    }
}

/// Keeps trying through an outage, which spares the partial matches.
async fn insist(mark: &mut Mark, value: Bytes, messages: &[Bytes]) -> Result<(), End> {
    loop {
        match mark.set(&value, messages).await {
            Ok(true) => return Ok(()),
            Ok(false) => return Err(End::Superseded),
            Err(error) => ride_out(error.about(mark.topic())).await?,
        }
    }
}
