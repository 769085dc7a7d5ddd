//! Runs one command on a ring, or opens a shell on it.

mod bench;
mod credentials;
mod matching;
mod remote;
mod share;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser};
use namering_common::address::Address;
use namering_shell::{Command, Console, Failure, Report, Shell, fail, parse_arguments, ring_commands, start_logging};

use crate::credentials::CredentialsArgs;
use crate::remote::Remote;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  ringctl insert 900 Red kale
  ringctl --server 127.0.0.1:7401 --json lookup 900
  ringctl

Exit status: 0, or 1 if a name is not found or a condition is not met, or 2 after an error.";

/// Run one command on a namering ring, or with no command open a shell
#[derive(Parser)]
#[command(name = "ringctl", version, after_help = EXAMPLES)]
struct Arguments {
    /// Any servers of the ring, separated by commas
    #[arg(long, global = true, env = "NAMERING_SERVER", value_name = "HOST:PORT", value_delimiter = ',')]
    #[arg(default_value = "127.0.0.1:7400", help_heading = "Program options")]
    server: Vec<Address>,
    /// The client.pem of a ring that uses TLS
    #[arg(long, global = true, env = "NAMERING_CREDENTIALS", value_name = "FILE", help_heading = "Program options")]
    credentials: Option<PathBuf>,
    /// Print one JSON line for each command
    #[arg(long, global = true, help_heading = "Program options")]
    json: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut commands = ring_commands();
    commands.push(bench::command());
    let program = Arguments::command().subcommands(commands.iter().map(Command::subcommand));
    let program = program.subcommand(matching::command()).subcommand(share::command());
    let program = program.subcommand(CredentialsArgs::augment_args(clap::Command::new("credentials")));
    let (arguments, matches) = parse_arguments::<Arguments>(program);
    let console = Console::new(arguments.json);
    let _logs = start_logging(&console);
    let remote = Remote::new(arguments.server, arguments.credentials);
    // A subcommand that is not a shell command gets an arm of its own here.
    match matches.subcommand() {
        Some(("match", matches)) => finish(&console, matching::run(matches, remote, arguments.json).await),
        Some(("share", matches)) => finish(&console, share::run(matches, remote, &console).await),
        Some(("credentials", matches)) => {
            let options = CredentialsArgs::from_arg_matches(matches).expect("clap has checked them");
            finish(
                &console,
                credentials::make(&options).and_then(|report| Ok(console.print(report.field("ok", true))?)),
            )
        }
        Some((name, matches)) => Shell::new(console, commands, remote).run_once(name, matches).await,
        None => {
            commands.push(Command::new("exit", "End the program", async |_, _| Ok(Report::new().last())));
            Shell::new(console, commands, remote).run("ring> ").await;
            ExitCode::SUCCESS
        }
    }
}

fn finish(console: &Console, result: anyhow::Result<()>) -> ExitCode {
    result.map_or_else(|error| fail(console, &Failure::new(format_args!("{error:#}")), false), |()| ExitCode::SUCCESS)
}
