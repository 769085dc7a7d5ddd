//! The frame decoder, and the messages that a client or a server may find in a frame.

#![no_main]

use futures_util::{FutureExt, StreamExt};
use namering_common::codec::{self, encode};
use namering_common::frame::{self, Frame};
use namering_common::message::{Answers, Directions, Hello, Refusal, Request, RingStatus};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Whatever decodes must survive being passed on.
fn decode<T: Serialize + DeserializeOwned>(body: &[u8]) -> Option<T> {
    let value = codec::decode(body).ok()?;
    let bytes = encode(&value);
    assert_eq!(encode(&codec::decode::<T>(&bytes).unwrap()), bytes);
    Some(value)
}

fn read_body(body: &[u8]) {
    decode::<Hello>(body);
    decode::<Result<Answers, Refusal>>(body);
    decode::<Result<Directions, Refusal>>(body);
    decode::<Result<RingStatus, Refusal>>(body);
    let batches = match decode(body) {
        Some(Request::Direct(batches) | Request::Wait(batches)) => batches,
        Some(Request::Walk { batch, .. }) => vec![batch],
        _ => Vec::new(),
    };
    for batch in batches {
        for op in batch.ops.iter().filter(|op| op.check(batch.position).is_ok()) {
            assert!(encode(op).len() <= op.weight(), "{op:?}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Also without a frame, whose length few mutations leave right.
    read_body(input);
    let mut frames = frame::reader(input);
    while let Some(Ok(bytes)) = frames.next().now_or_never().expect("memory is always ready") {
        let Ok(frame) = Frame::parse(bytes) else { break };
        read_body(&frame.body);
    }
});
