//! The names with which a bootstrap starts a new ring.

use std::path::PathBuf;

use anyhow::Result;
use namering_common::files::{Record, Records};
use namering_node::Seed;

pub struct InitialData {
    /// The pairs in the config file, which come first.
    inline: Option<Records>,
    pub(crate) file: Option<PathBuf>,
    /// Takes the place of the others.
    pub(crate) backup: Option<PathBuf>,
}

impl InitialData {
    pub fn new(inline: Option<Records>, file: Option<PathBuf>) -> InitialData {
        InitialData { inline, file, backup: None }
    }

    pub fn from_backup(backup: PathBuf) -> InitialData {
        InitialData { inline: None, file: None, backup: Some(backup) }
    }

    /// The names, with their fingerprint.
    pub(crate) fn into_seed(self) -> Result<(Seed, Option<u64>)> {
        if let Some(backup) = &self.backup {
            return Ok((Seed::from_backup(backup)?, None));
        }
        let mut seed = Seed::default();
        let fingerprint = self.read(|record| Ok(seed.insert(&record.name, &record.value, record.expires_at_ms)?))?;
        Ok((seed, fingerprint))
    }

    /// Depends on the records and not on how they were typed. `None` if there are none.
    pub(crate) fn fingerprint(self) -> Result<Option<u64>> {
        self.read(|_| Ok(()))
    }

    fn read(self, mut accept: impl FnMut(&Record) -> Result<()>) -> Result<Option<u64>> {
        let from_file = self.file.as_deref().map(Records::open).transpose()?;
        let (mut checksum, mut count) = (crc32fast::Hasher::new(), 0u64);
        for record in self.inline.into_iter().chain(from_file).flatten() {
            let record = record?;
            accept(&record)?;
            for part in [&record.name, &record.value] {
                checksum.update(&(part.len() as u32).to_le_bytes());
                checksum.update(part);
            }
            checksum.update(&record.expires_at_ms.unwrap_or(u64::MAX).to_le_bytes());
            count += 1;
        }
        Ok((count > 0).then(|| count << 32 | u64::from(checksum.finalize())))
    }
}
