//! Positions on the ring, and the arcs between servers.

use std::fmt;
use std::str::FromStr;

use crc::{CRC_16_XMODEM, Crc, Table};
use serde::{Deserialize, Serialize};

pub const POSITIONS: usize = 1024;
/// Redis Cluster has 16,384 slots.
pub const SLOTS_PER_POSITION: u16 = 16;
static SLOT_HASH: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// A place on the ring, from 0 to 1023.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub struct Position(u16);

/// A server's ID is its position.
pub type ServerId = Position;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a whole number from 0 to 1023")]
pub struct NotAPosition(String);

impl Position {
    pub const BOOTSTRAP: ServerId = Position(0);

    /// Where `name` sits: a plain decimal at itself, any other name by its Redis Cluster slot.
    pub fn of(name: &[u8]) -> Position {
        Position::spelled_by(name).unwrap_or_else(|| Position(slot_of(name) / SLOTS_PER_POSITION))
    }

    fn spelled_by(name: &[u8]) -> Option<Position> {
        let plain = matches!(name, [b'0'] | [b'1'..=b'9', ..]) && name.len() <= 4;
        plain.then(|| str::from_utf8(name).ok()?.parse().ok())?
    }

    pub fn all() -> impl Iterator<Item = Position> {
        (0..POSITIONS as u16).map(Position)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn next(self) -> Position {
        Position((self.0 + 1) % POSITIONS as u16)
    }

    /// The number of clockwise steps from here to `other`.
    pub fn steps_to(self, other: Position) -> usize {
        (other.index() + POSITIONS - self.index()) % POSITIONS
    }
}

/// The Redis Cluster slot of `name`, honouring a `{tag}`.
pub fn slot_of(name: &[u8]) -> u16 {
    let tag = name.iter().position(|&byte| byte == b'{').and_then(|open| {
        let rest = &name[open + 1..];
        let close = rest.iter().position(|&byte| byte == b'}')?;
        (close > 0).then(|| &rest[..close])
    });
    SLOT_HASH.checksum(tag.unwrap_or(name)) % 16384
}

impl TryFrom<u16> for Position {
    type Error = NotAPosition;

    fn try_from(number: u16) -> Result<Position, NotAPosition> {
        if usize::from(number) < POSITIONS { Ok(Position(number)) } else { Err(NotAPosition(number.to_string())) }
    }
}

impl From<Position> for u16 {
    fn from(position: Position) -> u16 {
        position.0
    }
}

impl FromStr for Position {
    type Err = NotAPosition;

    fn from_str(text: &str) -> Result<Position, NotAPosition> {
        let number: u16 = text.parse().map_err(|_| NotAPosition(text.into()))?;
        number.try_into()
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The arc (`after`, `last`]. With equal ends it is the whole ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub after: Position,
    pub last: Position,
}

impl Range {
    pub const WHOLE: Range = Range { after: Position(0), last: Position(0) };

    pub fn size(self) -> usize {
        self.after.next().steps_to(self.last) + 1
    }

    pub fn contains(self, position: Position) -> bool {
        self.after.next().steps_to(position) < self.size()
    }

    pub fn positions(self) -> impl Iterator<Item = Position> {
        std::iter::successors(Some(self.after.next()), |position| Some(position.next())).take(self.size())
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.after.next().0, self.last.0) {
            _ if self.size() == POSITIONS => write!(f, "[0, 1023]"),
            (first, last) if first <= last => write!(f, "[{first}, {last}]"),
            (first, 0) => write!(f, "[{first}, 1023] and 0"),
            (first, last) => write!(f, "[{first}, 1023] and [0, {last}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_decimals_sit_at_themselves() {
        for number in Position::all() {
            assert_eq!(Position::of(number.to_string().as_bytes()), number);
        }
        for name in ["1024", "007", "+7", "-0", "7 ", "", "00", "12a"] {
            assert_eq!(Position::of(name.as_bytes()).0, slot_of(name.as_bytes()) / 16, "{name}");
        }
    }

    #[test]
    fn slots_are_those_of_redis_cluster() {
        assert_eq!(slot_of(b"123456789"), 0x31C3);
        assert_eq!(slot_of(b"{user}.a"), slot_of(b"user"));
        assert_eq!(slot_of(b"a{{b}}c"), slot_of(b"{b"));
        assert_ne!(slot_of(b"a{}{b}"), slot_of(b"b"));
    }

    #[test]
    fn ranges_wrap_around_zero() {
        let range = |after, last| Range { after: Position(after), last: Position(last) };
        for (range, text, size) in [
            (range(0, 0), "[0, 1023]", 1024),
            (range(600, 0), "[601, 1023] and 0", 424),
            (range(1023, 0), "[0, 0]", 1),
            (range(300, 450), "[301, 450]", 150),
        ] {
            assert_eq!((range.to_string().as_str(), range.size()), (text, size));
            assert!(range.positions().all(|position| range.contains(position)));
            assert_eq!(Position::all().filter(|&position| range.contains(position)).count(), size);
        }
    }
}
