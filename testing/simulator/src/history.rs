//! What the clients asked and were told, and whether some order of events explains it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use namering_client::{Answer, Client, Error};
use namering_common::op::{Op, Reply, Revision};
use namering_common::position::Position;
use porcupine_rs::{CheckResult, Operation};

use crate::host::true_ms;
use crate::model::{Call, Names};

const JUDGING_WAIT: Duration = Duration::from_secs(120);

/// An instant. `order` tells apart those that fall in one millisecond.
#[derive(Clone, Copy)]
pub struct Instant {
    order: i64,
    ms: u64,
}

pub struct History {
    skew_ms: u64,
    last_order: Cell<i64>,
    positions: RefCell<BTreeMap<Position, Vec<Operation<Names>>>>,
    errors: Cell<usize>,
}

impl History {
    /// No server's clock is further than `skew_ms` from the true time.
    pub fn new(skew_ms: u64) -> History {
        History { skew_ms, last_order: Cell::new(0), positions: RefCell::default(), errors: Cell::new(0) }
    }

    pub fn now(&self) -> Instant {
        self.last_order.update(|order| order + 1);
        Instant { order: self.last_order.get(), ms: true_ms() }
    }

    /// Runs `op`. If it is refused as not applied, it stays out of the history, so any trace of it is a failure.
    pub async fn record(&self, client: &Client, position: Position, op: Op) -> Result<Answer<Reply>, Error> {
        let call = self.now();
        let result = async { client.submit(position, op.clone()).await?.await }.await;
        tracing::debug!(called_ms = call.ms, %position, "{op:?}: {result:?}");
        match &result {
            Ok(answer) => self.add(position, op, call, Some(answer.value.clone())),
            Err(error) if error.may_have_applied() => self.add(position, op, call, None),
            Err(_) => {}
        }
        self.errors.update(|errors| errors + usize::from(result.is_err()));
        result
    }

    /// Adds an operation that ends now. One with no reply may take effect at any later time, or never.
    pub fn add(&self, position: Position, op: Op, call: Instant, reply: Option<Reply>) {
        let end = if reply.is_some() { self.now() } else { Instant { order: i64::MAX, ms: u64::MAX } };
        let op = Call { op, reply, called_ms: call.ms, returned_ms: end.ms, skew_ms: self.skew_ms };
        let operation =
            Operation { client_id: None, call_time: call.order, return_time: end.order, op, metadata: None };
        self.positions.borrow_mut().entry(position).or_default().push(operation);
    }

    /// The revisions of the acknowledged writes to `name`.
    pub fn revisions_written(&self, name: &[u8]) -> Vec<Revision> {
        let positions = self.positions.borrow();
        let calls = positions.get(&Position::of(name)).into_iter().flatten().map(|operation| &operation.op);
        let outcomes = calls.flat_map(|call| match (&call.op, &call.reply) {
            (Op::Step(step), Some(Reply::Step(outcome))) => vec![(step, outcome)],
            (Op::Atomic { steps, .. }, Some(Reply::Atomic(Some(outcomes)))) => steps.iter().zip(outcomes).collect(),
            _ => Vec::new(),
        });
        outcomes
            .filter(|(step, _)| step.name == name)
            .filter_map(|(_, outcome)| outcome.as_ref().ok()?.written)
            .collect()
    }

    pub fn judge(&self) -> String {
        let (mut digest, mut operations) = (DefaultHasher::new(), 0);
        for (position, history) in self.positions.borrow().iter() {
            let verdict = porcupine_rs::check_operations_timeout(history, JUDGING_WAIT);
            assert!(verdict != CheckResult::Unknown, "the history of position {position} is too hard to judge");
            assert!(verdict == CheckResult::Ok, "position {position} is not linearizable: {:?}", first_misfit(history));
            history.iter().for_each(|operation| (operation.op.called_ms, operation.return_time).hash(&mut digest));
            operations += history.len();
        }
        format!("{operations} operations, {} errors, digest {:016x}", self.errors.get(), digest.finish())
    }
}

/// The reply with which `history`, which is in the order of its replies, stops making sense.
fn first_misfit(history: &[Operation<Names>]) -> &Call {
    let fits_until = |last: &&Operation<Names>| {
        let mut so_far: Vec<_> = history.iter().filter(|other| other.call_time < last.return_time).cloned().collect();
        for open in so_far.iter_mut().filter(|other| other.return_time > last.return_time) {
            (open.return_time, open.op.reply, open.op.returned_ms) = (i64::MAX, None, u64::MAX);
        }
        porcupine_rs::check_operations(&so_far)
    };
    let answered: Vec<_> = history.iter().filter(|operation| operation.op.reply.is_some()).collect();
    &answered[answered.partition_point(fits_until).min(answered.len() - 1)].op
}
