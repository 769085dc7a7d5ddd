//! The seam between a server and its files.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

/// One flat folder. Its methods block, and those that change the folder are durable when they return.
pub trait Disk: Send + Sync + 'static {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Opens an empty file, which need not survive a crash until it is renamed.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Holds up a job, to leave the disk to others.
    fn rest(&self, _: Duration) {}
    /// Runs `job` where it may block.
    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxFuture<'static, ()>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub async fn blocking<T: Send + 'static>(
    disk: &Arc<dyn Disk>,
    job: impl FnOnce(&dyn Disk) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, result) = oneshot::channel();
    let inner = disk.clone();
    disk.offload(Box::new(move || drop(sender.send(job(&*inner))))).await;
    result.await.unwrap_or_else(|_| Err(io::Error::other("a disk job did not finish")))
}

pub const UNFINISHED: &str = ".unfinished";

/// Replaces the file `name` with what `fill` writes, wholly or not at all.
pub fn replace(disk: &dyn Disk, name: &str, fill: impl FnOnce(&dyn File) -> io::Result<()>) -> io::Result<()> {
    let draft = format!("{name}{UNFINISHED}");
    let file = disk.create(&draft)?;
    let result = fill(&*file).and_then(|()| file.sync()).and_then(|()| disk.rename(&draft, name));
    if result.is_err() {
        let _ = disk.remove(&draft);
    }
    result
}
