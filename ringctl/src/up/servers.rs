//! The processes of `ringctl up`, and the temporary folder in which they run.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use namering_client::Client;
use namering_common::map::Phase;
use namering_common::message::ServerStatus;
use namering_common::position::ServerId;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::server;

pub const MAX_SERVERS: usize = 64;
const START_WAIT: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Clones share the processes: the shell's thread, which may never end, cannot be left to stop them.
#[derive(Clone)]
pub struct Servers {
    pub bootstrap: SocketAddr,
    pub page: SocketAddr,
    folder: PathBuf,
    running: Arc<Mutex<BTreeMap<ServerId, Process>>>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Servers {
    pub fn new(port: u16, http_port: u16) -> Result<Servers> {
        let folder =
            tempfile::Builder::new().prefix("namering-up-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        fs::write(folder.path().join(server::DATA_FILE), include_str!("sample.txt"))?;
        let [bootstrap, page] = [port, http_port].map(|port| (Ipv4Addr::LOCALHOST, port).into());
        Ok(Servers { bootstrap, page, folder: folder.keep(), running: Arc::default() })
    }

    pub async fn start_bootstrap(&self) -> Result<Client> {
        let (port, http_port) = (self.bootstrap.port().to_string(), self.page.port().to_string());
        self.spawn(ServerId::BOOTSTRAP, &["--port", &port, "--http-port", &http_port])?;
        self.wait_for(ServerId::BOOTSTRAP, async || Client::connect([self.bootstrap.to_string()]).await.ok()).await
    }

    /// Returns once the name server has entered or resumed.
    pub async fn start(&self, id: ServerId, client: &Client) -> Result<()> {
        let serving = async || {
            let serves = |server: &ServerStatus| server.id == id && server.up && server.phase == Phase::Serving;
            client.status().await.ok()?.servers.into_iter().find(serves)
        };
        ensure!(serving().await.is_none(), "server {id} is already running");
        self.spawn(id, &["--join", &self.bootstrap.to_string()])?;
        self.wait_for(id, serving).await.map(drop)
    }

    pub async fn wait_until_healthy(&self, client: &Client) -> Result<()> {
        self.wait_for(ServerId::BOOTSTRAP, async || client.status().await.ok()?.healthy.then_some(())).await
    }

    pub fn stop(&self, id: ServerId) -> Result<()> {
        self.running.lock().remove(&id).map(drop).with_context(|| format!("this shell is not running a server {id}"))
    }

    pub fn end(&self) {
        self.running.lock().clear();
        server::remove(&self.folder);
    }

    fn log(&self, id: ServerId) -> PathBuf {
        self.folder.join(format!("{id}.log"))
    }

    fn spawn(&self, id: ServerId, options: &[&str]) -> Result<()> {
        let mut running = self.running.lock();
        running.remove(&id);
        ensure!(running.len() < MAX_SERVERS, "`up` runs at most {MAX_SERVERS} servers");
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(server::PROGRAM_NAME).arg(id.to_string()).arg(&self.folder).arg("--headless").args(options);
        // By a relative path, a server that is just starting cannot bring the folder back once it is removed.
        command.current_dir(&self.folder).arg("--state").arg(id.to_string());
        // In a group of its own, it does not get the Ctrl-C that is meant for the shell.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(self.log(id))?);
        running.insert(id, Process(command.spawn().context("cannot start a server")?));
        Ok(())
    }

    /// Fails, with its last words, if server `id` ends first.
    async fn wait_for<T>(&self, id: ServerId, found: impl AsyncFn() -> Option<T>) -> Result<T> {
        let (give_up, mut last_ask) = (Instant::now() + START_WAIT, Duration::ZERO);
        while Instant::now() < give_up {
            // Asking makes work for every server, so a slow ring is asked less often.
            sleep((4 * last_ask).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            if self.running.lock().get_mut(&id).is_none_or(|process| !matches!(process.0.try_wait(), Ok(None))) {
                let log = fs::read_to_string(self.log(id))?;
                let cause = log.lines().last().unwrap_or("it was killed").trim_start_matches("Error: ");
                bail!("server {id} could not start: {cause}");
            }
            let asked = Instant::now();
            match found().await {
                Some(value) => return Ok(value),
                None => last_ask = asked.elapsed(),
            }
        }
        bail!("server {id} is not ready after {START_WAIT:?}")
    }
}
