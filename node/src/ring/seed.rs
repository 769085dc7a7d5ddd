//! The first data of a new ring.

use std::io;
use std::path::Path;

use namering_common::files::{FileError, backup};
use namering_common::op::{Rejection, check_sizes};
use namering_common::position::Position;

use crate::Error;
use crate::state::{Machine, Stage};

#[derive(Default)]
pub struct Seed(pub(super) Machine);

impl Seed {
    pub fn from_backup(path: &Path) -> Result<Seed, FileError> {
        let mut machine = Machine::default();
        backup::read(path, |part| machine.restore(part).map_err(io::Error::other))?;
        if Position::all().any(|position| machine.slot(position).stage != Stage::Held) {
            return Err(FileError { path: path.into(), line: None, cause: backup::CUT_SHORT.into() });
        }
        Ok(Seed(machine))
    }

    pub fn insert(&mut self, name: &[u8], value: &[u8], expires_at_ms: Option<u64>) -> Result<(), Rejection> {
        check_sizes(name, value).map(|()| self.0.slot_mut(Position::of(name)).shelf.seed(name, value, expires_at_ms))
    }

    /// Refuses data that a server with this much room could not hold.
    pub fn check_room(&self, max_memory_bytes: u64) -> Result<(), Error> {
        let bytes: u64 = Position::all().map(|position| self.0.slot(position).shelf.bytes() as u64).sum();
        if bytes > max_memory_bytes {
            return Err(Error::Refused(format!(
                "the data takes {bytes} bytes, and --max-memory is {max_memory_bytes}"
            )));
        }
        Ok(())
    }

    pub fn names(&self) -> u64 {
        Position::all().map(|position| self.0.slot(position).shelf.names() as u64).sum()
    }
}
