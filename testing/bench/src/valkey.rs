//! Valkey in the shapes that namering is compared with. It syncs every write, as namering does.

use anyhow::Result;
use namering_testing::{Lab, Program, wait_until};

use crate::process;

pub struct Valkey {
    pub servers: Vec<Program>,
    pub ports: Vec<u16>,
    pub lab: Lab,
}

impl Valkey {
    /// `options` is given the ports of the servers that are already running.
    fn start(count: usize, options: impl Fn(&Lab, &[u16]) -> String) -> Result<Valkey> {
        let mut valkey = Valkey { servers: Vec::new(), ports: Vec::new(), lab: Lab::default() };
        for _ in 0..count {
            let (port, options) = (valkey.lab.free_port(), options(&valkey.lab, &valkey.ports));
            std::fs::create_dir(valkey.lab.path(&port.to_string()))?;
            valkey
                .lab
                .write("valkey.conf", "save \"\"\nappendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n");
            let line = format!(
                "valkey-server valkey.conf --bind 127.0.0.1 --port {port} --dir {port} --logfile log {options}"
            );
            valkey.servers.push(process::start(&valkey.lab, &line));
            valkey.ports.push(port);
            valkey.wait_for(port, "ping", "PONG");
        }
        Ok(valkey)
    }

    /// A primary and `replicas`.
    pub fn replicated(replicas: usize) -> Result<Valkey> {
        let follow = |_: &Lab, ports: &[u16]| {
            ports.first().map_or(String::new(), |port| format!("--replicaof 127.0.0.1 {port}"))
        };
        let valkey = Valkey::start(1 + replicas, follow)?;
        valkey.ports[1..].iter().for_each(|&port| valkey.wait_for(port, "info replication", "master_link_status:up"));
        Ok(valkey)
    }

    /// Cluster nodes that do not know each other yet.
    pub fn nodes(count: usize) -> Result<Valkey> {
        Valkey::start(count, |lab, _| format!("--cluster-enabled yes --cluster-port {}", lab.free_port()))
    }

    /// Three primaries with two replicas each.
    pub fn cluster() -> Result<Valkey> {
        let valkey = Valkey::nodes(9)?;
        let addresses: Vec<_> = valkey.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        valkey.cli(
            valkey.ports[0],
            &format!("--cluster create {} --cluster-replicas 2 --cluster-yes", addresses.join(" ")),
        )?;
        valkey.ports.iter().for_each(|&port| valkey.wait_for(port, "cluster info", "cluster_state:ok"));
        valkey.ports[3..].iter().for_each(|&port| valkey.wait_for(port, "info replication", "master_link_status:up"));
        Ok(valkey)
    }

    pub fn cli(&self, port: u16, command: &str) -> Result<String> {
        process::output(&self.lab, &format!("valkey-cli -h 127.0.0.1 -p {port} {command}"))
    }

    pub fn wait_for(&self, port: u16, command: &str, text: &str) {
        wait_until(&format!("{text} from Valkey"), || self.cli(port, command).is_ok_and(|reply| reply.contains(text)));
    }
}
