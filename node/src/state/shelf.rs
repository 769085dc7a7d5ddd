//! Everything that one position holds, and the operations on it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use namering_common::codec;
use namering_common::limits::{CHUNK_BYTES, MAX_OP_BYTES};
use namering_common::message::{Batch, BatchResult, Refusal, Ticket};
use namering_common::op::{Action, Condition, OVERHEAD_BYTES, Op, Rejection, Reply, Revision, Step};
use namering_common::topic::TopicOp;
use namering_common::watch::{self, ChangeKind};
use serde::{Deserialize, Serialize};

use super::history::History;
use super::image::{Content, chunks};
use super::page::{Page, Record};
use super::step::{Change, Moment, decide, describe, holds, kind_of};
use super::table::Table;
use super::topics::Topics;

const REUSED_RECEIPT_BYTES: usize = 256;

#[derive(Default)]
pub struct Shelf {
    pub(super) table: Table,
    revision: Revision,
    /// An index of the table's deadlines.
    deadlines: BTreeSet<(u64, Bytes)>,
    receipts: BTreeMap<u64, Receipt>,
    /// No receipt lapses before this.
    receipts_due_ms: u64,
    /// The memory of the deadlines and receipts.
    extra_bytes: usize,
    pub history: History,
    topics: Topics,
    /// A reader that waits here may have something to read. The machine clears it.
    pub has_news: bool,
}

/// What a client's last batch was answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    sequence: u64,
    deadline_ms: u64,
    /// Encoded, which is small and lets the next receipt reuse the memory.
    replies: Vec<u8>,
}

impl Receipt {
    pub fn weight(&self) -> usize {
        OVERHEAD_BYTES + self.replies.len()
    }
}

/// The size of the stored values that `op` copied to renew them.
fn renewed_bytes(op: &Op, reply: &Reply) -> usize {
    let results = match reply {
        Reply::Step(result) => std::slice::from_ref(result),
        Reply::Atomic(Some(results)) => results,
        _ => &[],
    };
    let renewals = op.steps().iter().zip(results).filter(|(step, _)| matches!(step.action, Action::Expire(_)));
    renewals.filter_map(|(_, result)| Some(result.as_ref().ok()?.before.as_ref()?.value_bytes as usize)).sum()
}

/// Answers `ops` in order, stopping early if the replies or the work grow large.
fn answer_some(ops: &[Op], mut answer: impl FnMut(&Op) -> Reply) -> Vec<Reply> {
    let mut replies = Vec::with_capacity(ops.len());
    let mut bytes = 0;
    for op in ops {
        let reply = answer(op);
        bytes += reply.weight() + renewed_bytes(op, &reply);
        replies.push(reply);
        if bytes >= CHUNK_BYTES {
            break;
        }
    }
    replies
}

impl Shelf {
    pub fn names(&self) -> usize {
        self.table.names()
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.extra_bytes + self.history.bytes() + self.topics.bytes()
    }

    /// The record of `name`, unless it has expired.
    pub fn live(&self, name: &[u8], now_ms: u64) -> Option<Record<'_>> {
        self.table.get(name).filter(|record| record.is_live(now_ms))
    }

    /// Whether a name is alive at `log_ms` and expired at `now_ms`.
    pub fn expires_between(&self, log_ms: u64, now_ms: u64) -> bool {
        !self.deadlines.is_empty()
            && self.deadlines.range((log_ms + 1, Bytes::new())..).next().is_some_and(|&(due_ms, _)| due_ms <= now_ms)
    }

    /// Answers operations that write nothing.
    pub fn read(&self, ops: &[Op], now_ms: u64) -> Vec<Reply> {
        answer_some(ops, |op| self.read_one(op, now_ms))
    }

    fn read_one(&self, op: &Op, now_ms: u64) -> Reply {
        let moment = Moment { now_ms, memory_full: false };
        let look = |step: &Step| decide(step, self.live(&step.name, now_ms), moment).map(|(outcome, _)| outcome);
        match op {
            Op::Step(step) => Reply::Step(look(step)),
            Op::Atomic { .. } if let Some(refusal) = self.refuse_atomic(op, moment) => refusal,
            Op::Atomic { steps, .. } => Reply::Atomic(Some(steps.iter().map(look).collect())),
            Op::Scan { prefix, after, limit, values } => self.scan(prefix, after.as_deref(), *limit, *values, now_ms),
            Op::Count => {
                let expired = self.deadlines.iter().take_while(|&&(due_ms, _)| due_ms <= now_ms).count();
                Reply::Count((self.names() - expired) as u64)
            }
            Op::Watch { .. } => Reply::Missed,
            Op::Changes { prefix, after } => self.history.changes(prefix, *after, self.revision),
            Op::Topic(name, op) => self.topics.read(name, op),
            Op::Topics => self.topics.list(),
        }
    }

    /// The reply to an atomic batch that must not run.
    fn refuse_atomic(&self, op: &Op, moment @ Moment { now_ms, .. }: Moment) -> Option<Reply> {
        let Op::Atomic { guards, steps } = op else { return None };
        if !guards.iter().all(|(name, when)| holds(when, self.live(name, now_ms))) {
            return Some(Reply::Atomic(None));
        }
        let lacks_room = |step: &Step| {
            // An earlier step may make its condition hold.
            let step = Step { when: Condition::Always, fetch: false, ..step.clone() };
            !matches!(step.action, Action::Expire(_))
                && matches!(decide(&step, self.live(&step.name, now_ms), moment), Err(Rejection::MemoryFull))
        };
        if moment.memory_full && steps.iter().any(lacks_room) {
            return Some(Reply::Rejected(Rejection::MemoryFull));
        }
        // A step may fetch the stored value or one that an earlier step put, whichever is larger.
        let mut sizes = BTreeMap::new();
        let (mut fetched_bytes, mut recopied_bytes) = (0, 0);
        for step in steps {
            // A renewal copies the value, so a short batch that repeats one could stall the whole group.
            if matches!(step.action, Action::Expire(_)) {
                recopied_bytes += sizes.get(&step.name).unwrap_or(&0);
            }
            let size = sizes
                .entry(&step.name)
                .or_insert_with(|| self.live(&step.name, now_ms).map_or(0, |record| record.value.len()));
            fetched_bytes += if step.fetch { *size } else { 0 };
            *size = step.value().len().max(*size);
        }
        (fetched_bytes.max(recopied_bytes) > MAX_OP_BYTES).then_some(Reply::Rejected(Rejection::BatchTooLarge))
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: u32, values: bool, now_ms: u64) -> Reply {
        let records = self.table.from(after.unwrap_or_default().max(prefix));
        let mut records = records
            .take_while(|record| record.name.starts_with(prefix))
            .filter(|record| Some(record.name) != after && record.is_live(now_ms));
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while entries.len() < limit as usize
            && bytes < CHUNK_BYTES
            && let Some(record) = records.next()
        {
            let entry = describe(record, values, now_ms);
            bytes += record.name.len() + entry.weight();
            entries.push((Bytes::copy_from_slice(record.name), entry));
        }
        Reply::Scan { entries, more: records.next().is_some() }
    }

    /// Reads the receipt of `client`, and decides nothing by it.
    pub fn touch_receipt(&self, client: u64) -> u8 {
        self.receipts.get(&client).and_then(|receipt| receipt.replies.first().copied()).unwrap_or(0)
    }

    /// Runs a batch from the log, or repeats its replies if it has run before.
    pub fn run(&mut self, batch: &Batch, moment: Moment) -> BatchResult {
        let Some(ticket) = batch.ticket else { return Ok(self.read(&batch.ops, moment.now_ms)) };
        match self.receipts.get(&ticket.client) {
            Some(last) if last.sequence == ticket.sequence => {
                return codec::decode(&last.replies).map_err(|error| Refusal::Unsure(error.to_string()));
            }
            Some(last) if last.sequence > ticket.sequence => {
                return Err(Refusal::Unsure("a later request has overtaken this one".into()));
            }
            _ if ticket.deadline_ms < moment.now_ms => return Err(Refusal::Late { now_ms: moment.now_ms }),
            _ => {}
        }
        let replies = answer_some(&batch.ops, |op| self.run_one(op, moment));
        let Ticket { client, sequence, deadline_ms } = ticket;
        match self.receipts.get_mut(&client) {
            // A client's deadlines never fall, so `receipts_due_ms` still holds.
            Some(last) if last.replies.len() <= REUSED_RECEIPT_BYTES && last.deadline_ms <= deadline_ms => {
                self.extra_bytes -= last.replies.len();
                (last.sequence, last.deadline_ms) = (sequence, deadline_ms);
                last.replies.clear();
                codec::encode_into(&mut last.replies, &replies);
                self.extra_bytes += last.replies.len();
            }
            _ => {
                let mut receipt = Receipt { sequence, deadline_ms, replies: Vec::new() };
                codec::encode_into(&mut receipt.replies, &replies);
                self.keep_receipt(client, receipt);
            }
        }
        Ok(replies)
    }

    fn run_one(&mut self, op: &Op, moment: Moment) -> Reply {
        let refusal = self.refuse_atomic(op, moment);
        // A batch that was let in runs whole, though one step may free the room that the next takes again.
        let moment = Moment { memory_full: moment.memory_full && !matches!(op, Op::Atomic { .. }), ..moment };
        let mut run = |step: &Step| {
            let stored = self.table.get(&step.name);
            let mut old_deadline_ms = stored.and_then(|record| record.deadline_ms);
            let live = stored.filter(|record| record.is_live(moment.now_ms));
            let (mut outcome, change) = decide(step, live, moment)?;
            if let Some(change) = change {
                // A watcher sees an expiry even if the name comes back before it is swept.
                if let Some(due_ms) = old_deadline_ms.take_if(|due_ms| *due_ms <= moment.now_ms) {
                    self.expire(&step.name, due_ms, moment.now_ms);
                }
                // Setting an absent name with a deadline that has passed leaves it absent.
                if outcome.before.is_some() || change.value().is_some() {
                    self.announce(&step.name, kind_of(step, &outcome, &change), change.value(), moment.now_ms);
                }
                outcome.written = Some(self.write(&step.name, old_deadline_ms, change));
            }
            Ok(outcome)
        };
        match op {
            Op::Step(step) => Reply::Step(run(step)),
            Op::Atomic { steps, .. } => refusal.unwrap_or_else(|| Reply::Atomic(Some(steps.iter().map(run).collect()))),
            Op::Watch { prefix } => self.history.watch(prefix, self.revision, moment.now_ms),
            Op::Topic(name, op) if op.writes() => {
                self.has_news |= matches!(op, TopicOp::Publish { .. } | TopicOp::Remove | TopicOp::Unsubscribe(_));
                self.topics.write(name, op, moment, &mut self.revision)
            }
            _ => self.read_one(op, moment.now_ms),
        }
    }

    /// Tells watchers of the write that comes next.
    fn announce(&mut self, name: &[u8], kind: ChangeKind, value: Option<&[u8]>, time_ms: u64) {
        if self.history.covers(name) {
            let (name, value) = (Bytes::copy_from_slice(name), value.map(Bytes::copy_from_slice));
            self.history.record(watch::Change { name, kind, value, revision: self.revision + 1, time_ms });
            self.has_news = true;
        }
    }

    fn expire(&mut self, name: &[u8], due_ms: u64, now_ms: u64) {
        self.announce(name, ChangeKind::Expired, None, now_ms);
        self.write(name, Some(due_ms), Change::Remove);
    }

    /// Sets a name outside any request, for a ring's first data.
    pub fn seed(&mut self, name: &[u8], value: &[u8], deadline_ms: Option<u64>) {
        let old_deadline_ms = self.table.get(name).and_then(|record| record.deadline_ms);
        self.write(name, old_deadline_ms, Change::Put { value: value.into(), deadline_ms });
    }

    fn write(&mut self, name: &[u8], old_deadline_ms: Option<u64>, change: Change) -> Revision {
        self.revision += 1;
        if let Some(due_ms) = old_deadline_ms {
            self.deadlines.remove(&(due_ms, Bytes::copy_from_slice(name)));
            self.extra_bytes -= OVERHEAD_BYTES + name.len();
        }
        match change {
            Change::Put { value, deadline_ms } => {
                let record = Record { name, value: &value, revision: self.revision, deadline_ms };
                self.index_deadline(record);
                self.table.put(record);
            }
            Change::Remove => self.table.remove(name),
        }
        self.revision
    }

    fn index_deadline(&mut self, record: Record) {
        if let Some(due_ms) = record.deadline_ms {
            self.deadlines.insert((due_ms, Bytes::copy_from_slice(record.name)));
            self.extra_bytes += OVERHEAD_BYTES + record.name.len();
        }
    }

    fn keep_receipt(&mut self, client: u64, receipt: Receipt) {
        if self.receipts.is_empty() || receipt.deadline_ms < self.receipts_due_ms {
            self.receipts_due_ms = receipt.deadline_ms;
        }
        self.extra_bytes += receipt.weight();
        self.extra_bytes -= self.receipts.insert(client, receipt).map_or(0, |old| old.weight());
    }

    pub fn needs_sweep(&self, now_ms: u64) -> bool {
        self.deadlines.first().is_some_and(|&(due_ms, _)| due_ms <= now_ms)
            || (!self.receipts.is_empty() && self.receipts_due_ms < now_ms)
            || self.history.needs_sweep(now_ms)
            || self.topics.needs_sweep(now_ms)
    }

    /// Drops lapsed receipts, leases and messages, and as many expired names as `allowance` permits.
    pub fn sweep(&mut self, now_ms: u64, allowance: &mut usize) {
        while *allowance > 0
            && let Some((due_ms, name)) = self.deadlines.first().filter(|&&(due_ms, _)| due_ms <= now_ms).cloned()
        {
            self.expire(&name, due_ms, now_ms);
            *allowance -= 1;
        }
        self.history.sweep(now_ms);
        self.topics.sweep(now_ms);
        for (_, lapsed) in self.receipts.extract_if(.., |_, receipt| receipt.deadline_ms < now_ms) {
            self.extra_bytes -= lapsed.weight();
        }
        self.receipts_due_ms = self.receipts.values().map(|receipt| receipt.deadline_ms).min().unwrap_or(0);
    }

    /// Skips past any revision that a lost copy may have given out.
    pub fn skip_revisions(&mut self) {
        self.revision += 1 << 40;
        self.history = History::default();
        self.topics.renumber(self.revision);
    }

    /// The shelf in bounded parts. Pages are shared, not copied.
    pub fn contents(&self) -> impl Iterator<Item = Content> {
        let pages = chunks(self.table.pages().cloned(), Page::used_bytes).map(Content::Pages);
        let receipts = self.receipts.iter().map(|(&client, receipt)| (client, receipt.clone()));
        let receipts = chunks(receipts, |(_, receipt)| receipt.weight()).map(Content::Receipts);
        let feeds = self.history.contents().chain(self.topics.contents());
        pages.chain(receipts).chain(feeds).chain([Content::End { revision: self.revision }])
    }

    pub fn absorb(&mut self, content: &Content) {
        match content {
            Content::Pages(pages) => {
                for page in pages {
                    page.records().for_each(|record| self.index_deadline(record));
                    self.table.add_page(page.clone());
                }
            }
            Content::Receipts(receipts) => {
                receipts.iter().for_each(|(client, receipt)| self.keep_receipt(*client, receipt.clone()));
            }
            Content::End { revision } => self.revision = *revision,
            Content::Leases(leases) => {
                leases.iter().for_each(|(prefix, lease)| self.history.add_lease(prefix.clone(), lease.clone()));
            }
            Content::Changes(changes) => changes.iter().for_each(|change| self.history.record(change.clone())),
            Content::Topic(name, part) => self.topics.absorb(name, part),
        }
    }
}
