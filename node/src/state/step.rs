//! What one step does to one name.

use std::borrow::Cow;

use bytes::Bytes;
use namering_common::op::{Action, Condition, Deadline, Entry, Expiry, Outcome, Rejection, Step};
use namering_common::watch::ChangeKind;

use super::page::Record;

/// The outside facts that a log entry brings with it.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now_ms: u64,
    pub memory_full: bool,
}

pub enum Change<'a> {
    Put { value: Cow<'a, [u8]>, deadline_ms: Option<u64> },
    Remove,
}

impl Change<'_> {
    pub fn value(&self) -> Option<&[u8]> {
        match self {
            Change::Put { value, .. } => Some(value),
            Change::Remove => None,
        }
    }
}

pub fn kind_of(step: &Step, outcome: &Outcome, change: &Change) -> ChangeKind {
    match (change, &step.action) {
        (Change::Remove, Action::Delete) => ChangeKind::Deleted,
        (Change::Remove, _) => ChangeKind::Expired,
        (Change::Put { .. }, Action::Expire(_)) => ChangeKind::Renewed,
        (Change::Put { .. }, _) if outcome.before.is_some() => ChangeKind::Updated,
        (Change::Put { .. }, _) => ChangeKind::Created,
    }
}

pub fn describe(record: Record, with_value: bool, now_ms: u64) -> Entry {
    Entry {
        value: with_value.then(|| Bytes::copy_from_slice(record.value)),
        value_bytes: record.value.len() as u32,
        revision: record.revision,
        expiry: record.deadline_ms.map(|at_ms| Deadline { at_ms, left_ms: at_ms.saturating_sub(now_ms) }),
    }
}

pub fn holds(condition: &Condition, live: Option<Record>) -> bool {
    match condition {
        Condition::Always => true,
        Condition::Absent => live.is_none(),
        Condition::Present => live.is_some(),
        Condition::Revision(revision) => live.is_some_and(|record| record.revision == *revision),
        Condition::Value(value) => live.is_some_and(|record| record.value == value),
    }
}

/// The outcome of `step`, less the revision that its change will get.
pub fn decide<'a>(
    step: &'a Step,
    live: Option<Record>,
    Moment { now_ms, memory_full }: Moment,
) -> Result<(Outcome, Option<Change<'a>>), Rejection> {
    let mut outcome = Outcome { before: live.map(|record| describe(record, step.fetch, now_ms)), ..Outcome::default() };
    let put = |value: Cow<'a, [u8]>, expiry| {
        let deadline_ms = match expiry {
            Expiry::Never => None,
            Expiry::Keep => live.and_then(|record| record.deadline_ms),
            Expiry::AfterMs(life_ms) => Some(now_ms.saturating_add(life_ms)),
            Expiry::AtMs(at_ms) => Some(at_ms),
        };
        match deadline_ms {
            Some(due_ms) if due_ms <= now_ms => Ok(Some(Change::Remove)),
            // What takes no more room is allowed, so that services can go on renewing their names.
            _ if memory_full && live.is_none_or(|record| record.value.len() < value.len()) => {
                Err(Rejection::MemoryFull)
            }
            _ => Ok(Some(Change::Put { value, deadline_ms })),
        }
    };
    let change = match (&step.action, live) {
        _ if !holds(&step.when, live) => None,
        (Action::Read, _) | (Action::Delete | Action::Expire(_), None) => None,
        (Action::Put(value, expiry), _) => put(value.as_ref().into(), *expiry)?,
        (Action::Delete, Some(_)) => Some(Change::Remove),
        (Action::Expire(expiry), Some(record)) => put(record.value.to_vec().into(), *expiry)?,
        (Action::Increment(by), _) => {
            let number = live.map_or(Ok(0), |record| whole_number(record.value).ok_or(Rejection::NotANumber))?;
            let sum = number.checked_add(*by).ok_or(Rejection::Overflow)?;
            outcome.sum = Some(sum);
            put(sum.to_string().into_bytes().into(), Expiry::Keep)?
        }
    };
    Ok((outcome, change))
}

/// Accepts a number only as it would be printed: no plus sign, padding or spaces.
pub fn whole_number(bytes: &[u8]) -> Option<i64> {
    let plain = bytes.len() <= "-9223372036854775808".len()
        && matches!(bytes, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    plain.then(|| str::from_utf8(bytes).ok()?.parse().ok())?
}
