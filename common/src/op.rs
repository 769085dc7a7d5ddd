//! Operations on one position, and their results.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::bounded;
use crate::limits::{MAX_NAME_BYTES, MAX_OP_BYTES, MAX_VALUE_BYTES, MAX_WATCHED_PREFIXES};
use crate::position::Position;
use crate::topic::{TopicOp, TopicRejection, TopicReply};
use crate::watch::Change;

/// Grows with every write to a position, so it only grows for each name in it.
pub type Revision = u64;

/// What an operation or result is taken to weigh besides its names and values.
pub const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    Step(Step),
    /// Runs every step, with nothing in between, if every guard holds; otherwise none.
    Atomic {
        #[serde(deserialize_with = "bounded::steps")]
        guards: Vec<(Bytes, Condition)>,
        #[serde(deserialize_with = "bounded::steps")]
        steps: Vec<Step>,
    },
    /// Up to `limit` names that start with `prefix` and sort after `after`.
    Scan {
        prefix: Bytes,
        after: Option<Bytes>,
        limit: u32,
        values: bool,
    },
    /// The number of names in the position.
    Count,
    /// Has the position keep its changes under `prefix` for the length of a lease.
    Watch {
        prefix: Bytes,
    },
    Changes {
        prefix: Bytes,
        after: Revision,
    },
    Topic(Bytes, TopicOp),
    /// Describes the position's topics.
    Topics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: Bytes,
    pub when: Condition,
    pub action: Action,
    /// Whether to return the value that the name had before.
    pub fetch: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    Always,
    Absent,
    Present,
    Revision(Revision),
    Value(Bytes),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Read,
    Put(Bytes, Expiry),
    Delete,
    /// Adds to a decimal value; an absent name counts as 0.
    Increment(i64),
    /// Changes when an existing name expires.
    Expire(Expiry),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expiry {
    Never,
    /// Whatever the name has now.
    Keep,
    AfterMs(u64),
    /// Milliseconds since the Unix epoch.
    AtMs(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Step(Result<Outcome, Rejection>),
    /// `None` if a guard failed.
    Atomic(Option<Vec<Result<Outcome, Rejection>>>),
    Scan {
        entries: Vec<(Bytes, Entry)>,
        more: bool,
    },
    Count(u64),
    Rejected(Rejection),
    /// All that were asked for, up to the revision `through`.
    Changes {
        changes: Vec<Change>,
        through: Revision,
    },
    /// Some of the changes that were asked for are no longer kept.
    Missed,
    Topic(TopicReply),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The revision of the write, or `None` if nothing was written.
    pub written: Option<Revision>,
    /// The name as the step found it.
    pub before: Option<Entry>,
    /// The result of an increment.
    pub sum: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Present if it was asked for.
    pub value: Option<Bytes>,
    pub value_bytes: u32,
    pub revision: Revision,
    pub expiry: Option<Deadline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    /// Milliseconds since the Unix epoch.
    pub at_ms: u64,
    pub left_ms: u64,
}

/// Why an operation changed nothing. Trying it again unchanged will not help.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error("the name has {0} bytes, and the limit is {MAX_NAME_BYTES} (1 KiB)")]
    NameTooLong(usize),
    #[error("the value has {0} bytes, and the limit is {MAX_VALUE_BYTES} (1 MiB)")]
    ValueTooLong(usize),
    #[error("the batch or its result is over the limit of {MAX_OP_BYTES} bytes (4 MiB)")]
    BatchTooLarge,
    #[error("the names of an atomic batch must share a position; give them the same {{tag}}")]
    CrossPosition,
    #[error("the value is not a whole number of 64 bits")]
    NotANumber,
    #[error("the sum does not fit in 64 bits")]
    Overflow,
    #[error("a server of this arc is at its memory limit; delete names or raise --max-memory")]
    MemoryFull,
    #[error("the limit of {MAX_WATCHED_PREFIXES} watched prefixes is reached; watch a shorter prefix that is shared")]
    TooManyWatches,
    #[error(transparent)]
    Topic(#[from] TopicRejection),
}

impl Step {
    /// An unconditional step that returns no value.
    pub fn new(name: impl Into<Bytes>, action: Action) -> Step {
        Step { name: name.into(), when: Condition::Always, action, fetch: false }
    }

    pub fn when(self, when: Condition) -> Step {
        Step { when, ..self }
    }

    pub fn fetching(self) -> Step {
        Step { fetch: true, ..self }
    }

    /// The value that the step puts, if any.
    pub fn value(&self) -> &[u8] {
        match &self.action {
            Action::Put(value, _) => value,
            _ => &[],
        }
    }
}

impl Condition {
    fn value(&self) -> &[u8] {
        match self {
            Condition::Value(value) => value,
            _ => &[],
        }
    }
}

/// Checks a name and value against the size limits.
pub fn check_sizes(name: &[u8], value: &[u8]) -> Result<(), Rejection> {
    if name.len() > MAX_NAME_BYTES {
        Err(Rejection::NameTooLong(name.len()))
    } else if value.len() > MAX_VALUE_BYTES {
        Err(Rejection::ValueTooLong(value.len()))
    } else {
        Ok(())
    }
}

impl Op {
    pub fn steps(&self) -> &[Step] {
        match self {
            Op::Step(step) => std::slice::from_ref(step),
            Op::Atomic { steps, .. } => steps,
            _ => &[],
        }
    }

    fn guards(&self) -> &[(Bytes, Condition)] {
        match self {
            Op::Atomic { guards, .. } => guards,
            _ => &[],
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Bytes> {
        let guarded = self.guards().iter().map(|(name, _)| name);
        self.steps().iter().map(|step| &step.name).chain(guarded)
    }

    pub fn writes(&self) -> bool {
        match self {
            Op::Watch { .. } => true,
            Op::Topic(_, op) => op.writes(),
            _ => self.steps().iter().any(|step| step.action != Action::Read),
        }
    }

    /// An upper bound on the encoded size.
    pub fn weight(&self) -> usize {
        let steps = self.steps().iter().map(|step| step.name.len() + step.value().len() + step.when.value().len());
        let guards = self.guards().iter().map(|(name, when)| name.len() + when.value().len());
        let bounds = match self {
            Op::Scan { prefix, after, .. } => prefix.len() + after.as_ref().map_or(0, Bytes::len),
            Op::Watch { prefix } | Op::Changes { prefix, .. } => prefix.len(),
            Op::Topic(topic, op) => topic.len() + op.weight(),
            _ => 0,
        };
        steps.chain(guards).map(|bytes| bytes + OVERHEAD_BYTES).sum::<usize>().max(bounds + OVERHEAD_BYTES)
    }

    /// Checks that the operation is within the limits and belongs at `position`.
    pub fn check(&self, position: Position) -> Result<(), Rejection> {
        self.steps().iter().try_for_each(|step| check_sizes(&step.name, step.value()))?;
        match self {
            Op::Watch { prefix } => check_sizes(prefix, &[])?,
            Op::Topic(topic, _) if Position::of(topic) != position => return Err(Rejection::CrossPosition),
            Op::Topic(topic, op) => check_sizes(topic, &[]).and_then(|()| Ok(op.check()?))?,
            _ => {}
        }
        if self.weight() > MAX_OP_BYTES {
            Err(Rejection::BatchTooLarge)
        } else if self.names().any(|name| Position::of(name) != position) {
            Err(Rejection::CrossPosition)
        } else {
            Ok(())
        }
    }
}

impl Entry {
    pub fn weight(&self) -> usize {
        OVERHEAD_BYTES + self.value.as_ref().map_or(0, Bytes::len)
    }
}

impl Reply {
    /// False if `op` looked for changes or messages and there are none.
    pub fn is_news_for(&self, op: &Op) -> bool {
        match (self, op) {
            (Reply::Changes { changes, .. }, _) => !changes.is_empty(),
            (Reply::Topic(TopicReply::Messages { first, runs }), Op::Topic(_, TopicOp::Read { from, .. })) => {
                first > from || !runs.is_empty()
            }
            _ => true,
        }
    }

    /// An upper bound on the encoded size.
    pub fn weight(&self) -> usize {
        let of_step = |result: &Result<Outcome, Rejection>| match result {
            Ok(Outcome { before: Some(entry), .. }) => entry.weight(),
            _ => OVERHEAD_BYTES,
        };
        match self {
            Reply::Step(result) => of_step(result),
            Reply::Atomic(Some(results)) => OVERHEAD_BYTES + results.iter().map(of_step).sum::<usize>(),
            Reply::Scan { entries, .. } => {
                OVERHEAD_BYTES + entries.iter().map(|(name, entry)| name.len() + entry.weight()).sum::<usize>()
            }
            Reply::Changes { changes, .. } => OVERHEAD_BYTES + changes.iter().map(Change::weight).sum::<usize>(),
            Reply::Topic(reply) => OVERHEAD_BYTES + reply.weight(),
            Reply::Atomic(None) | Reply::Count(_) | Reply::Rejected(_) | Reply::Missed => OVERHEAD_BYTES,
        }
    }
}
