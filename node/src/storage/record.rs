//! The header and the checksummed records that every stored file is made of.
//!
//! ```text
//! header: "namering" | format u32 | synced bytes u64 | sealed u8 | checksum u32
//! record: length u32 | checksum of the body u32 | checksum of those two u32 | body
//! ```
//! The header says how much of the file is known to have been synced. Anything wrong before that mark is
//! damage. Only past it may a record be torn by a crash.

use std::fmt::Display;
use std::io;

use bytes::{Buf, BufMut};
use namering_common::codec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disk::{self, Disk, File};

const MAGIC: &[u8; 8] = b"namering";
const FORMAT_VERSION: u32 = 1;
pub const HEADER_BYTES: u64 = 25;
const PREFIX_BYTES: usize = 12;
const SECTOR_BYTES: u64 = 512;
/// A large file is synced as it grows, so that the log's syncs never queue behind all of it.
const SYNC_EVERY_BYTES: u64 = 1 << 20;

pub fn damaged(name: &str, cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the file `{name}` is damaged: {cause}"))
}

#[derive(Clone, Copy)]
pub struct Header {
    pub synced_bytes: u64,
    /// Nothing more will be added. For a log segment, this means that a later one exists.
    pub sealed: bool,
}

impl Header {
    pub fn write(self, file: &dyn File) -> io::Result<()> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32_le(FORMAT_VERSION);
        bytes.put_u64_le(self.synced_bytes);
        bytes.put_u8(self.sealed.into());
        bytes.put_u32_le(crc32fast::hash(&bytes));
        file.write_at(&bytes, 0)
    }

    fn read(file: &dyn File, name: &str) -> io::Result<Header> {
        let mut bytes = [0; HEADER_BYTES as usize];
        file.read_at(&mut bytes, 0).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => damaged(name, "its header is cut short"),
            _ => error,
        })?;
        let (fields, mut checksum) = bytes.split_at(bytes.len() - 4);
        let fields = fields.strip_prefix(MAGIC).filter(|_| checksum.get_u32_le() == crc32fast::hash(fields));
        let mut fields = fields.ok_or_else(|| damaged(name, "its header is wrong"))?;
        match fields.get_u32_le() {
            FORMAT_VERSION => Ok(Header { synced_bytes: fields.get_u64_le(), sealed: fields.get_u8() != 0 }),
            other => Err(io::Error::other(format!(
                "the file `{name}` has format {other}, and this release reads format {FORMAT_VERSION}; use a newer release"
            ))),
        }
    }
}

pub fn append(buffer: &mut Vec<u8>, value: &impl Serialize) {
    let start = buffer.len();
    buffer.extend([0; PREFIX_BYTES]);
    codec::encode_into(buffer, value);
    let (prefix, body) = buffer[start..].split_at_mut(PREFIX_BYTES);
    let (fields, mut checksum) = prefix.split_at_mut(8);
    let mut out = &mut *fields;
    out.put_u32_le(body.len() as u32);
    out.put_u32_le(crc32fast::hash(body));
    checksum.put_u32_le(crc32fast::hash(fields));
}

pub struct Reader {
    pub file: Box<dyn File>,
    pub header: Header,
    /// Where the next record starts.
    pub offset: u64,
    name: String,
    size: u64,
    body: Vec<u8>,
}

impl Reader {
    pub fn open(disk: &dyn Disk, name: &str) -> io::Result<Reader> {
        let file = disk.open(name)?;
        let (header, size) = (Header::read(&*file, name)?, file.size()?);
        if size < header.synced_bytes {
            return Err(damaged(name, format!("it has {size} of its {} bytes", header.synced_bytes)));
        }
        // What follows in a sealed file is padding.
        let size = if header.sealed { header.synced_bytes } else { size };
        Ok(Reader { file, header, offset: HEADER_BYTES, name: name.into(), size, body: Vec::new() })
    }

    /// The next record, or `None` at the end or at a torn tail.
    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        if self.offset == self.size {
            return Ok(None);
        }
        let end = match self.check()? {
            Ok(end) => end,
            Err(end) if self.is_torn(end)? => return Ok(None),
            Err(_) => return Err(damaged(&self.name, format!("the record at byte {} is wrong", self.offset))),
        };
        self.offset = end;
        codec::decode(&self.body).map(Some).map_err(|error| damaged(&self.name, error))
    }

    /// Reads the record at `offset`. Sound or not, says where the part that was read ends.
    fn check(&mut self) -> io::Result<Result<u64, u64>> {
        let body_start = self.offset + PREFIX_BYTES as u64;
        if body_start > self.size {
            return Ok(Err(body_start));
        }
        let mut prefix = [0; PREFIX_BYTES];
        self.file.read_at(&mut prefix, self.offset)?;
        let mut fields = &prefix[..];
        let (length, body_checksum) = (fields.get_u32_le(), fields.get_u32_le());
        if fields.get_u32_le() != crc32fast::hash(&prefix[..8]) {
            return Ok(Err(body_start));
        }
        let end = body_start + u64::from(length);
        if end > self.size {
            return Ok(Err(end));
        }
        self.body.resize(length as usize, 0);
        self.file.read_at(&mut self.body, body_start)?;
        Ok(if crc32fast::hash(&self.body) == body_checksum { Ok(end) } else { Err(end) })
    }

    /// A crash leaves a record cut short, or with sectors that were never written. It never flips bits.
    fn is_torn(&self, end: u64) -> io::Result<bool> {
        if self.header.sealed || self.offset < self.header.synced_bytes {
            return Ok(false);
        }
        if end > self.size {
            return Ok(true);
        }
        let mut bytes = vec![0; (end.next_multiple_of(SECTOR_BYTES).min(self.size) - self.offset) as usize];
        self.file.read_at(&mut bytes, self.offset)?;
        let in_first_sector = (SECTOR_BYTES - self.offset % SECTOR_BYTES) as usize;
        let (first, rest) = bytes.split_at(in_first_sector.min(bytes.len()));
        let mut sectors = [first].into_iter().chain(rest.chunks(SECTOR_BYTES as usize));
        Ok(sectors.any(|sector| sector.iter().all(|&byte| byte == 0)))
    }
}

/// Replaces the file `name` with `records`, wholly or not at all.
pub fn write_file<T: Serialize>(disk: &dyn Disk, name: &str, records: impl IntoIterator<Item = T>) -> io::Result<()> {
    disk::replace(disk, name, |file| {
        let (mut buffer, mut size, mut synced_bytes) = (Vec::new(), HEADER_BYTES, 0);
        for record in records {
            buffer.clear();
            append(&mut buffer, &record);
            file.write_at(&buffer, size)?;
            size += buffer.len() as u64;
            if size - synced_bytes >= SYNC_EVERY_BYTES {
                file.sync()?;
                synced_bytes = size;
            }
        }
        Header { synced_bytes: size, sealed: true }.write(file)
    })
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use super::*;

    struct Failing(ErrorKind);

    impl File for Failing {
        fn size(&self) -> io::Result<u64> {
            Err(self.0.into())
        }
        fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<()> {
            Err(self.0.into())
        }
        fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
            Err(self.0.into())
        }
        fn truncate(&self, _: u64) -> io::Result<()> {
            Err(self.0.into())
        }
        fn sync(&self) -> io::Result<()> {
            Err(self.0.into())
        }
    }

    #[test]
    fn a_short_header_is_damage_and_a_failed_read_is_not() {
        let reported = |kind| Header::read(&Failing(kind), "file").err().map(|error| error.kind());
        assert_eq!(reported(ErrorKind::UnexpectedEof), Some(ErrorKind::InvalidData));
        assert_eq!(reported(ErrorKind::TimedOut), Some(ErrorKind::TimedOut));
    }
}
