//! A ring of real servers, with default settings.

use anyhow::{Context, Result};
use namering_client::Client;
use namering_testing::{Lab, Program};

use crate::process;

pub struct Ring {
    /// Before `lab`, so that they end before their folder is removed.
    pub servers: Vec<Program>,
    pub ids: Vec<u16>,
    pub redis_ports: Vec<u16>,
    http_ports: Vec<u16>,
    pub lab: Lab,
}

impl Ring {
    /// `size` servers, evenly spaced, each with a Redis port.
    pub fn start(size: u16, options: &[&str]) -> Ring {
        Ring::start_in(Lab::default(), size, options)
    }

    pub fn start_in(lab: Lab, size: u16, options: &[&str]) -> Ring {
        let ids: Vec<_> = (0..size).map(|index| index * 1024 / size).collect();
        let [redis_ports, http_ports] = [(); 2].map(|()| ids.iter().map(|_| lab.free_port()).collect::<Vec<_>>());
        let start = |index: usize| {
            let [redis, http] = [redis_ports[index], http_ports[index]].map(|port| port.to_string());
            lab.member(ids[index], &[&["--redis-port", &redis, "--http-port", &http], options].concat())
        };
        let mut servers: Vec<_> = (0..ids.len()).map(start).collect();
        namering_testing::wait_until("a healthy ring", || servers[0].ask("ring")["healthy"] == true);
        Ring { servers, ids, redis_ports, http_ports, lab }
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(Client::connect(self.ids.iter().map(|&id| self.lab.address(id))).await?)
    }

    /// The times that any replica has become leader.
    pub fn elections(&self) -> Result<f64> {
        let won = |port| {
            let metrics = process::output(&self.lab, &format!("curl -sf --noproxy * http://127.0.0.1:{port}/metrics"))?;
            let count = metrics.lines().find_map(|line| line.strip_prefix("namering_elections_won_total "));
            Ok(count.context("no count of elections")?.parse::<f64>()?)
        };
        self.http_ports.iter().map(won).sum()
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.servers.iter().map(|server| server.cpu_time().as_secs_f64()).sum()
    }
}
