//! MULTI and EXEC: queued commands, run as one atomic operation.

use std::ops::Range;

use namering_client::{Error, Rejection};
use namering_common::limits::MAX_OP_BYTES;
use namering_common::op::{OVERHEAD_BYTES, Op, Reply};
use namering_common::position::Position;

use super::commands::{Command, Run};
use super::handshake::Caller;
use super::names::atomic;
use super::request::Words;
use super::shape::{Shape, results_of_atomic};
use super::value::{Failure, MAX_REPLY_BYTES, Value};

#[derive(Default)]
pub struct Transaction {
    queued: Vec<Queued>,
    pub held_bytes: usize,
    /// A command could not be queued, so none may run.
    pub spoiled: bool,
}

struct Queued {
    command: &'static Command,
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

/// The reply to EXEC, less what the ring has yet to say.
pub struct Outline(Vec<Part>);

enum Part {
    Known(Value),
    Steps(Shape, usize),
}

impl Transaction {
    pub fn queue(&mut self, command: &'static Command, words: Words) -> Result<Value, Failure> {
        if !matches!(command.run, Run::Get | Run::Names(_) | Run::Here(_)) {
            return Err(Failure::new(format_args!("Command '{}' not allowed inside a transaction", command.name)));
        }
        let bytes = words.bytes.len() + size_of_val(words.spans) + OVERHEAD_BYTES;
        if self.held_bytes + bytes > 2 * MAX_OP_BYTES {
            return Err(Rejection::BatchTooLarge.into());
        }
        self.held_bytes += bytes;
        self.queued.push(Queued { command, bytes: words.bytes.to_vec(), spans: words.spans.to_vec() });
        Ok(Value::Status("QUEUED"))
    }

    pub fn exec(self, caller: &mut Caller) -> Result<(Outline, (Position, Op)), Failure> {
        if self.spoiled {
            return Err(Failure::coded("EXECABORT", "Transaction discarded because of previous errors."));
        }
        let (mut parts, mut steps, mut reply_bytes) = (Vec::new(), Vec::new(), 0);
        for Queued { command, bytes, spans } in &self.queued {
            let words = Words { bytes, spans };
            let part = match command.run {
                Run::Here(answer) => answer(caller, words).map(Part::Known),
                _ => command.plan(words).map(|plan| {
                    let part = Part::Steps(plan.shape, plan.steps.len());
                    steps.extend(plan.steps);
                    part
                }),
            };
            let part = part.unwrap_or_else(|failure| Part::Known(Value::Error(failure)));
            reply_bytes += part.weight();
            if reply_bytes > MAX_REPLY_BYTES {
                return Err(Failure::reply_too_large("queue fewer commands"));
            }
            parts.push(part);
        }
        Ok((Outline(parts), atomic(steps)))
    }
}

impl Part {
    fn weight(&self) -> usize {
        if let Part::Known(value) = self { value.weight() } else { size_of::<Part>() }
    }
}

impl Outline {
    pub fn weight(&self) -> usize {
        self.0.iter().map(Part::weight).sum()
    }

    pub fn fill(&mut self, answer: Result<Reply, Error>) -> Result<Value, Failure> {
        let mut results = results_of_atomic(answer?)?.into_iter();
        let replies = self.0.drain(..).map(|part| match part {
            Part::Known(value) => value,
            // Collected first, because a shape stops reading at a rejection.
            Part::Steps(shape, count) => shape.reply(Vec::from_iter(results.by_ref().take(count)).into_iter()).into(),
        });
        Ok(Value::Array(replies.collect()))
    }
}
