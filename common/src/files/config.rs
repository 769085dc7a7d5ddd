//! The config files of the bootstrap and of a name server.

use super::{Field, FileError, Lines, Records, Settings};
use crate::address::{Address, parse_port};
use crate::position::ServerId;
use crate::text::excerpt;

const BOOTSTRAP_ID: &str = "bnserver.id";
const BOOTSTRAP_HOST: &str = "bnserver.ip";
const BOOTSTRAP_PORT: &str = "bnserver.port";
const NAME_SERVER_ID: &str = "nameserver.id";
const NAME_SERVER_PORT: &str = "nameserver.port";

pub struct BootstrapConfig {
    pub port: u16,
    /// The pairs that follow the settings, not yet read.
    pub names: Records,
}

#[derive(Debug, PartialEq)]
pub struct NameServerConfig {
    pub id: ServerId,
    pub port: u16,
    pub bootstrap: Address,
}

impl BootstrapConfig {
    pub fn read(mut lines: Lines) -> Result<BootstrapConfig, FileError> {
        let settings = Settings::read_start(&mut lines, &[Field::Value(BOOTSTRAP_ID), Field::Value(BOOTSTRAP_PORT)])?;
        settings.get(BOOTSTRAP_ID, parse_bootstrap_id)?;
        Ok(BootstrapConfig { port: settings.get(BOOTSTRAP_PORT, parse_port)?, names: Records::new(lines) })
    }
}

impl NameServerConfig {
    pub fn read(lines: Lines) -> Result<NameServerConfig, FileError> {
        let bootstrap = Field::Address { host: BOOTSTRAP_HOST, port: BOOTSTRAP_PORT };
        let settings =
            Settings::read(lines, &[Field::Value(NAME_SERVER_ID), Field::Value(NAME_SERVER_PORT), bootstrap])?;
        Ok(NameServerConfig {
            id: settings.get(NAME_SERVER_ID, parse_name_server_id)?,
            port: settings.get(NAME_SERVER_PORT, parse_port)?,
            bootstrap: settings.address(BOOTSTRAP_HOST, BOOTSTRAP_PORT)?,
        })
    }
}

pub fn parse_bootstrap_id(text: &str) -> Result<ServerId, String> {
    let id = text.parse().ok().filter(|&id| id == ServerId::BOOTSTRAP);
    id.ok_or_else(|| format!("the bootstrap's ID must be 0, not {}", excerpt(text)))
}

pub fn parse_name_server_id(text: &str) -> Result<ServerId, String> {
    let id = text.parse().ok().filter(|&id| id != ServerId::BOOTSTRAP);
    id.ok_or_else(|| format!("a name server's ID must be a whole number from 1 to 1023, not {}", excerpt(text)))
}
