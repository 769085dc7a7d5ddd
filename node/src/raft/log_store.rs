//! Fits the log to openraft's traits.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};

use crate::storage::log::{Log, Record};
use crate::types::{Entry, LogId, Types, Vote};

/// The entries in `range`, read a chunk at a time.
pub fn entries(log: Arc<Log>, range: impl RangeBounds<u64>) -> impl Stream<Item = io::Result<Entry>> + Send + 'static {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    };
    let chunks = stream::try_unfold((log, start), move |(log, start)| async move {
        let chunk = if start < end { log.read_some(start, end).await? } else { Vec::new() };
        let next = chunk.last().map(|last| last.log_id.index + 1);
        io::Result::Ok(next.map(|next| (stream::iter(chunk.into_iter().map(Ok)), (log, next))))
    });
    chunks.try_flatten()
}

impl RaftLogReader<Types> for Arc<Log> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        entries(self.clone(), range).try_collect().await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Box::pin(entries(self.clone(), range))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start, end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.inspect(|index| index.vote))
    }
}

impl RaftLogStorage<Types> for Arc<Log> {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(self.inspect(|index| LogState { last_purged_log_id: index.purged, last_log_id: index.last }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.record_and_sync(Record::Vote(*vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        self.record(entries.into_iter().map(Record::Entry), Box::new(|result| flushed.io_completed(result)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.record_and_sync(Record::TruncateAfter(last)).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        // Nothing depends on when this reaches the disk, and a failure also fails the next append.
        self.record([Record::PurgeThrough(through)], Box::new(drop));
        Ok(())
    }
}
