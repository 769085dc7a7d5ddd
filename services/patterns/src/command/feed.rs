//! Merges all sources into one sequence.
//!
//! Recorded sources are read here, in an order that depends only on their contents. Live sources
//! and typed queries come in from their threads as they happen.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::source::{EventReader, Source};
use super::typed::TypedQueries;
use crate::{Event, Query};

const QUEUE_LENGTH: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_millis(250);

pub enum Input {
    Event(Event),
    Queries(Vec<Query>),
    /// Nothing has come for a while.
    Quiet,
    /// From a thread, the end of its source; from [`Feed::next`], the end of all of them.
    End,
}

pub struct Feed {
    recorded: Merge,
    pace: Option<Pace>,
    live: Receiver<Result<Input>>,
    live_sources: usize,
    /// Keeps `live` usable as a timer when no thread is sending.
    _sender: SyncSender<Result<Input>>,
    is_live_turn: bool,
}

impl Feed {
    pub fn start(sources: Vec<Source>, typed: Option<TypedQueries>, keep_pace: bool) -> Self {
        let (sender, live) = mpsc::sync_channel(QUEUE_LENGTH);
        let mut recorded = Merge::default();
        let mut live_sources = 0;
        for source in sources {
            match source {
                Source::Recorded(reader) => recorded.add(*reader),
                Source::Live(run) => {
                    live_sources += 1;
                    let sender = sender.clone();
                    thread::spawn(move || {
                        let send = |input| sender.send(input).map_err(|_| anyhow!("the run has ended"));
                        send(run(&|event| send(Ok(Input::Event(event)))).map(|()| Input::End))
                    });
                }
            }
        }
        if let Some(mut typed) = typed {
            let sender = sender.clone();
            thread::spawn(move || typed.all(|queries| sender.send(Ok(Input::Queries(queries))).is_ok()));
        }
        let pace = keep_pace.then(Pace::default);
        Self { recorded, pace, live, live_sources, _sender: sender, is_live_turn: false }
    }

    pub fn next(&mut self) -> Result<Input> {
        let wait = match (self.recorded.peek()?, &mut self.pace) {
            (Some(Turn::At { time_ms }), Some(pace)) => pace.wait_for(time_ms, Instant::now()).min(LONGEST_WAIT),
            (Some(_), _) => Duration::ZERO,
            (None, _) if self.live_sources == 0 => return Ok(Input::End),
            (None, _) => LONGEST_WAIT,
        };
        // Taking turns keeps a flood on one side from starving the other.
        self.is_live_turn = !self.is_live_turn;
        let arrived = match wait {
            Duration::ZERO if !self.is_live_turn => None,
            Duration::ZERO => self.live.try_recv().ok(),
            _ => self.live.recv_timeout(wait).ok(),
        };
        Ok(match arrived.transpose()? {
            Some(Input::End) => {
                self.live_sources -= 1;
                Input::Quiet
            }
            Some(input) => input,
            None if wait.is_zero() => self.recorded.pop().map_or(Input::Quiet, Input::Event),
            None => Input::Quiet,
        })
    }
}

/// When a recorded event comes. Those with no time of their own follow the rest, a line from each
/// file in turn, since the time at which they were read would not be the same twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    At { time_ms: i64 },
    Untimed { round: u64 },
}

#[derive(Default)]
struct Merge {
    /// Each reader, its next event, and how many it has given.
    readers: Vec<(EventReader, Option<Event>, u64)>,
    /// The readers that hold an event. Ties go to the one listed first.
    queue: BinaryHeap<Reverse<(Turn, usize)>>,
    /// The readers that must be read before the next event is known.
    drained: Vec<usize>,
}

impl Merge {
    fn add(&mut self, reader: EventReader) {
        self.drained.push(self.readers.len());
        self.readers.push((reader, None, 0));
    }

    fn peek(&mut self) -> Result<Option<Turn>> {
        while let Some(index) = self.drained.pop() {
            let (reader, next, round) = &mut self.readers[index];
            *next = reader.next()?;
            *round += 1;
            if let Some(event) = next {
                let turn = match reader.is_timed() {
                    true => Turn::At { time_ms: event.time_ms },
                    false => Turn::Untimed { round: *round },
                };
                self.queue.push(Reverse((turn, index)));
            } else if *round == 1 {
                reader.warn("it holds no events");
            }
        }
        Ok(self.queue.peek().map(|Reverse((turn, _))| *turn))
    }

    fn pop(&mut self) -> Option<Event> {
        let Reverse((_, index)) = self.queue.pop()?;
        self.drained.push(index);
        self.readers[index].1.take()
    }
}

#[derive(Default)]
struct Pace {
    /// When the first event was replayed, and its timestamp.
    first: Option<(Instant, i64)>,
}

impl Pace {
    fn wait_for(&mut self, time_ms: i64, now: Instant) -> Duration {
        let (began, first_ms) = *self.first.get_or_insert((now, time_ms));
        let due = Duration::from_millis(time_ms.saturating_sub(first_ms).try_into().unwrap_or(0));
        due.saturating_sub(now - began)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replay_keeps_the_gaps_without_drifting() {
        let (mut pace, began) = (Pace::default(), Instant::now());
        let ms = Duration::from_millis;
        assert_eq!(pace.wait_for(50_000, began), ms(0));
        assert_eq!(pace.wait_for(53_000, began + ms(400)), ms(2600));
        assert_eq!(pace.wait_for(49_000, began + ms(3000)), ms(0));
        assert_eq!(pace.wait_for(54_000, began + ms(3250)), ms(750));
    }
}
