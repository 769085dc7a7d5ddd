//! The commands of one connection that are not yet answered, in the order in which they came.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use namering_client::{Client, Error, Pending, Step};
use namering_common::op::{Op, Reply};
use namering_common::position::Position;

use super::channels::reply_to_publish;
use super::names::Plan;
use super::shape::{Shape, Spread};
use super::transaction::Outline;
use super::value::{Failure, Output, Protocol, Value};

const MAX_COMMANDS: usize = 1024;
const MAX_BYTES: usize = 4 << 20;
/// Each operation in the ring takes one of these.
const FLIGHT_SLOTS: usize = 1024;
/// The size of a value is not known until it arrives, so fewer of those may be on their way.
const SLOTS_PER_FETCH: usize = 16;

/// A command over many positions. It runs after all earlier commands, and before all later ones.
pub type Job = BoxFuture<'static, Result<Value, Failure>>;

/// What a command's reply waits for.
pub enum Due {
    Ready(Value),
    /// Later replies use this protocol.
    Switch(Protocol),
    Step(Shape),
    Spread(Box<Spread>),
    Exec(Outline),
    Publish,
    Job(Job),
}

#[derive(Default)]
pub struct Backlog {
    /// Each with the memory that it is taken to hold.
    due: VecDeque<(Due, usize)>,
    bytes: usize,
    /// The operations of `due`, in the same order: first those in flight, then the others.
    flying: VecDeque<(Result<Pending, Error>, usize)>,
    unsent: VecDeque<(Position, Op)>,
    slots_taken: usize,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.unsent.is_empty()
            && self.due.len() < MAX_COMMANDS
            && self.bytes < MAX_BYTES
            && !matches!(self.due.back(), Some((Due::Job(_), _)))
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes + if let Some((Due::Spread(spread), _)) = self.due.front() { spread.gathered_bytes } else { 0 }
    }

    pub fn push(&mut self, due: Due, ops: impl IntoIterator<Item = (Position, Op)>) {
        let mut bytes = match &due {
            Due::Ready(value) => value.weight(),
            Due::Exec(outline) => outline.weight(),
            _ => 0,
        };
        self.unsent.extend(ops.into_iter().inspect(|(_, op)| bytes += op.weight()));
        self.bytes += bytes;
        self.due.push_back((due, bytes));
    }

    pub fn push_step(&mut self, step: Step, shape: Shape) {
        self.push(Due::Step(shape), [(Position::of(&step.name), Op::Step(step))]);
    }

    pub fn push_plan(&mut self, mut plan: Plan) -> Result<(), Failure> {
        if plan.steps.len() == 1 {
            self.push_step(plan.steps.swap_remove(0), plan.shape);
        } else {
            let (spread, ops) = Spread::new(plan)?;
            self.push(Due::Spread(Box::new(spread)), ops);
        }
        Ok(())
    }

    pub fn can_submit(&self) -> bool {
        !self.unsent.is_empty() && self.slots_taken < FLIGHT_SLOTS
    }

    /// Gives the ring as many operations as may be in flight. It waits for no answer.
    pub async fn submit(&mut self, client: &Result<Client, Error>) {
        while self.can_submit()
            && let Some((position, op)) = self.unsent.pop_front()
        {
            let fetches = op.steps().iter().filter(|step| step.fetch).take(4).count();
            let slots = (fetches * SLOTS_PER_FETCH).max(1);
            let pending = match client {
                Ok(client) => client.submit(position, op).await,
                Err(error) => Err(error.clone()),
            };
            self.slots_taken += slots;
            self.flying.push_back((pending, slots));
        }
    }

    /// Writes every reply whose turn has come. Ready once none is owed.
    pub fn poll_replies(&mut self, context: &mut Context<'_>, output: &mut Output) -> Poll<()> {
        while let Some((due, bytes)) = self.due.front_mut() {
            let mut next_answer = |context: &mut Context<'_>| {
                let Some((pending, slots)) = self.flying.front_mut() else { return Poll::Pending };
                let answer = match pending {
                    Ok(pending) => ready!(pending.poll_unpin(context)).map(|answer| answer.value),
                    Err(error) => Err(error.clone()),
                };
                self.slots_taken -= *slots;
                self.flying.pop_front();
                Poll::Ready(answer)
            };
            match due {
                Due::Ready(value) => output.put(value),
                Due::Switch(protocol) => output.protocol = *protocol,
                Due::Step(shape) => output.put(&reply_to_step(*shape, ready!(next_answer(context))).into()),
                Due::Exec(outline) => output.put(&outline.fill(ready!(next_answer(context))).into()),
                Due::Publish => output.put(&reply_to_publish(ready!(next_answer(context))).into()),
                Due::Job(job) => output.put(&ready!(job.poll_unpin(context)).into()),
                Due::Spread(spread) => match spread.absorb(ready!(next_answer(context))) {
                    Some(reply) => output.put(&reply.into()),
                    None => continue,
                },
            }
            self.bytes -= *bytes;
            self.due.pop_front();
        }
        Poll::Ready(())
    }
}

fn reply_to_step(shape: Shape, answer: Result<Reply, Error>) -> Result<Value, Failure> {
    let Reply::Step(result) = answer? else { return Err(Error::wrong_reply().into()) };
    shape.reply(std::iter::once(result))
}
