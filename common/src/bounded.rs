//! Decodes the lists in a request, and gives up as soon as one outweighs what a server would accept.
//!
//! An item may take one byte on the wire and a hundred in memory, so the size of the frame is no bound.
//! Nor is a count for each list, because the lists are nested.

use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::limits::{MAX_OP_BYTES, MAX_REQUEST_BYTES};
use crate::message::Batch;
use crate::op::{OVERHEAD_BYTES, Op};
use crate::run::MESSAGE_OVERHEAD_BYTES;

/// A claimed length is believed only this far.
const RESERVED_ITEMS: usize = 1024;

struct List<T> {
    limit_bytes: usize,
    weigh: fn(&T) -> usize,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Vec<T>, A::Error> {
        let (mut items, mut bytes) = (Vec::with_capacity(source.size_hint().unwrap_or(0).min(RESERVED_ITEMS)), 0);
        while let Some(item) = source.next_element()? {
            bytes += (self.weigh)(&item);
            if bytes > self.limit_bytes {
                return Err(A::Error::custom("the request is too large; send it in parts"));
            }
            items.push(item);
        }
        Ok(items)
    }
}

pub fn batches<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Batch>, D::Error> {
    source.deserialize_seq(List { limit_bytes: MAX_REQUEST_BYTES, weigh: Batch::weight })
}

pub fn ops<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Op>, D::Error> {
    source.deserialize_seq(List { limit_bytes: MAX_REQUEST_BYTES, weigh: Op::weight })
}

/// Also for guards, which weigh the same.
pub fn steps<'de, D: Deserializer<'de>, T: Deserialize<'de>>(source: D) -> Result<Vec<T>, D::Error> {
    source.deserialize_seq(List { limit_bytes: MAX_OP_BYTES, weigh: |_| OVERHEAD_BYTES })
}

pub fn messages<'de, D: Deserializer<'de>, T: Deserialize<'de>>(source: D) -> Result<Vec<T>, D::Error> {
    source.deserialize_seq(List { limit_bytes: MAX_OP_BYTES, weigh: |_| MESSAGE_OVERHEAD_BYTES })
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::codec;
    use crate::message::Request;
    use crate::op::{Action, Condition, Step};
    use crate::position::Position;
    use crate::topic::TopicOp;

    fn batch(ops: Vec<Op>) -> Batch {
        Batch { position: Position::of(b""), ticket: None, ops }
    }

    fn decodes(request: Request) -> bool {
        codec::decode::<Request>(&codec::encode(&request)).is_ok()
    }

    #[test]
    fn tiny_operations_are_counted_however_they_are_batched() {
        let most = MAX_REQUEST_BYTES / OVERHEAD_BYTES;
        assert!(decodes(Request::Direct(vec![batch(vec![Op::Count; most - 1])])));
        assert!(!decodes(Request::Walk { batch: batch(vec![Op::Count; most + 1]), path: Vec::new() }));
        for request in [Request::Direct, Request::Wait] {
            assert!(!decodes(request(vec![batch(vec![Op::Count; 1024]); most / 1024])));
        }
    }

    #[test]
    fn an_operation_decodes_up_to_the_size_at_which_it_would_be_rejected() {
        for extra in [0, 1] {
            let count = MAX_OP_BYTES / OVERHEAD_BYTES + extra;
            let messages = vec![Bytes::new(); MAX_OP_BYTES / MESSAGE_OVERHEAD_BYTES + extra];
            for op in [
                Op::Atomic { guards: Vec::new(), steps: vec![Step::new("", Action::Read); count] },
                Op::Atomic { guards: vec![(Bytes::new(), Condition::Always); count], steps: Vec::new() },
                Op::Topic(Bytes::new(), TopicOp::Publish { messages, bookmark: None, channel: false }),
            ] {
                assert_eq!(decodes(Request::Direct(vec![batch(vec![op])])), extra == 0);
            }
        }
    }
}
