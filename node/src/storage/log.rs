//! A replica's Raft log: an index in memory, the newest entries cached, and a task that syncs in batches.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use namering_common::limits::CHUNK_BYTES;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use super::disk::{Disk, blocking};
use super::record::{self, HEADER_BYTES, Reader, damaged};
use super::segment::{self, Writer};
use crate::types::{Entry, LogId, ReplicaId, Vote};

const SEGMENT_BYTES: u64 = 8 << 20;
const CACHE_BYTES: usize = 1 << 20;
/// How long synced records may go without the header saying so.
const MARK_DELAY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub enum Record {
    Entry(Entry),
    Vote(Vote),
    TruncateAfter(Option<LogId>),
    PurgeThrough(LogId),
}

pub type OnSynced = Box<dyn FnOnce(io::Result<()>) + Send>;

#[derive(Clone, Copy)]
struct Place {
    segment: u32,
    offset: u32,
    bytes: u32,
}

/// The log as its records have left it.
#[derive(Default)]
pub struct Index {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    pub last: Option<LogId>,
    /// Grows with everything recorded since the log was opened, replay included.
    pub written_bytes: u64,
    /// Ends at `last`, as does `cache`.
    places: VecDeque<Place>,
    cache: VecDeque<(Entry, usize)>,
    cached_bytes: usize,
}

impl Index {
    fn end(&self) -> u64 {
        self.last.map_or(0, |last| last.index + 1)
    }

    fn start(&self) -> u64 {
        self.end() - self.places.len() as u64
    }

    /// About how much has been recorded since the entry at `index`.
    pub fn bytes_after(&self, index: u64) -> u64 {
        let start_of = |place: &Place| u64::from(place.segment) * SEGMENT_BYTES + u64::from(place.offset);
        let next = self.places.get((index + 1).saturating_sub(self.start()) as usize);
        let ends = next.zip(self.places.back());
        ends.map_or(0, |(next, last)| (start_of(last) + u64::from(last.bytes)).saturating_sub(start_of(next)))
    }

    fn note(&mut self, record: Record, place: Place) {
        self.written_bytes += u64::from(place.bytes);
        match record {
            Record::Entry(entry) => {
                self.last = Some(entry.log_id);
                self.places.push_back(place);
                self.cached_bytes += place.bytes as usize;
                self.cache.push_back((entry, place.bytes as usize));
            }
            Record::Vote(vote) => self.vote = Some(vote),
            Record::TruncateAfter(last) => {
                for _ in last.map_or(0, |last| last.index + 1).max(self.start())..self.end() {
                    self.places.pop_back();
                    self.cached_bytes -= self.cache.pop_back().map_or(0, |(_, bytes)| bytes);
                }
                self.last = self.last.min(last).max(self.purged);
            }
            Record::PurgeThrough(purged) => {
                let dropped = (purged.index + 1).saturating_sub(self.start()).min(self.places.len() as u64);
                self.places.drain(..dropped as usize);
                self.purged = self.purged.max(Some(purged));
                if self.places.is_empty() {
                    self.last = self.purged;
                }
                self.trim_cache(usize::MAX);
            }
        }
    }

    fn trim_cache(&mut self, keep_bytes: usize) {
        while (self.cached_bytes > keep_bytes || self.cache.len() > self.places.len())
            && let Some((_, bytes)) = self.cache.pop_front()
        {
            self.cached_bytes -= bytes;
        }
    }
}

struct State {
    index: Index,
    /// Where the next record goes.
    segment: u32,
    offset: u64,
    /// Bytes for each segment, not yet handed to the disk. Raft's flow control bounds them.
    unwritten: Vec<(u32, Vec<u8>)>,
    waiting: Vec<OnSynced>,
    /// Why nothing more can be recorded.
    closed: Option<String>,
}

impl State {
    fn push(&mut self, record: Record) {
        if self.unwritten.last().is_none_or(|&(segment, _)| segment != self.segment) {
            self.unwritten.push((self.segment, Vec::with_capacity(4096)));
        }
        let (_, buffer) = self.unwritten.last_mut().expect("it was just filled");
        let before = buffer.len();
        record::append(buffer, &record);
        let bytes = (buffer.len() - before) as u32;
        self.index.note(record, Place { segment: self.segment, offset: self.offset as u32, bytes });
        self.offset += u64::from(bytes);
    }

    fn record(&mut self, record: Record) {
        if self.offset >= SEGMENT_BYTES {
            (self.segment, self.offset) = (self.segment + 1, HEADER_BYTES);
            // Repeated so that the earlier segments can be removed.
            let carried = [self.index.vote.map(Record::Vote), self.index.purged.map(Record::PurgeThrough)];
            carried.into_iter().flatten().for_each(|record| self.push(record));
        }
        self.push(record);
    }
}

pub struct Log {
    disk: Arc<dyn Disk>,
    replica: ReplicaId,
    state: Mutex<State>,
    work: Notify,
    tasks: TaskTracker,
}

impl Log {
    pub async fn open(disk: Arc<dyn Disk>, replica: ReplicaId) -> io::Result<Arc<Log>> {
        let (index, writer) = blocking(&disk, move |disk| replay(disk, replica)).await?;
        let (segment, offset) = (writer.segment, writer.size);
        let state = State { index, segment, offset, unwritten: Vec::new(), waiting: Vec::new(), closed: None };
        let log =
            Arc::new(Log { disk, replica, state: Mutex::new(state), work: Notify::new(), tasks: TaskTracker::new() });
        log.tasks.spawn(log.clone().sync_until_closed(writer));
        Ok(log)
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Index) -> T) -> T {
        look(&self.state.lock().index)
    }

    /// Makes `records` readable at once, and calls `on_synced` when they are on the disk or cannot be.
    pub fn record(&self, records: impl IntoIterator<Item = Record>, on_synced: OnSynced) {
        let mut state = self.state.lock();
        if let Some(cause) = &state.closed {
            return on_synced(Err(io::Error::other(cause.clone())));
        }
        records.into_iter().for_each(|record| state.record(record));
        state.waiting.push(on_synced);
        self.work.notify_one();
    }

    pub async fn record_and_sync(&self, record: Record) -> io::Result<()> {
        let (sender, synced) = oneshot::channel();
        self.record([record], Box::new(|result| drop(sender.send(result))));
        synced.await.map_err(io::Error::other)?
    }

    /// The first entries of `start..end` that exist: about a chunk of them.
    pub async fn read_some(&self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let places: Vec<Place> = {
            let index = &self.state.lock().index;
            let (start, end) = (start.max(index.start()), end.min(index.end()));
            if start >= end {
                return Ok(Vec::new());
            }
            let first_cached = index.end() - index.cache.len() as u64;
            let mut bytes = 0;
            let places = index.places.range((start - index.start()) as usize..(end - index.start()) as usize);
            let places = places.take_while(|place| {
                let room = bytes < CHUNK_BYTES;
                bytes += place.bytes as usize;
                room
            });
            if start >= first_cached {
                let cached = index.cache.range((start - first_cached) as usize..).take(places.count());
                return Ok(cached.map(|(entry, _)| entry.clone()).collect());
            }
            let segment = index.places[(start - index.start()) as usize].segment;
            places.take((first_cached - start) as usize).take_while(|place| place.segment == segment).copied().collect()
        };
        let name = segment::file_name(self.replica, places[0].segment);
        blocking(&self.disk, move |disk| {
            let mut reader = Reader::open(disk, &name)?;
            let entries = places.iter().map(|place| {
                reader.offset = place.offset.into();
                match reader.next()? {
                    Some(Record::Entry(entry)) => Ok(entry),
                    _ => Err(damaged(&name, format!("the entry at byte {} is gone", place.offset))),
                }
            });
            entries.collect()
        })
        .await
    }

    /// Waits until the log touches its files no more.
    pub async fn close(&self) {
        self.state.lock().closed.get_or_insert_with(|| "the log is closed".into());
        self.work.notify_one();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn sync_until_closed(self: Arc<Log>, mut writer: Writer) {
        let mut mark_at = Instant::now();
        let (removals, mut old_files) = tokio::sync::mpsc::unbounded_channel::<String>();
        let log = self.clone();
        // Removing a large file takes long enough to hold up a sync.
        self.tasks.spawn(async move {
            while let Some(name) = old_files.recv().await {
                if let Err(error) = blocking(&log.disk, move |disk| disk.remove(&name)).await {
                    return log.fail(Vec::new(), &error);
                }
            }
        });
        loop {
            if writer.is_marked() {
                self.work.notified().await;
                mark_at = Instant::now() + MARK_DELAY;
            } else {
                let _ = timeout_at(mark_at, self.work.notified()).await;
            }
            let (unwritten, waiting, needed_segment, closed) = {
                let state = &mut *self.state.lock();
                let needed_segment = state.index.places.front().map_or(state.segment, |place| place.segment);
                (
                    std::mem::take(&mut state.unwritten),
                    std::mem::take(&mut state.waiting),
                    needed_segment,
                    state.closed.is_some(),
                )
            };
            let mark = closed || mark_at <= Instant::now();
            let synced = blocking(&self.disk, move |disk| {
                unwritten.iter().try_for_each(|(segment, bytes)| writer.append(disk, *segment, bytes))?;
                if mark {
                    writer.mark(false)?;
                }
                if closed {
                    writer.drop_padding()?;
                }
                Ok(writer)
            });
            writer = match synced.await {
                Ok(writer) => writer,
                Err(error) => return self.fail(waiting, &error),
            };
            waiting.into_iter().for_each(|on_synced| on_synced(Ok(())));
            writer.give_up_before(needed_segment).into_iter().for_each(|name| drop(removals.send(name)));
            if closed {
                return;
            }
            let state = &mut *self.state.lock();
            // An entry that is not yet written can be read only from the cache.
            let unwritten_bytes: usize = state.unwritten.iter().map(|(_, bytes)| bytes.len()).sum();
            state.index.trim_cache(CACHE_BYTES + unwritten_bytes);
        }
    }

    fn fail(&self, mut waiting: Vec<OnSynced>, error: &io::Error) {
        let mut state = self.state.lock();
        state.closed = Some(error.to_string());
        waiting.append(&mut state.waiting);
        waiting.into_iter().for_each(|on_synced| on_synced(Err(io::Error::new(error.kind(), error.to_string()))));
    }
}

fn replay(disk: &dyn Disk, replica: ReplicaId) -> io::Result<(Index, Writer)> {
    let mut index = Index::default();
    let writer = Writer::recover(disk, replica, |segment, reader| {
        let mut offset = reader.offset;
        while let Some(record) = reader.next()? {
            index.note(record, Place { segment, offset: offset as u32, bytes: (reader.offset - offset) as u32 });
            index.trim_cache(0);
            offset = reader.offset;
        }
        Ok(())
    })?;
    if index.start() != index.purged.map_or(0, |purged| purged.index + 1) {
        return Err(damaged(&segment::file_name(replica, writer.segment), "the segments before it are missing"));
    }
    Ok((index, writer))
}
