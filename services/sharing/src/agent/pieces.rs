//! Carries a message of any size in pieces that a topic takes. The pieces of different senders may interleave.

use std::collections::VecDeque;

use bytes::Bytes;
use namering_common::codec::{self, encode};
use namering_common::limits::MAX_VALUE_BYTES;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Starts every piece, and changes with the form of any message.
const FORMAT: &str = "share2";
const PIECE_BYTES: usize = MAX_VALUE_BYTES - 64;
const MAX_PIECES: usize = 48;
const MAX_UNFINISHED: usize = 8;

#[derive(Serialize, Deserialize)]
struct Piece {
    message: u64,
    index: usize,
    is_last: bool,
    bytes: Bytes,
}

pub fn split(whole: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let (message, count) = (fastrand::u64(..), whole.len().div_ceil(PIECE_BYTES));
    whole.chunks(PIECE_BYTES).enumerate().map(move |(index, bytes)| {
        let piece = Piece { message, index, is_last: index + 1 == count, bytes: Bytes::copy_from_slice(bytes) };
        [FORMAT.as_bytes(), &encode(&piece)].concat()
    })
}

#[derive(Default)]
pub struct Joiner {
    unfinished: VecDeque<(u64, Vec<u8>)>,
}

pub enum Joined<T> {
    Whole(T),
    Unfinished,
    /// The message ended, and some of it never came.
    Broken,
    Foreign,
}

impl Joiner {
    pub fn add<T: DeserializeOwned>(&mut self, piece: &[u8]) -> Joined<T> {
        let Some(Ok(piece)) = piece.strip_prefix(FORMAT.as_bytes()).map(codec::decode::<Piece>) else {
            return Joined::Foreign;
        };
        let earlier = self.unfinished.iter().position(|(message, _)| *message == piece.message);
        let mut bytes = earlier.and_then(|at| self.unfinished.remove(at)).unwrap_or_default().1;
        if piece.index >= MAX_PIECES || bytes.len() != piece.index * PIECE_BYTES {
            return if piece.is_last { Joined::Broken } else { Joined::Unfinished };
        }
        bytes.extend_from_slice(&piece.bytes);
        if piece.is_last {
            return codec::decode(&bytes).map_or(Joined::Foreign, Joined::Whole);
        }
        self.unfinished.push_front((piece.message, bytes));
        self.unfinished.truncate(MAX_UNFINISHED);
        Joined::Unfinished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_messages_join_and_one_with_a_piece_missing_is_broken() {
        let pieces_of = |byte| split(&encode(&Bytes::from(vec![byte; 2 * PIECE_BYTES]))).collect::<Vec<_>>();
        let (whole, cut, mut joiner) = (pieces_of(1), pieces_of(2), Joiner::default());
        assert!(whole.iter().all(|piece| piece.len() <= MAX_VALUE_BYTES));
        for piece in [&whole[0], &cut[0], &whole[1]] {
            assert!(matches!(joiner.add::<Bytes>(piece), Joined::Unfinished));
        }
        assert!(matches!(joiner.add::<Bytes>(&cut[2]), Joined::Broken));
        assert!(matches!(joiner.add::<Bytes>(&whole[2]), Joined::Whole(bytes) if bytes == vec![1; 2 * PIECE_BYTES]));
    }
}
