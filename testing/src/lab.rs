//! A temporary folder, and a ring whose servers run in it.

use std::collections::BTreeMap;
use std::net::{TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Finished, Program, binaries, wait_for};

const LOOPBACK: &str = "127.0.0.1";
/// Below the ports of outgoing connections, one of which could take a server's port while it restarts.
const PORTS: std::ops::Range<u16> = 10_000..32_000;

pub struct Lab {
    folder: TempDir,
    ports: Mutex<BTreeMap<u16, u16>>,
    /// Holding a UDP port tells the labs of every process that the TCP port of that number is spoken for.
    claims: Mutex<Vec<UdpSocket>>,
    started: AtomicUsize,
    launcher: Vec<String>,
}

impl Default for Lab {
    fn default() -> Lab {
        let (ports, claims, started, launcher) = Default::default();
        Lab { folder: TempDir::new().expect("there is a temporary folder"), ports, claims, started, launcher }
    }
}

impl Lab {
    /// A lab that puts the words of `launcher` before each program that it runs.
    pub fn launching_with(launcher: &str) -> Lab {
        Lab { launcher: launcher.split_whitespace().map(String::from).collect(), ..Lab::default() }
    }

    /// A file of the repository, such as a sample.
    pub fn sample(name: &str) -> String {
        binaries::workspace().join(name).display().to_string()
    }

    /// Programs run in the lab's folder, so to them the file is just `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).expect("the folder is writable");
    }

    /// The size of the state folder of server `id`.
    pub fn disk_bytes(&self, id: u16) -> u64 {
        let files = self.path(&format!("namering-state/{id}")).read_dir().expect("the server has started");
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    }

    /// A port that stays this lab's own.
    pub fn free_port(&self) -> u16 {
        let mut ports = PORTS.cycle().skip(std::process::id() as usize * 97 % PORTS.len()).take(PORTS.len());
        let claim = |port| {
            let claim = UdpSocket::bind((LOOPBACK, port)).ok()?;
            // Connecting, unlike listening, leaves nothing for a process that is being spawned to inherit.
            TcpStream::connect((LOOPBACK, port)).is_err().then_some((port, claim))
        };
        let (port, claim) = ports.find_map(claim).expect("some port is free");
        self.claims.lock().push(claim);
        port
    }

    /// The port of server `id`, which it keeps when it restarts.
    pub fn port(&self, id: u16) -> u16 {
        *self.ports.lock().entry(id).or_insert_with(|| self.free_port())
    }

    pub fn address(&self, id: u16) -> String {
        format!("{LOOPBACK}:{}", self.port(id))
    }

    /// A command for one of the programs, which reaches this lab's ring and no other.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let bootstrap_first = std::iter::once(self.address(0));
        let others: Vec<_> = self.ports.lock().keys().copied().filter(|&id| id != 0).collect();
        let servers: Vec<_> = bootstrap_first.chain(others.into_iter().map(|id| self.address(id))).collect();
        let mut words = self.launcher.iter().map(PathBuf::from).chain([binaries::path_of(program)]);
        let mut command = Command::new(words.next().expect("there is at least the program"));
        command.args(words).args(arguments).current_dir(&self.folder);
        command.env("NAMERING_SERVER", servers.join(",")).env("NAMERING_HISTORY", self.path("history"));
        command
    }

    pub fn start(&self, program: &str, arguments: &[&str]) -> Program {
        let name = program.rsplit('/').next().unwrap_or(program);
        let log = self.path(&format!("{}-{name}.log", self.started.fetch_add(1, Relaxed)));
        Program::start(self.command(program, arguments), log)
    }

    /// Runs a program that ends by itself.
    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) -> Finished {
        self.start(program, arguments).wait()
    }

    /// Starts server `id` from a config file, and does not wait for it. Server 0 is the bootstrap.
    pub fn server(&self, id: u16, arguments: &[&str]) -> Program {
        let (program, config) = match id {
            0 => ("bnserver", format!("0\n{}\n", self.port(0))),
            _ => ("nameserver", format!("{id}\n{}\n{}\n", self.port(id), self.address(0))),
        };
        let name = format!("{id}.txt");
        self.write(&name, config);
        self.start(program, &[&[name.as_str()], arguments].concat())
    }

    /// Starts server `id` with a JSON shell, and returns once it is in the ring.
    #[track_caller]
    pub fn member(&self, id: u16, arguments: &[&str]) -> Program {
        let mut server = self.server(id, &[&["--json"], arguments].concat());
        server.ok("enter");
        server
    }

    /// A healthy ring of members, with the bootstrap first in `ids`.
    #[track_caller]
    pub fn ring<const N: usize>(&self, ids: [u16; N]) -> [Program; N] {
        let servers = ids.map(|id| self.member(id, &[]));
        self.wait_until_healthy(&ids);
        servers
    }

    /// A JSON shell of `ringctl`.
    pub fn client(&self) -> Program {
        self.start("ringctl", &["--json"])
    }

    /// Waits for a healthy ring of just `ids`, and returns what `ring` then says.
    #[track_caller]
    pub fn wait_until_healthy(&self, ids: &[u16]) -> Value {
        let mut client = self.client();
        wait_for(&format!("a healthy ring of {ids:?}"), || {
            let ring = client.ask("ring");
            let servers = ring["servers"].as_array()?;
            let is_up = |&id: &u16| servers.iter().any(|server| server["id"] == id && server["up"] == true);
            (ring["healthy"] == true && servers.len() == ids.len() && ids.iter().all(is_up)).then_some(ring)
        })
    }
}
