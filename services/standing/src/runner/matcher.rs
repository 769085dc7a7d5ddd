//! Turns a query's input into the messages that it publishes. It does no I/O.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use namering_client::{Message, Sequence};
use namering_common::limits::{MAX_OP_BYTES, MAX_VALUE_BYTES};
use namering_common::run::MESSAGE_OVERHEAD_BYTES;
use namering_common::text::{excerpt, json_line};
use namering_patterns::{Checkpoint, Engine, Event, Limits, Report, Schema, Statistics, StreamId};

use super::input::Item;
use crate::Error;
use crate::program::{Program, event_of};
use crate::stored::{Place, Progress, Record};

/// Far below those of `ringctl match`, because a server has other work.
const LIMITS: Limits = Limits { memory_bytes: 32 << 20, automaton_bytes: 4 << 20, work_per_event: 10_000_000 };
/// The matches of one event come in no set order, so they cannot be split between publishes.
const MAX_BYTES_PER_EVENT: usize = 3 << 20;
/// A batch is closed at this size, which leaves room for one more event and the bookmark.
const BATCH_BYTES: usize = (MAX_OP_BYTES - MAX_BYTES_PER_EVENT) / 2;
const LONGEST_TURN: Duration = Duration::from_millis(20);

pub struct Matcher {
    name: String,
    schema: Schema,
    engine: Engine,
    topics: Vec<StreamId>,
    /// For a query over one topic, the next message for the engine. It starts behind the progress,
    /// and the matches up to there are already published.
    cursor: Option<Sequence>,
    pub progress: Progress,
    /// At most one batch of the input.
    pub unread: VecDeque<Item>,
}

#[derive(Default)]
pub struct Batch {
    pub matches: Vec<Bytes>,
    bytes: usize,
    /// Why the query must stop once these are published.
    pub stop: Option<Error>,
}

impl Matcher {
    pub fn new(name: String, record: &Record, progress: Progress) -> Result<Matcher, Error> {
        let Program { schema, query, topics } = Program::compile(&record.text, record.prefix.is_some())?;
        // Such a checkpoint has dropped partial matches whose matches are not published.
        let is_ahead = |checkpoint: &&Checkpoint| checkpoint.next() > progress.places[0].next;
        let afresh = record.checkpoint.as_ref().filter(is_ahead);
        let afresh = afresh.map(|_| Checkpoint::beginning_at(progress.places[0].next));
        let checkpoint = afresh.as_ref().or(record.checkpoint.as_ref());
        let engine = match checkpoint {
            Some(checkpoint) => Engine::resume(query, LIMITS, checkpoint),
            None => Engine::new(query, LIMITS),
        };
        let cursor = checkpoint.map(Checkpoint::first_needed);
        let mut matcher = Matcher { name, schema, engine, topics, cursor, progress, unread: VecDeque::new() };
        if afresh.is_some() {
            matcher.pass_gap();
        }
        Ok(matcher)
    }

    /// The message that it needs next from each topic.
    pub fn wanted(&self) -> Vec<Place> {
        let wanted = |place: &Place| Place { next: self.cursor.unwrap_or(place.next), ..*place };
        self.progress.places.iter().map(wanted).collect()
    }

    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }

    pub fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.engine.checkpoint(self.cursor?)
    }

    /// Reads for one turn, or until there is enough to publish.
    pub fn work(&mut self) -> Batch {
        let (mut batch, began) = (Batch::default(), Instant::now());
        while let Some(item) = self.unread.pop_front() {
            batch.stop = self.read(item, &mut batch).err();
            if batch.stop.is_some() || batch.bytes >= BATCH_BYTES || began.elapsed() >= LONGEST_TURN {
                break;
            }
        }
        batch
    }

    fn read(&mut self, item: Item, batch: &mut Batch) -> Result<(), Error> {
        match item {
            Item::Message { topic, message } => {
                self.read_message(topic, &message, batch)?;
                self.move_to(topic, message.sequence + 1);
                let place = &mut self.progress.places[topic];
                place.time_ms = place.time_ms.max(message.time_ms);
            }
            Item::MessagesMissed { topic, next } => {
                self.pass_gap();
                self.move_to(topic, next);
            }
            Item::Change(change) => self.find(self.progress.counts.events, event_of(&change, &self.schema), batch)?,
            Item::ChangesMissed => self.pass_gap(),
        }
        Ok(())
    }

    fn move_to(&mut self, topic: usize, next: Sequence) {
        self.cursor = self.cursor.and(Some(next));
        let place = &mut self.progress.places[topic];
        place.next = place.next.max(next);
    }

    fn pass_gap(&mut self) {
        tracing::warn!("query {} has missed some of its input, and so may miss matches", excerpt(&self.name));
        self.engine.forget();
        self.progress.counts.gaps += 1;
    }

    fn read_message(&mut self, topic: usize, message: &Message, batch: &mut Batch) -> Result<(), Error> {
        let (Message { sequence, time_ms, body }, stream) = (message, self.topics[topic]);
        let is_new = *sequence >= self.progress.places[topic].next;
        let counts = &mut self.progress.counts;
        let position = if self.cursor.is_some() { *sequence } else { counts.events };
        match self.schema.decode_message(stream, body, *time_ms) {
            Ok(decoded) if is_new => self.find(position, decoded.event, batch)?,
            Ok(decoded) => drop(self.engine.push(position, &Arc::new(decoded.event)).map_err(Error::refused)?),
            Err(cause) if is_new => {
                let topic = excerpt(self.schema.stream_name(stream));
                counts.skipped += 1;
                counts.last_skipped = Some(format!("message {sequence} of {topic}: {cause}"));
            }
            Err(_) => {}
        }
        Ok(())
    }

    /// Adds all the matches that end at `event` to `batch`, or none.
    fn find(&mut self, position: u64, event: Event, batch: &mut Batch) -> Result<(), Error> {
        let (late_before, mut matches, mut bytes) = (self.statistics().late_events, Vec::new(), 0);
        for found in self.engine.push(position, &Arc::new(event)).map_err(Error::refused)? {
            let report = Report::new(&self.name, &found, &self.schema);
            // The JSON repeats the declared names for each event, so it can be far larger than the match.
            let line = (report.text_bytes() <= MAX_VALUE_BYTES).then(|| json_line(&report));
            let Some(line) = line.filter(|line| line.len() <= MAX_VALUE_BYTES) else {
                let cause = format!("a match has more than {MAX_VALUE_BYTES} bytes; SELECT fewer of its events");
                return Err(Error::Refused(cause));
            };
            bytes += line.len() + MESSAGE_OVERHEAD_BYTES;
            if bytes > MAX_BYTES_PER_EVENT {
                return Err(Error::Refused(format!(
                    "the matches that end at one event have more than {MAX_BYTES_PER_EVENT} bytes; \
                     use SELECT MAX or NEXT, or shorten WITHIN"
                )));
            }
            matches.push(Bytes::from(line));
        }
        let counts = &mut self.progress.counts;
        counts.events += 1;
        counts.matches += matches.len() as u64;
        counts.late_events += self.engine.statistics().late_events - late_before;
        batch.bytes += bytes;
        batch.matches.extend(matches);
        Ok(())
    }
}
