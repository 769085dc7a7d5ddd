//! The rules of the state machine, with time as an argument.

mod names;
mod topics;
mod watches;

use bytes::Bytes;
use namering_common::codec;
use namering_common::message::{Batch, Ticket};
use namering_common::op::{Action, Expiry, Op, Outcome, Reply, Step};
use namering_common::position::{Position, Range};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Applied, Command, HandOff, Image, Machine, Packed, Piece, chunks};

/// Every name in these tests has this tag.
fn home() -> Position {
    Position::of(b"{t}")
}

fn over_the_wire<T: Serialize + DeserializeOwned>(value: &T) -> T {
    codec::decode(&codec::encode(value)).unwrap()
}

fn put(name: &'static str, value: impl Into<Bytes>, expiry: Expiry) -> Step {
    Step::new(name, Action::Put(value.into(), expiry))
}

/// A group that holds the whole ring, and one client of it.
struct Group {
    machine: Machine,
    now_ms: u64,
    memory_full: bool,
    tickets: u64,
    hand_offs: u64,
}

impl Group {
    fn new() -> Group {
        let mut machine = Machine::default();
        machine.apply(&Command::HandOff { number: 1, step: HandOff::Claim(Range::WHOLE) }).unwrap();
        Group { machine, now_ms: 1000, memory_full: false, tickets: 0, hand_offs: 1 }
    }

    fn run_at(&mut self, position: Position, op: Op) -> Reply {
        let ticket =
            Some(Ticket { client: 1, sequence: self.tickets, deadline_ms: self.machine.time_ms.max(self.now_ms) });
        self.tickets += 1;
        let batches = vec![Batch { position, ticket, ops: vec![op] }];
        let command =
            Command::Run { time_ms: self.now_ms, memory_full: self.memory_full, batches: Packed::of(&batches) };
        let Applied::Ran(mut results) = self.machine.apply(&command).unwrap() else { panic!("a batch has a result") };
        results.remove(0).unwrap().remove(0)
    }

    fn run(&mut self, op: Op) -> Reply {
        self.run_at(home(), op)
    }

    /// Runs `op` under the last ticket.
    fn retry(&mut self, op: Op) -> Reply {
        self.tickets -= 1;
        self.run(op)
    }

    fn step(&mut self, step: Step) -> Outcome {
        match self.run(Op::Step(step)) {
            Reply::Step(Ok(outcome)) => outcome,
            other => panic!("{other:?}"),
        }
    }

    fn value(&mut self, name: &'static str) -> Option<Bytes> {
        self.step(Step::new(name, Action::Read).fetching()).before?.value
    }

    fn pass(&mut self, ms: u64) {
        self.now_ms += ms;
        self.machine.apply(&Command::Sweep { time_ms: self.now_ms }).unwrap();
        assert!(!self.machine.needs_sweep(self.now_ms));
    }

    /// Carries on as a replica that was rebuilt from a snapshot.
    fn restart(&mut self) {
        let (Image { head, pieces }, bytes) = (self.machine.image(), self.machine.bytes());
        self.machine = Machine::from_image(&Image { head, pieces: pieces.iter().map(over_the_wire).collect() });
        assert_eq!(self.machine.bytes(), bytes);
    }

    /// Carries on as another group that was handed the position.
    fn hand_off(&mut self) {
        self.hand_offs += 1;
        let (mut taker, number, time_ms) = (Machine::default(), self.hand_offs, self.machine.time_ms);
        for pieces in chunks(self.machine.pieces(home()), Piece::weight) {
            taker
                .apply(&over_the_wire(&Command::HandOff {
                    number,
                    step: HandOff::Install { attempt: 1, time_ms, pieces },
                }))
                .unwrap();
        }
        self.machine = taker;
    }
}
