//! Follows a CSV file as it grows, and starts over when it is emptied or replaced.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use same_file::Handle;

use super::LiveSource;
use super::reader::{EventReader, Format, Origin};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn open(origin: Origin) -> Result<LiveSource> {
    let mut file = Growing::open(&origin.name)?;
    Ok(Box::new(move |deliver| {
        let name = &origin.name;
        loop {
            EventReader::new(file, Format::CsvHeader, origin.clone()).deliver_all(deliver)?;
            origin.log.say(format_args!("{name} was emptied or replaced; reading it from the start"));
            file = Growing::open(name).with_context(|| name.clone())?;
        }
    }))
}

/// Waits at the end of the file, so that a half-written row is not read as a whole one.
struct Growing {
    path: PathBuf,
    handle: Handle,
}

impl Growing {
    fn open(path: &str) -> io::Result<Self> {
        Ok(Self { path: path.into(), handle: Handle::from_path(path)? })
    }

    fn is_superseded(&self) -> io::Result<bool> {
        let mut file = self.handle.as_file();
        // While the path is missing, a rotation is under way.
        let is_replaced = Handle::from_path(&self.path).is_ok_and(|current| current != self.handle);
        Ok(is_replaced || file.metadata()?.len() < file.stream_position()?)
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Asked before the read, so that rows written just before a rotation are not missed.
            let is_last_read = self.is_superseded()?;
            let count = self.handle.as_file().read(buffer)?;
            if count > 0 || is_last_read || buffer.is_empty() {
                return Ok(count);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
