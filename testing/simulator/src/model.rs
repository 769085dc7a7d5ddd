//! What one position would answer if it were a single map on a single machine. It shares no code with the server.
//!
//! A client cannot tell just when a name expired, so the model keeps every state that fits the replies so far.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use namering_common::op::{Action, Condition, Entry, Expiry, Op, Outcome, Reply, Revision, Step};

/// The true time moves in ticks, and a message may cross several machines within one.
const TICK_SLACK_MS: u64 = 10;

#[derive(Clone, Debug)]
pub struct Call {
    pub op: Op,
    /// `None` if the outcome is unknown.
    pub reply: Option<Reply>,
    pub called_ms: u64,
    pub returned_ms: u64,
    pub skew_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Names {
    records: BTreeMap<Bytes, Record>,
    last_revision: Revision,
    /// The true time is at least this, or some name expired early.
    earliest_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Record {
    value: i64,
    /// `None` until a client has seen it.
    revision: Option<Revision>,
    /// The true times from which it may, and must, be gone.
    expiry_ms: Option<(u64, u64)>,
}

fn number(value: &[u8]) -> Option<i64> {
    str::from_utf8(value).ok()?.parse().ok()
}

fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

impl porcupine_rs::Model for Names {
    type State = BTreeSet<Names>;
    type Op = Call;
    type Metadata = ();

    fn init() -> BTreeSet<Names> {
        BTreeSet::from([Names::default()])
    }

    fn step(states: &BTreeSet<Names>, call: &Call) -> (bool, BTreeSet<Names>) {
        let aged = states.iter().flat_map(|state| state.aged(call));
        let next: BTreeSet<_> = aged.filter_map(|mut state| state.apply(call).map(|()| state)).collect();
        (!next.is_empty(), next)
    }
}

impl Names {
    /// Each way in which names may have expired by the time that `call` takes effect.
    fn aged(&self, call: &Call) -> Vec<Names> {
        let mut states = vec![self.clone()];
        for (name, record) in &self.records {
            let Some((may_ms, must_ms)) = record.expiry_ms else { continue };
            let mut expired = states.clone();
            for state in &mut expired {
                state.records.remove(name);
                state.earliest_ms = state.earliest_ms.max(may_ms);
            }
            states.retain(|_| call.called_ms < must_ms);
            states.extend(expired);
        }
        states.retain(|state| state.earliest_ms <= call.returned_ms);
        // A bound that has passed rules nothing out, and would only keep equal states apart.
        states.iter_mut().filter(|state| state.earliest_ms <= call.called_ms).for_each(|state| state.earliest_ms = 0);
        states
    }

    /// `None` if this state could not have given the reply.
    fn apply(&mut self, call: &Call) -> Option<()> {
        match (&call.op, &call.reply) {
            (Op::Step(step), None) => self.run(step, None, call),
            (Op::Step(step), Some(Reply::Step(Ok(outcome)))) => self.run(step, Some(outcome), call),
            (Op::Atomic { guards, .. }, reply) if !guards.iter().all(|(name, when)| self.holds(name, when)) => {
                require(matches!(reply, None | Some(Reply::Atomic(None))))
            }
            (Op::Atomic { steps, .. }, None) => steps.iter().try_for_each(|step| self.run(step, None, call)),
            (Op::Atomic { steps, .. }, Some(Reply::Atomic(Some(outcomes)))) if steps.len() == outcomes.len() => steps
                .iter()
                .zip(outcomes)
                .try_for_each(|(step, outcome)| self.run(step, Some(outcome.as_ref().ok()?), call)),
            (Op::Scan { .. }, None) => Some(()),
            (Op::Scan { prefix, .. }, Some(Reply::Scan { entries, more: false })) => {
                let names = self.records.keys().filter(|name| name.starts_with(prefix));
                require(names.eq(entries.iter().map(|(name, _)| name)))?;
                entries.iter().try_for_each(|(name, entry)| self.observe(name, Some(entry)))
            }
            _ => None,
        }
    }

    fn holds(&self, name: &Bytes, when: &Condition) -> bool {
        match (when, self.records.get(name)) {
            (Condition::Always, _) | (Condition::Absent, None) | (Condition::Present, Some(_)) => true,
            (Condition::Revision(revision), Some(record)) => record.revision == Some(*revision),
            (Condition::Value(value), Some(record)) => number(value) == Some(record.value),
            _ => false,
        }
    }

    fn observe(&mut self, name: &Bytes, seen: Option<&Entry>) -> Option<()> {
        match (self.records.get_mut(name), seen) {
            (Some(record), Some(entry)) => require(
                *record.revision.get_or_insert(entry.revision) == entry.revision
                    && entry.value.as_ref().is_none_or(|value| number(value) == Some(record.value))
                    && entry.expiry.is_some() == record.expiry_ms.is_some(),
            ),
            (record, seen) => require(record.is_none() && seen.is_none()),
        }
    }

    fn run(&mut self, step: &Step, outcome: Option<&Outcome>, call: &Call) -> Option<()> {
        if let Some(outcome) = outcome {
            self.observe(&step.name, outcome.before.as_ref())?;
        }
        let (old, revision) = (self.records.get(&step.name).copied(), outcome.and_then(|outcome| outcome.written));
        let expiry_ms = |expiry| match expiry {
            Expiry::AfterMs(life_ms) => {
                // One server's clock sets the deadline, and another's may find that it has passed.
                let slack_ms = 2 * call.skew_ms + TICK_SLACK_MS;
                Some((
                    (call.called_ms + life_ms).saturating_sub(slack_ms),
                    call.returned_ms.saturating_add(life_ms + slack_ms),
                ))
            }
            Expiry::Never => None,
            Expiry::Keep => old.and_then(|old| old.expiry_ms),
            Expiry::AtMs(_) => unreachable!("the workload gives no dates"),
        };
        let record = |value, expiry| Some(Record { value, revision, expiry_ms: expiry_ms(expiry) });
        let new = match (&step.action, old) {
            _ if !self.holds(&step.name, &step.when) => return require(revision.is_none()),
            (Action::Read, _) | (Action::Delete | Action::Expire(_), None) => return require(revision.is_none()),
            (Action::Delete, Some(_)) => None,
            (Action::Put(value, expiry), _) => record(number(value)?, *expiry),
            (Action::Expire(expiry), Some(old)) => record(old.value, *expiry),
            (Action::Increment(by), _) => {
                let sum = old.map_or(0, |old| old.value) + by;
                require(outcome.is_none_or(|outcome| outcome.sum == Some(sum)))?;
                record(sum, Expiry::Keep)
            }
        };
        if outcome.is_some() {
            self.last_revision = revision.filter(|&revision| revision > self.last_revision)?;
        }
        match new {
            Some(new) => self.records.insert(step.name.clone(), new),
            None => self.records.remove(&step.name),
        };
        Some(())
    }
}
