//! The files of a log. Everything here blocks.

use std::io;

use super::disk::{self, Disk, File};
use super::record::{HEADER_BYTES, Header, Reader, damaged};
use crate::types::ReplicaId;

/// Small records overwrite zeros that were written ahead. Their sync then need not record a new file size.
static PADDING: [u8; 256 << 10] = [0; _];

pub fn file_name(replica: ReplicaId, segment: u32) -> String {
    format!("{replica:016x}.{segment:08}.log")
}

/// The replica whose log or snapshot has the file name `name`.
pub fn replica_of(name: &str) -> Option<ReplicaId> {
    let (replica, kind) = name.strip_suffix(disk::UNFINISHED).unwrap_or(name).split_once('.')?;
    let ours = replica.len() == 16 && (kind == "snapshot" || kind.ends_with(".log"));
    ours.then(|| ReplicaId::from_str_radix(replica, 16).ok())?
}

/// Removes the files of every replica that `doomed` picks.
pub fn remove_replicas(disk: &dyn Disk, doomed: impl Fn(ReplicaId) -> bool) -> io::Result<()> {
    disk.list()?.iter().filter(|name| replica_of(name).is_some_and(&doomed)).try_for_each(|name| disk.remove(name))
}

pub fn create(disk: &dyn Disk, replica: ReplicaId, segment: u32) -> io::Result<()> {
    disk::replace(disk, &file_name(replica, segment), |file| {
        Header { synced_bytes: HEADER_BYTES, sealed: false }.write(file)
    })
}

/// Appends to the last segment.
pub struct Writer {
    replica: ReplicaId,
    first_segment: u32,
    pub segment: u32,
    file: Box<dyn File>,
    pub size: u64,
    marked_bytes: u64,
    padded_bytes: u64,
}

impl Writer {
    /// Has `replay` read each segment to its end, and cuts off a torn tail.
    pub fn recover(
        disk: &dyn Disk,
        replica: ReplicaId,
        mut replay: impl FnMut(u32, &mut Reader) -> io::Result<()>,
    ) -> io::Result<Writer> {
        let prefix = format!("{replica:016x}.");
        let names = disk.list()?;
        let numbers = names.iter().filter_map(|name| name.strip_prefix(&prefix)?.strip_suffix(".log")?.parse().ok());
        let numbers: std::collections::BTreeSet<u32> = numbers.collect();
        let first_segment = numbers.first().copied().unwrap_or(0);
        for segment in first_segment.. {
            let name = file_name(replica, segment);
            if !numbers.contains(&segment) {
                return Err(damaged(&name, "it is missing"));
            }
            let mut reader = Reader::open(disk, &name)?;
            replay(segment, &mut reader)?;
            if !reader.header.sealed && numbers.last() == Some(&segment) {
                let Reader { file, offset: size, header, .. } = reader;
                // What a killed process wrote may still be only in the page cache.
                file.truncate(size)?;
                file.sync()?;
                return Ok(Writer {
                    replica,
                    first_segment,
                    segment,
                    file,
                    size,
                    marked_bytes: header.synced_bytes,
                    padded_bytes: 0,
                });
            }
        }
        unreachable!("a folder has fewer files than that")
    }

    pub fn append(&mut self, disk: &dyn Disk, segment: u32, bytes: &[u8]) -> io::Result<()> {
        if segment != self.segment {
            create(disk, self.replica, segment)?;
            self.mark(true)?;
            self.file = disk.open(&file_name(self.replica, segment))?;
            (self.segment, self.size, self.marked_bytes) = (segment, HEADER_BYTES, HEADER_BYTES);
            self.padded_bytes = 0;
        }
        let end = self.size + bytes.len() as u64;
        // If there is no room for padding, there may still be room for the records.
        if end > self.padded_bytes && bytes.len() < PADDING.len() / 16 && self.file.write_at(&PADDING, end).is_ok() {
            self.padded_bytes = end + PADDING.len() as u64;
        }
        if let Err(error) = self.file.write_at(bytes, self.size).and_then(|()| self.file.sync()) {
            // After a failed sync these bytes could be read back although they are not on the disk.
            let _ = self.file.truncate(self.size);
            return Err(error);
        }
        self.size = end;
        Ok(())
    }

    pub fn drop_padding(&self) -> io::Result<()> {
        self.file.truncate(self.size)
    }

    pub fn is_marked(&self) -> bool {
        self.marked_bytes == self.size
    }

    /// Records in the header that everything so far is synced.
    pub fn mark(&mut self, sealed: bool) -> io::Result<()> {
        Header { synced_bytes: self.size, sealed }.write(&*self.file)?;
        self.marked_bytes = self.size;
        self.file.sync()
    }

    /// The files before `segment`, oldest first, which the caller is to remove in that order.
    pub fn give_up_before(&mut self, segment: u32) -> Vec<String> {
        let old = self.first_segment..segment.min(self.segment);
        self.first_segment = self.first_segment.max(old.end);
        old.map(|segment| file_name(self.replica, segment)).collect()
    }
}
