//! The one place that knows how values become bytes, on the wire and on disk.

use bincode::config::{self, Configuration, Limit, LittleEndian, Varint};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits::MAX_FRAME_BYTES;

/// The version of state files and backups. It changes with the encoding of anything that they hold.
pub const STORED_FORMAT: u32 = 1;
/// bincode counts a number at its full width, however short its encoding.
const DECODED_BYTES: usize = 4 * MAX_FRAME_BYTES;
const FORMAT: Configuration<LittleEndian, Varint, Limit<DECODED_BYTES>> = config::standard().with_limit();

#[derive(Debug, thiserror::Error)]
#[error("not a namering message: {0}")]
pub struct Garbage(String);

pub fn encode_into(buffer: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, buffer, FORMAT).expect("writing to memory cannot fail");
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Garbage> {
    match bincode::serde::borrow_decode_from_slice(bytes, FORMAT) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok((_, used)) => Err(Garbage(format!("{} bytes left over", bytes.len() - used))),
        Err(error) => Err(Garbage(error.to_string())),
    }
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
