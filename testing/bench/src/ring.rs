//! A ring of real servers, with default settings.

use anyhow::Result;
use namering_client::Client;
use namering_testing::{Lab, Program};

pub struct Ring {
    /// Before `lab`, so that they end before their folder is removed.
    pub servers: Vec<Program>,
    pub ids: Vec<u16>,
    pub redis_ports: Vec<u16>,
    pub lab: Lab,
}

impl Ring {
    /// `size` servers, evenly spaced, each with a Redis port.
    pub fn start(size: u16, options: &[&str]) -> Ring {
        Ring::start_in(Lab::default(), size, options)
    }

    pub fn start_in(lab: Lab, size: u16, options: &[&str]) -> Ring {
        let ids: Vec<_> = (0..size).map(|index| index * 1024 / size).collect();
        let redis_ports: Vec<_> = ids.iter().map(|_| lab.free_port()).collect();
        let start =
            |(&id, port): (&u16, &u16)| lab.member(id, &[&["--redis-port", &port.to_string()], options].concat());
        let mut servers: Vec<_> = ids.iter().zip(&redis_ports).map(start).collect();
        namering_testing::wait_until("a healthy ring", || servers[0].ask("ring")["healthy"] == true);
        Ring { servers, ids, redis_ports, lab }
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(Client::connect(self.ids.iter().map(|&id| self.lab.address(id))).await?)
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.servers.iter().map(|server| server.cpu_time().as_secs_f64()).sum()
    }
}
