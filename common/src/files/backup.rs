//! The backup file: a header, then checksummed parts that only a server can make sense of.
//!
//! ```text
//! header: "namering backup\n" | format u32
//! part:   length u32 | checksum u32 | body
//! ```

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use super::FileError;
use crate::limits::MAX_FRAME_BYTES;

const MAGIC: &[u8; 16] = b"namering backup\n";
/// Changes with the encoding of anything that a position holds.
const FORMAT_VERSION: u32 = 1;

pub fn write_header(file: &mut impl Write) -> io::Result<()> {
    file.write_all(MAGIC)?;
    file.write_all(&FORMAT_VERSION.to_le_bytes())
}

pub fn write_part(file: &mut impl Write, part: &[u8]) -> io::Result<()> {
    file.write_all(&(part.len() as u32).to_le_bytes())?;
    file.write_all(&crc32fast::hash(part).to_le_bytes())?;
    file.write_all(part)
}

/// Gives `accept` each part of the backup at `path`.
pub fn read(path: &Path, accept: impl FnMut(&[u8]) -> io::Result<()>) -> Result<(), FileError> {
    File::open(path).and_then(|file| read_from(BufReader::new(file), accept)).map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::UnexpectedEof => CUT_SHORT.into(),
            _ => error.to_string(),
        };
        FileError { path: path.into(), line: None, cause }
    })
}

pub const CUT_SHORT: &str = "the backup is cut short";

fn read_from(mut file: impl BufRead, mut accept: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut magic = [0; MAGIC.len()];
    if file.read_exact(&mut magic).is_err() || magic != *MAGIC {
        return Err(io::Error::other("this is not a file that `backup` wrote"));
    }
    let format = number(&mut file)?;
    if format != FORMAT_VERSION {
        return Err(io::Error::other(format!(
            "the backup has format {format}, and this release reads format {FORMAT_VERSION}; use a newer release"
        )));
    }
    let mut part = Vec::new();
    while !file.fill_buf()?.is_empty() {
        let (length, checksum) = (number(&mut file)?, number(&mut file)?);
        part.resize(MAX_FRAME_BYTES.min(length as usize), 0);
        file.read_exact(&mut part)?;
        if crc32fast::hash(&part) != checksum {
            return Err(io::Error::other("the backup is damaged"));
        }
        accept(&part)?;
    }
    Ok(())
}

fn number(file: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    file.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes))
}
