//! One running program, with its shell on pipes.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::{PATIENCE, wait_for, wait_until};

const UNREAD_LINES: usize = 65_536;

pub struct Program {
    child: Child,
    lines: Receiver<String>,
    log: PathBuf,
}

/// All that is left of a program that has ended.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    /// The lines of standard output that were not read earlier.
    pub lines: Vec<String>,
    pub log: String,
}

impl Program {
    /// Standard error goes to the file `log`.
    pub fn start(mut command: Command, log: PathBuf) -> Program {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&log).expect("the log is writable"));
        let mut child = command.spawn().expect("the program starts");
        let output = BufReader::new(child.stdout.take().expect("the output is piped"));
        let (sender, lines) = sync_channel(UNREAD_LINES);
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Program { child, lines, log }
    }

    #[track_caller]
    pub fn send(&mut self, command: &str) {
        let input = self.child.stdin.as_mut().expect("the input is open");
        input.write_all(format!("{command}\n").as_bytes()).expect("the program reads its input");
    }

    #[track_caller]
    pub fn line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("the program prints a line")
    }

    /// Checks the text that `command` prints.
    #[track_caller]
    pub fn says(&mut self, command: &str, wanted: &[&str]) {
        self.send(command);
        for line in wanted {
            assert_eq!(self.line(), *line, "{command:.80}");
        }
    }

    /// The next line of a program that runs with `--json`.
    #[track_caller]
    pub fn reply(&mut self) -> Value {
        serde_json::from_str(&self.line()).expect("the line is JSON")
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str) -> Value {
        self.send(command);
        self.reply()
    }

    /// The reply to a command that must succeed.
    #[track_caller]
    pub fn ok(&mut self, command: &str) -> Value {
        let reply = self.ask(command);
        assert_eq!(reply["ok"], true, "{command:.80}: {reply}");
        reply
    }

    /// The reply to a command that must fail with an error that mentions `cause`.
    #[track_caller]
    pub fn refuses(&mut self, command: &str, cause: &str) -> Value {
        let reply = self.ask(command);
        assert!(reply["error"].as_str().is_some_and(|error| error.contains(cause)), "{command:.80}: {reply}");
        reply
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `VmRSS` is the resident memory, and `VmHWM` its peak.
    pub fn memory_bytes(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).expect("the program is running");
        let line = status.lines().find(|line| line.starts_with(field));
        line.and_then(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).expect("Linux reports it") << 10
    }

    /// User and system time together, in the kernel's steps of 10 ms.
    pub fn cpu_time(&self) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.id())).expect("the program is running");
        let (_, fields) = stat.rsplit_once(')').expect("the program has a name");
        let ticks = fields.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<u64>().expect("a number"));
        Duration::from_millis(10 * ticks.sum::<u64>())
    }

    pub fn open_files(&self) -> u64 {
        std::fs::read_dir(format!("/proc/{}/fd", self.id())).expect("the program is running").count() as u64
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).expect("the program is still there");
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Waits for the program to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let mut lines = Vec::new();
        let status = wait_for("the program to end", || {
            lines.extend(self.lines.try_iter());
            self.child.try_wait().expect("the program is our child")
        });
        lines.extend(self.lines.iter());
        Finished { status: status.code(), lines, log: self.log() }
    }
}

/// As `kill -9`.
impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), self.log());
        }
    }
}

impl Finished {
    /// Checks that the program ended with status 2 and one error, which mentions `cause`.
    #[track_caller]
    pub fn assert_failed(&self, cause: &str) {
        let errors: Vec<_> = self.log.lines().filter(|line| line.starts_with("Error: ")).collect();
        assert!(self.status == Some(2) && matches!(errors[..], [error] if error.contains(cause)), "{self:#?}");
    }
}
