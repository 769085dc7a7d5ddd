//! The whole command, on files and sockets that each test sets up.

mod email;
mod files;
mod live;

use std::io::{self, BufRead, BufReader, PipeWriter};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{fs, thread};

use clap::Parser;
use tempfile::TempDir;

use super::{Console, Log, MatchArgs, run_on};

const DECLARATIONS: &str = "DECLARE EVENT A(v double, note string)\nDECLARE EVENT B(v double)\n\
    DECLARE STREAM S(A, B)\nDECLARE STREAM T(A, B)\n";
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Parser)]
struct Cli {
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    args: MatchArgs,
}

struct Setup {
    folder: TempDir,
    streams: String,
}

struct Run {
    input: PipeWriter,
    output: Receiver<String>,
    log: Receiver<String>,
    ended: Receiver<anyhow::Result<()>>,
}

struct Outcome {
    output: Vec<String>,
    log: Vec<String>,
    error: Option<String>,
}

impl Setup {
    /// `queries` is their text, or `CLI`.
    fn new(queries: &str) -> Self {
        let setup = Self { folder: TempDir::new().unwrap(), streams: String::new() };
        let declarations = setup.write("declarations", DECLARATIONS);
        let queries = match queries {
            "CLI" => queries.into(),
            _ => format!("FILE:{}", setup.write("queries", queries)),
        };
        setup.write("query", format!("FILE:{declarations}\n{queries}"));
        setup
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// `kind` is `STREAM:TYPE`.
    fn file(self, kind: &str, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.write(name, contents);
        self.source(&format!("{kind}:{path}"))
    }

    fn source(mut self, line: &str) -> Self {
        self.streams.extend([line, "\n"]);
        self
    }

    fn start(&self, options: &[&str]) -> Run {
        let files = ["match", "-q", &self.path("query"), "-s", &self.write("streams", &self.streams)];
        let cli = Cli::parse_from(files.iter().chain(options));
        let ((stdin, input), (printed, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let ((print, output), (say, log)) = (mpsc::channel(), mpsc::channel());
        let (end, ended) = mpsc::channel();
        thread::spawn(move || BufReader::new(printed).lines().try_for_each(|line| print.send(line.unwrap())));
        thread::spawn(move || {
            let log = Log::new(move |line| drop(say.send(line)));
            let console = Console { input: Box::new(stdin), output: Box::new(stdout), log };
            end.send(run_on(console, &cli.args, cli.json, &mut || anyhow::bail!("there is no ring")))
        });
        Run { input, output, log, ended }
    }

    fn run(&self, options: &[&str]) -> Outcome {
        self.start(&[&["--fastrun"], options].concat()).finish()
    }
}

impl Run {
    fn next_match(&self) -> String {
        self.output.recv_timeout(PATIENCE).expect("a match")
    }

    fn wait_for_log(&self, wanted: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.log.recv_timeout(PATIENCE).ok());
        lines.find(|line| line.contains(wanted)).expect(wanted)
    }

    fn finish(self) -> Outcome {
        drop(self.input);
        let ended = self.ended.recv_timeout(PATIENCE).expect("the end of the run");
        Outcome {
            output: self.output.iter().collect(),
            log: self.log.try_iter().collect(),
            error: ended.err().map(|error| format!("{error:#}")),
        }
    }
}

impl Outcome {
    /// The `v` of every event in every match of a run with `--json`.
    fn values(&self) -> Vec<f64> {
        assert_eq!(self.error, None);
        let matches = self.output.iter().map(|line| line.parse::<serde_json::Value>().unwrap());
        let events = matches.flat_map(|found| found["events"].as_array().unwrap().clone());
        events.map(|event| event["attributes"]["v"].as_f64().unwrap()).collect()
    }
}

#[track_caller]
fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{text:?} lacks {wanted:?}");
}
