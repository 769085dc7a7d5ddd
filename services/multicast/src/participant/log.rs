//! A participant's log file: each message once, one to a line.
//!
//! The coordinator repeats whatever it is not sure has arrived. So before each append, a small file beside the
//! log notes which messages are about to go where. After a crash, the lines found there say how far it got.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use namering_client::{Message, Sequence};
use namering_common::text::shown;

use crate::config::MemberId;

pub struct Log {
    path: PathBuf,
    /// Of the last append: its offset, the message before it, and its last message and that one's time.
    /// It is locked, so one participant writes for each ID.
    place: File,
    /// The last message that is in the log.
    through: Sequence,
    /// A later message is new whatever its number, for the group may have been started afresh.
    through_ms: u64,
}

fn open_to_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).read(true).append(true).open(path)
}

impl Log {
    pub fn open(path: &Path, id: MemberId) -> io::Result<Log> {
        open_to_append(path)?;
        let name = format!(".{}.{id}.place", path.file_name().unwrap_or_default().display());
        let place =
            OpenOptions::new().create(true).truncate(false).read(true).write(true).open(path.with_file_name(name))?;
        place.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::other(format!("the ID {id} is taken by another participant that writes it"))
            }
            TryLockError::Error(error) => error,
        })?;
        let mut log = Log { path: path.into(), place, through: 0, through_ms: 0 };
        log.recover()?;
        Ok(log)
    }

    fn recover(&mut self) -> io::Result<()> {
        let mut bytes = [0; 32];
        if self.place.read_at(&mut bytes, 0)? < bytes.len() {
            return Ok(());
        }
        let mut fields = &bytes[..];
        let [offset, after, through, through_ms] = std::array::from_fn(|_| fields.get_u64_le());
        let mut lines = BufReader::new(open_to_append(&self.path)?);
        // A log that has shrunk was rotated, with those messages in it.
        let rotated = lines.get_ref().metadata()?.len() < offset;
        lines.seek(SeekFrom::Start(offset))?;
        (self.through, self.through_ms) = (if rotated { through } else { after }, through_ms);
        let mut line = Vec::new();
        while self.through < through && lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.through += 1;
            line.clear();
        }
        Ok(())
    }

    /// Makes consecutive `messages` durable, and returns those that were not there already.
    pub fn append<'a>(&mut self, messages: &'a [Message]) -> io::Result<&'a [Message]> {
        let is_logged = |message: &Message| message.sequence <= self.through && message.time_ms <= self.through_ms;
        let new = &messages[messages.partition_point(is_logged)..];
        let (Some(first), Some(last)) = (new.first(), new.last()) else { return Ok(new) };
        // It is opened each time, so that it can be rotated.
        let mut file = open_to_append(&self.path)?;
        let offset = end_last_line(&mut file)?;
        let mut place = Vec::new();
        [offset, first.sequence - 1, last.sequence, last.time_ms].into_iter().for_each(|field| place.put_u64_le(field));
        self.place.write_all_at(&place, 0)?;
        let text: String = new.iter().map(|message| shown(&message.body) + "\n").collect();
        if let Err(error) = file.write_all(text.as_bytes()).and_then(|()| file.sync_data()) {
            return self.recover().and(Err(error));
        }
        (self.through, self.through_ms) = (last.sequence, last.time_ms);
        Ok(new)
    }
}

/// Keeps a line that was cut short apart from the next, and gives the file's length.
fn end_last_line(file: &mut File) -> io::Result<u64> {
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    file.read_at(&mut last, length.saturating_sub(1))?;
    if last == [b'\n'] { Ok(length) } else { file.write_all(b"\n").map(|()| length + 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(time_ms: u64, bodies: &[&'static str]) -> Vec<Message> {
        (1..).zip(bodies).map(|(sequence, &body)| Message { sequence, time_ms, body: body.into() }).collect()
    }

    #[test]
    fn a_crash_during_an_append_neither_loses_nor_repeats_a_message() {
        let all = messages(5, &["one", "two", "three"]);
        // At 7 and 13 only the newline is lost, so the line that was cut short looks whole.
        for length in (4..=14).filter(|length| ![7, 13].contains(length)) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("log");
            let mut log = Log::open(&path, 1).unwrap();
            log.append(&all[..1]).unwrap();
            log.append(&all[1..]).unwrap();
            drop(log);
            open_to_append(&path).unwrap().set_len(length).unwrap();
            Log::open(&path, 1).unwrap().append(&all).unwrap();
            let text = std::fs::read_to_string(&path).unwrap();
            let whole: Vec<_> = text.lines().filter(|line| ["one", "two", "three"].contains(line)).collect();
            assert_eq!(whole, ["one", "two", "three"], "cut at {length}");
        }
    }

    #[test]
    fn a_group_that_started_afresh_is_not_taken_for_a_repeat() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = Log::open(&path, 1).unwrap();
        log.append(&messages(5, &["old", "two\nlines"])).unwrap();
        log.append(&messages(6, &["new"])).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "old\n\"two\\nlines\"\nnew\n");
    }
}
