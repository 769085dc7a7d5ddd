//! A state folder on this machine.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::disk::{Disk, File};
use crate::Error;

pub struct StateFolder {
    path: PathBuf,
    /// Holds the lock, and syncs changes to the folder.
    handle: fs::File,
    moved_aside: Option<PathBuf>,
}

impl StateFolder {
    /// Creates and locks the folder. With `fresh`, what it held is first moved to a folder beside it.
    pub fn open(path: &Path, fresh: bool) -> Result<StateFolder, Error> {
        let failed = |cause| Error::Folder { path: path.into(), cause };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let handle = fs::File::open(path).map_err(failed)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::FolderInUse(path.into()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let folder = StateFolder { path: path.canonicalize().map_err(failed)?, handle, moved_aside: None };
        if !fresh || !folder.list().map_err(failed)?.iter().any(|name| is_state_file(name)) {
            return Ok(folder);
        }
        let mut unused = (1..).map(|number| folder.path.with_added_extension(format!("old-{number}")));
        let aside = unused.find(|aside| !aside.exists()).expect("the numbers do not end");
        fs::rename(&folder.path, &aside).map_err(failed)?;
        Ok(StateFolder { moved_aside: Some(aside), ..StateFolder::open(path, false)? })
    }

    pub fn moved_aside(&self) -> Option<&Path> {
        self.moved_aside.as_deref()
    }

    fn file(&self, name: &str, create: bool) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(create).truncate(create).mode(0o600);
        Ok(Box::new(options.open(self.path.join(name))?))
    }
}

fn is_state_file(name: &str) -> bool {
    name == super::SERVER_FILE || super::segment::replica_of(name).is_some()
}

impl Disk for StateFolder {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.file(name, false)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.file(name, true)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))?;
        self.handle.sync_all()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))?;
        self.handle.sync_all()
    }

    fn rest(&self, pause: Duration) {
        std::thread::sleep(pause);
    }

    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()> {
        Box::pin(tokio::task::spawn_blocking(job).map(drop))
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
