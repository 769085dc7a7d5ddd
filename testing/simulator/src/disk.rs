//! A disk in memory that is slow, can fill up or fail to sync, and keeps only what was synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use namering_node::{Disk, File};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::entropy::one_in;

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Sound,
    Full {
        free_bytes: usize,
    },
    SyncFails,
    /// Makes this many more changes and then hangs, so that a crash can fall between any two.
    Dying {
        changes_left: u32,
    },
    Hung,
}

impl Health {
    fn allow_change(&mut self) -> io::Result<()> {
        match self {
            Health::Dying { changes_left: 0 } | Health::Hung => {
                *self = Health::Hung;
                return Err(io::Error::other("the disk hangs"));
            }
            Health::Dying { changes_left } => *changes_left -= 1,
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
struct Contents {
    cached: Vec<u8>,
    synced: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    /// A file may vanish in a power cut until it has been renamed.
    renamed: bool,
}

impl Contents {
    fn dirty(&mut self, start: usize, end: usize) {
        self.dirty_sectors.extend(start / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
    }

    /// Makes `size` durable, and with it each dirty sector for which `lands` says so.
    fn flush(&mut self, size: usize, lands: impl Fn() -> bool) {
        self.synced.resize(size, 0);
        for sector in std::mem::take(&mut self.dirty_sectors) {
            let bytes = sector * SECTOR_BYTES..((sector + 1) * SECTOR_BYTES).min(size).min(self.cached.len());
            if !bytes.is_empty() && lands() {
                self.synced[bytes.clone()].copy_from_slice(&self.cached[bytes]);
            }
        }
    }
}

#[derive(Default)]
pub struct MemoryDisk {
    files: Mutex<BTreeMap<String, Arc<Mutex<Contents>>>>,
    pub health: Arc<Mutex<Health>>,
    /// The longest that a job takes.
    pub latency_ms: Mutex<u64>,
}

impl MemoryDisk {
    /// Loses or tears whatever was not synced.
    pub fn cut_power(&self) {
        self.files.lock().retain(|_, contents| {
            let contents = &mut *contents.lock();
            let (old, new) = (contents.synced.len(), contents.cached.len());
            contents.flush(fastrand::usize(old.min(new)..=old.max(new)), fastrand::bool);
            contents.cached.clone_from(&contents.synced);
            contents.renamed || one_in(2)
        });
    }

    /// Returns a way to put the disk back as it is now.
    pub fn back_up(&self) -> impl FnOnce() {
        let files = self.files.lock();
        let copies = files.iter().map(|(name, contents)| (name.clone(), Arc::new(contents.lock().clone().into())));
        let copies = copies.collect();
        || *self.files.lock() = copies
    }

    pub fn wipe(&self) {
        self.files.lock().clear();
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let contents = self.files.lock().get(name).ok_or(ErrorKind::NotFound)?.clone();
        Ok(Box::new(MemoryFile { contents, health: self.health.clone() }))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.health.lock().allow_change()?;
        self.files.lock().insert(name.into(), Arc::default());
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.health.lock().allow_change()?;
        let mut files = self.files.lock();
        let contents = files.remove(from).ok_or(ErrorKind::NotFound)?;
        contents.lock().renamed = true;
        files.insert(to.into(), contents);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.health.lock().allow_change()?;
        self.files.lock().remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
        let (health, latency_ms) = (self.health.clone(), *self.latency_ms.lock());
        let half_the_wait = move || sleep(Duration::from_millis(fastrand::u64(..=latency_ms / 2)));
        // Like a job on a thread, it goes on when its caller stops waiting.
        let running = tokio::spawn(async move {
            half_the_wait().await;
            job();
            if *health.lock() == Health::Hung {
                std::future::pending::<()>().await;
            }
            half_the_wait().await;
        });
        Box::pin(async { drop(running.await) })
    }
}

struct MemoryFile {
    contents: Arc<Mutex<Contents>>,
    health: Arc<Mutex<Health>>,
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.lock().cached.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let (contents, start) = (self.contents.lock(), offset as usize);
        buffer.copy_from_slice(contents.cached.get(start..start + buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut health, mut contents) = (self.health.lock(), self.contents.lock());
        health.allow_change()?;
        let (start, size) = (offset as usize, contents.cached.len());
        let mut end = start + bytes.len();
        if let Health::Full { free_bytes } = &mut *health {
            end = end.min(size + *free_bytes);
            *free_bytes -= end.saturating_sub(size);
        }
        if start < end {
            contents.cached.resize(size.max(end), 0);
            contents.cached[start..end].copy_from_slice(&bytes[..end - start]);
            contents.dirty(start, end);
        }
        if end == start + bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.health.lock().allow_change()?;
        self.contents.lock().cached.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (mut health, mut contents) = (self.health.lock(), self.contents.lock());
        health.allow_change()?;
        if *health == Health::SyncFails {
            return Err(io::Error::other("the sync failed"));
        }
        let size = contents.cached.len();
        contents.flush(size, || true);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_cut_keeps_what_was_synced_and_tears_the_rest() {
        fastrand::seed(1);
        let disk = MemoryDisk::default();
        let file = disk.create("draft").unwrap();
        file.write_at(&[1; 700], 0).unwrap();
        file.sync().unwrap();
        disk.rename("draft", "log").unwrap();
        file.write_at(&[2; 100_000], 700).unwrap();
        disk.cut_power();

        let mut bytes = vec![9; file.size().unwrap() as usize];
        disk.open("log").unwrap().read_at(&mut bytes, 0).unwrap();
        let (synced, torn) = bytes.split_at(700);
        assert_eq!(synced, [1; 700]);
        assert!(torn.len() < 100_000 && torn.contains(&0) && torn.contains(&2));
    }
}
