//! How the outcomes of a command's steps become its reply.

use std::collections::{BTreeMap, VecDeque};

use namering_client::{Entry, Error, Outcome, Rejection, Step};
use namering_common::op::{Op, Reply};
use namering_common::position::Position;

use super::names::{Plan, atomic};
use super::value::{Failure, MAX_REPLY_BYTES, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The value that the name had.
    Value,
    Values,
    /// OK, or null if a condition failed.
    Stored,
    /// How many steps wrote.
    Written,
    /// How many names existed.
    Found,
    Sum,
    Length,
    Type,
    HadExpiry,
    SecondsLeft,
    MillisecondsLeft,
}

pub type StepResult = Result<Outcome, Rejection>;

impl Shape {
    pub fn fetches(self) -> bool {
        matches!(self, Shape::Value | Shape::Values)
    }

    pub fn reply(self, mut results: impl Iterator<Item = StepResult>) -> Result<Value, Failure> {
        let value = |outcome: Outcome| outcome.before.and_then(|entry| entry.value).map_or(Value::Null, Value::Bulk);
        let mut only = || results.next().ok_or_else(Error::wrong_reply)?.map_err(Failure::from);
        Ok(match self {
            Shape::Value => value(only()?),
            Shape::Sum => Value::Integer(only()?.sum.unwrap_or_default()),
            Shape::Length => Value::Integer(only()?.before.map_or(0, |entry| entry.value_bytes.into())),
            Shape::Type => Value::Status(if only()?.before.is_some() { "string" } else { "none" }),
            Shape::HadExpiry => Value::Integer(only()?.before.is_some_and(|entry| entry.expiry.is_some()).into()),
            Shape::SecondsLeft => time_left(only()?.before, 1000),
            Shape::MillisecondsLeft => time_left(only()?.before, 1),
            Shape::Values => Value::Array(results.map(|result| result.map(value)).collect::<Result<_, _>>()?),
            Shape::Found => Value::Integer(count(results, |outcome| outcome.before.is_some())?),
            Shape::Written => Value::Integer(count(results, |outcome| outcome.written.is_some())?),
            Shape::Stored if count(results, |outcome| outcome.written.is_some())? > 0 => Value::OK,
            Shape::Stored => Value::Null,
        })
    }
}

fn count(results: impl Iterator<Item = StepResult>, counts: fn(&Outcome) -> bool) -> Result<i64, Rejection> {
    results.map(|result| result.map(|outcome| i64::from(counts(&outcome)))).sum()
}

fn time_left(entry: Option<Entry>, unit_ms: u64) -> Value {
    Value::Integer(match entry.map(|entry| entry.expiry) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => (deadline.left_ms.saturating_add(unit_ms / 2) / unit_ms).try_into().unwrap_or(i64::MAX),
    })
}

pub fn results_of_atomic(reply: Reply) -> Result<Vec<StepResult>, Error> {
    if let Reply::Atomic(Some(results)) = reply { Ok(results) } else { Err(Error::wrong_reply()) }
}

/// A command on several names: one atomic operation for each position, gathered into one reply.
pub struct Spread {
    shape: Shape,
    /// For each operation that is not yet answered, where its results belong.
    places: VecDeque<Vec<usize>>,
    results: Vec<StepResult>,
    error: Option<Error>,
    pub gathered_bytes: usize,
}

impl Spread {
    pub fn new(Plan { steps, shape }: Plan) -> Result<(Spread, Vec<(Position, Op)>), Rejection> {
        let results = vec![Ok(Outcome::default()); steps.len()];
        let mut groups: BTreeMap<Position, (Vec<usize>, Vec<Step>)> = BTreeMap::new();
        for (place, step) in steps.into_iter().enumerate() {
            groups.entry(Position::of(&step.name)).or_default().extend([(place, step)]);
        }
        if shape == Shape::Stored && groups.len() > 1 {
            return Err(Rejection::CrossPosition);
        }
        let (places, ops): (_, Vec<_>) = groups.into_values().map(|(places, steps)| (places, atomic(steps))).unzip();
        // So that a bad name refuses the whole command, not only its own position's part.
        ops.iter().try_for_each(|(position, op)| op.check(*position))?;
        let gathered_bytes = size_of_val(&results[..]);
        Ok((Spread { shape, places, results, error: None, gathered_bytes }, ops))
    }

    /// Takes the answer to the next operation, and gives the reply after the last.
    pub fn absorb(&mut self, answer: Result<Reply, Error>) -> Option<Result<Value, Failure>> {
        let places = self.places.pop_front().unwrap_or_default();
        let bytes = answer.as_ref().map_or(0, Reply::weight);
        match answer.and_then(results_of_atomic) {
            Ok(_) if self.gathered_bytes > MAX_REPLY_BYTES => {}
            Ok(results) => {
                self.gathered_bytes += bytes;
                places.into_iter().zip(results).for_each(|(place, result)| self.results[place] = result);
            }
            Err(error) if self.error.as_ref().is_none_or(|first| !first.may_have_applied()) => self.error = Some(error),
            Err(_) => {}
        }
        self.places.is_empty().then(|| self.reply())
    }

    fn reply(&mut self) -> Result<Value, Failure> {
        let wrote = self.results.iter().flatten().any(|outcome| outcome.written.is_some());
        let rejected = || self.results.iter().find_map(|result| Some(result.as_ref().err()?.clone().into()));
        match self.error.take().or_else(rejected) {
            Some(error) if wrote && !error.may_have_applied() => {
                Err(Error::OutcomeUnknown(format!("only some of the names were written, because {error}")).into())
            }
            Some(error) => Err(error.into()),
            None if self.gathered_bytes > MAX_REPLY_BYTES => Err(Failure::reply_too_large("ask for fewer names")),
            None => self.shape.reply(self.results.drain(..)),
        }
    }
}

#[cfg(test)]
mod tests {
    use namering_client::Action;

    use super::*;

    #[test]
    fn a_delete_that_reached_only_some_positions_does_not_pass_for_one_that_did_nothing() {
        let unavailable = Error::Unavailable("no leader".into());
        for (written, is_plain_refusal) in [(None, true), (Some(1), false)] {
            let steps = ["1", "2"].into_iter().map(|name| Step::new(name, Action::Delete)).collect();
            let (mut spread, _) = Spread::new(Plan { steps, shape: Shape::Written }).unwrap();
            assert_eq!(spread.absorb(Err(unavailable.clone())), None);
            let reply = spread.absorb(Ok(Reply::Atomic(Some(vec![Ok(Outcome { written, ..Outcome::default() })]))));
            assert_eq!(reply.unwrap().unwrap_err() == unavailable.clone().into(), is_plain_refusal);
        }
    }
}
