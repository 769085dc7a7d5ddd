//! The config files of the bootstrap and of a name server.

use std::cmp::Reverse;

use super::{Field, FileError, Lines, Records, Settings};
use crate::address::{Address, parse_port};
use crate::position::{Range, ServerId};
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

    /// The ID at which a new server best evens the load, given the IDs that are `taken`, in rising order, and the
    /// `names` in each position. `None` if no ID is free.
    ///
    /// Cutting an arc into a and b lowers the sum of the arcs' squares by 2ab, so the largest product wins: of
    /// names first, and of positions where that leaves a choice.
    pub fn suggest_id(taken: &[ServerId], names: &[u64]) -> Option<ServerId> {
        let arcs = taken.iter().zip(taken.iter().cycle().skip(1)).map(|(&after, &last)| Range { after, last });
        let cuts = arcs.flat_map(|arc| {
            let (all, mut before) = (arc.positions().map(|position| names[position.index()]).sum::<u64>(), 0);
            arc.positions().zip(1..arc.size()).map(move |(id, size)| {
                before += names[id.index()];
                (u128::from(before) * u128::from(all - before), size * (arc.size() - size), Reverse(id))
            })
        });
        cuts.max().map(|(_, _, Reverse(id))| id)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::position::{POSITIONS, Position};

    fn suggested(taken: &[u16], names: impl Fn(usize) -> u64) -> Option<u16> {
        let taken: Vec<_> = taken.iter().map(|&id| id.try_into().unwrap()).collect();
        NameServerConfig::suggest_id(&taken, &(0..POSITIONS).map(names).collect::<Vec<_>>()).map(u16::from)
    }

    #[test]
    fn without_names_the_widest_arc_is_halved() {
        assert_eq!(suggested(&[0], |_| 0), Some(512));
        assert_eq!(suggested(&[0, 300, 600], |_| 0), Some(812));
        assert_eq!(suggested(&Position::all().map(u16::from).collect::<Vec<_>>(), |_| 1), None);
    }

    #[test]
    fn the_fullest_arc_that_can_be_cut_is_halved() {
        let crowded = |position| u64::from((11..=30).contains(&position));
        assert_eq!(suggested(&[0, 300], crowded), Some(20));
        assert_eq!(suggested(&[0, 300], |position| if position == 700 { 1000 } else { crowded(position) }), Some(20));
    }
}
