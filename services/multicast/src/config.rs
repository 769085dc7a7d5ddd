//! The config files of the coordinator and of a participant.

use std::path::PathBuf;
use std::time::Duration;

use namering_common::address::{Address, parse_port};
use namering_common::files::{Field, FileError, Lines, Settings};
use namering_common::text::excerpt;

const PORT: &str = "coordinator.port";
const THRESHOLD: &str = "coordinator.threshold";
const ID: &str = "participant.id";
const LOG: &str = "participant.logfile";
const COORDINATOR_HOST: &str = "participant.coordinatorIp";
const COORDINATOR_PORT: &str = "participant.coordinatorPort";

pub type MemberId = u64;

#[derive(Debug, PartialEq)]
pub struct CoordinatorConfig {
    pub port: u16,
    /// A member that comes back gets no message older than this.
    pub threshold: Duration,
}

#[derive(Debug, PartialEq)]
pub struct ParticipantConfig {
    pub id: MemberId,
    pub log: PathBuf,
    pub coordinator: Address,
}

impl CoordinatorConfig {
    pub fn read(lines: Lines) -> Result<CoordinatorConfig, FileError> {
        let settings = Settings::read(lines, &[Field::Value(PORT), Field::Value(THRESHOLD)])?;
        let seconds = |text: &str| {
            let threshold = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            threshold.ok_or_else(|| format!("the threshold must be a number of seconds, not {}", excerpt(text)))
        };
        Ok(CoordinatorConfig { port: settings.get(PORT, parse_port)?, threshold: settings.get(THRESHOLD, seconds)? })
    }
}

impl ParticipantConfig {
    pub fn read(lines: Lines) -> Result<ParticipantConfig, FileError> {
        let coordinator = Field::Address { host: COORDINATOR_HOST, port: COORDINATOR_PORT };
        let settings = Settings::read(lines, &[Field::Value(ID), Field::Value(LOG), coordinator])?;
        let id = |text: &str| text.parse().map_err(|_| format!("the ID must be a whole number, not {}", excerpt(text)));
        Ok(ParticipantConfig {
            id: settings.get(ID, id)?,
            log: settings.get(LOG, |path| Ok(path.into()))?,
            coordinator: settings.address(COORDINATOR_HOST, COORDINATOR_PORT)?,
        })
    }
}
