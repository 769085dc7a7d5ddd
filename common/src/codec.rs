//! The one place that knows how values become bytes, on the wire and on disk.

use bincode::config::{self, Configuration, Limit, LittleEndian, Varint};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits::MAX_FRAME_BYTES;

/// bincode counts a number at its full width, however short its encoding.
const DECODED_BYTES: usize = 4 * MAX_FRAME_BYTES;
const FORMAT: Configuration<LittleEndian, Varint, Limit<DECODED_BYTES>> = config::standard().with_limit();

#[derive(Debug, thiserror::Error)]
#[error("not a namering message: {0}")]
pub struct Garbage(String);

/// bincode's own adapter for `io::Write` is not inlined, and most writes are of one byte.
struct Appender<'a>(&'a mut Vec<u8>);

impl Writer for Appender<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

pub fn encode_into(buffer: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_writer(value, Appender(buffer), FORMAT).expect("writing to memory cannot fail");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    encode_into(&mut bytes, value);
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Garbage> {
    match decode_first(bytes)? {
        (value, used) if used == bytes.len() => Ok(value),
        (_, used) => Err(Garbage(format!("{} bytes left over", bytes.len() - used))),
    }
}

/// Decodes values that were encoded one after another.
pub fn decode_each<T: DeserializeOwned>(mut bytes: &[u8]) -> impl Iterator<Item = Result<T, Garbage>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut bytes)).filter(|rest| !rest.is_empty())?;
        Some(decode_first(rest).map(|(value, used)| {
            bytes = &rest[used..];
            value
        }))
    })
}

fn decode_first<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, usize), Garbage> {
    bincode::serde::borrow_decode_from_slice(bytes, FORMAT).map_err(|error| Garbage(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_claimed_length_is_an_error() {
        let claim = [253, 255, 255, 255, 255, 255, 255, 255, 127];
        assert!(decode::<bytes::Bytes>(&claim).is_err());
        assert!(decode::<String>(&claim).is_err());
        assert!(decode::<Vec<u64>>(&claim).is_err());
    }
}
