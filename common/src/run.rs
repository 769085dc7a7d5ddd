//! Consecutive messages of a topic, packed so that storing, sending and snapshots share their bytes.

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

/// A message's time as a u64, then its length as a u32.
const STAMP_BYTES: usize = 12;
/// What a message is taken to weigh besides its own bytes, however it is packed.
pub const MESSAGE_OVERHEAD_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "(Bytes, Bytes)")]
pub struct Run {
    stamps: Bytes,
    bodies: Bytes,
}

/// A run that can still grow.
#[derive(Default)]
pub struct OpenRun {
    stamps: Vec<u8>,
    bodies: Vec<u8>,
}

fn stamp(time_ms: u64, body: &[u8]) -> [u8; STAMP_BYTES] {
    let mut stamp = [0; STAMP_BYTES];
    stamp[..8].copy_from_slice(&time_ms.to_le_bytes());
    stamp[8..].copy_from_slice(&(body.len() as u32).to_le_bytes());
    stamp
}

fn times_and_lengths(stamps: &[u8]) -> impl Iterator<Item = (u64, usize)> {
    stamps.chunks_exact(STAMP_BYTES).map(|mut stamp| (stamp.get_u64_le(), stamp.get_u32_le() as usize))
}

fn body_bytes(stamps: &[u8]) -> usize {
    times_and_lengths(stamps).map(|(_, length)| length).sum()
}

impl TryFrom<(Bytes, Bytes)> for Run {
    type Error = &'static str;

    fn try_from((stamps, bodies): (Bytes, Bytes)) -> Result<Run, Self::Error> {
        let sound = !stamps.is_empty() && stamps.len() % STAMP_BYTES == 0 && body_bytes(&stamps) == bodies.len();
        sound.then_some(Run { stamps, bodies }).ok_or("a malformed run of messages")
    }
}

impl Run {
    /// One message, which is not copied.
    pub fn single(time_ms: u64, body: Bytes) -> Run {
        Run { stamps: Bytes::copy_from_slice(&stamp(time_ms, &body)), bodies: body }
    }

    pub fn count(&self) -> usize {
        self.stamps.len() / STAMP_BYTES
    }

    pub fn weight(&self) -> usize {
        self.bodies.len() + self.count() * MESSAGE_OVERHEAD_BYTES
    }

    pub fn times_and_lengths(&self) -> impl Iterator<Item = (u64, usize)> {
        times_and_lengths(&self.stamps)
    }

    /// Drops the first `count` messages.
    pub fn skip(&mut self, count: usize) {
        self.bodies.advance(body_bytes(&self.stamps[..count * STAMP_BYTES]));
        self.stamps.advance(count * STAMP_BYTES);
    }

    /// Keeps the first `count` messages.
    pub fn truncate(&mut self, count: usize) {
        self.stamps.truncate(count * STAMP_BYTES);
        self.bodies.truncate(body_bytes(&self.stamps));
    }

    /// Each message's time and body.
    pub fn messages(&self) -> impl Iterator<Item = (u64, Bytes)> {
        let mut bodies = self.bodies.clone();
        self.times_and_lengths().map(move |(time_ms, length)| (time_ms, bodies.split_to(length)))
    }
}

impl OpenRun {
    pub fn push(&mut self, time_ms: u64, body: &[u8]) {
        self.stamps.extend(stamp(time_ms, body));
        self.bodies.extend_from_slice(body);
    }

    pub fn count(&self) -> usize {
        self.stamps.len() / STAMP_BYTES
    }

    pub fn bytes(&self) -> usize {
        self.stamps.len() + self.bodies.len()
    }

    pub fn times_and_lengths(&self) -> impl Iterator<Item = (u64, usize)> {
        times_and_lengths(&self.stamps)
    }

    /// A copy of the last `count` messages, or `None` for no messages.
    pub fn last(&self, count: usize) -> Option<Run> {
        let stamps = &self.stamps[self.stamps.len() - count * STAMP_BYTES..];
        let bodies = &self.bodies[self.bodies.len() - body_bytes(stamps)..];
        (count > 0).then(|| Run { stamps: Bytes::copy_from_slice(stamps), bodies: Bytes::copy_from_slice(bodies) })
    }
}
