//! Frames: a four-byte length, a channel byte, an eight-byte call number, then one encoded value.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::codec;
use crate::limits::{CHUNK_BYTES, MAX_FRAME_BYTES};

const LENGTH_BYTES: usize = 4;
const HEADER_BYTES: usize = LENGTH_BYTES + 1 + 8;

/// Says what a request holds, so that access is checked before it is decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Hello,
    Ping,
    Client,
    Server,
    Reply,
}

pub struct Frame {
    pub channel: Channel,
    pub call: u64,
    pub body: Bytes,
}

impl Frame {
    pub fn encode(channel: Channel, call: u64, value: &impl Serialize) -> Vec<u8> {
        let mut frame = Vec::with_capacity(512);
        frame.extend([0; LENGTH_BYTES]);
        frame.push(channel as u8);
        frame.extend(call.to_be_bytes());
        codec::encode_into(&mut frame, value);
        let length = (frame.len() - LENGTH_BYTES) as u32;
        frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        frame
    }

    pub fn parse(mut bytes: BytesMut) -> io::Result<Frame> {
        use Channel::*;
        let garbage = || io::Error::new(io::ErrorKind::InvalidData, "not a namering frame");
        if bytes.len() < HEADER_BYTES {
            return Err(garbage());
        }
        bytes.advance(LENGTH_BYTES);
        let channel = *[Hello, Ping, Client, Server, Reply].get(usize::from(bytes.get_u8())).ok_or_else(garbage)?;
        Ok(Frame { channel, call: bytes.get_u64(), body: bytes.freeze() })
    }
}

pub fn reader<R: AsyncRead>(stream: R) -> FramedRead<R, LengthDelimitedCodec> {
    let mut codec = LengthDelimitedCodec::builder();
    // The length stays in the buffer, so that a frame that ends after it is seen to be half sent.
    codec.max_frame_length(MAX_FRAME_BYTES).num_skip(0).length_adjustment(LENGTH_BYTES as isize);
    FramedRead::with_capacity(stream, codec.new_codec(), 32 << 10)
}

/// Writes frames until `queue` closes, joining those that are ready into one write.
pub async fn write_all<F: AsRef<[u8]>>(
    mut stream: impl AsyncWrite + Unpin,
    queue: &mut mpsc::Receiver<F>,
) -> io::Result<()> {
    while let Some(first) = queue.recv().await {
        if queue.is_empty() {
            stream.write_all(first.as_ref()).await?;
        } else {
            let mut joined = first.as_ref().to_vec();
            while joined.len() < CHUNK_BYTES
                && let Ok(next) = queue.try_recv()
            {
                joined.extend_from_slice(next.as_ref());
            }
            stream.write_all(&joined).await?;
        }
        stream.flush().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};

    use super::*;

    #[tokio::test]
    async fn every_byte_of_a_half_sent_frame_shows_in_the_buffer() {
        let (mut near, far) = tokio::io::duplex(64);
        let (mut frames, sent) = (reader(far), Frame::encode(Channel::Client, 7, &true));
        for (count, &byte) in sent.iter().enumerate() {
            assert!(frames.next().now_or_never().is_none());
            assert_eq!(frames.read_buffer().len(), count);
            near.write_u8(byte).await.unwrap();
        }
        let Frame { channel, call, body } = Frame::parse(frames.next().await.unwrap().unwrap()).unwrap();
        assert_eq!((channel, call, &body[..]), (Channel::Client, 7, &[1][..]));
    }
}
