//! Runs one command on a ring, or opens a shell on it.

mod bench;
mod credentials;
mod matching;
mod remote;
mod share;
mod up;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use namering_common::address::Address;
use namering_shell::{
    Command, Console, Failure, Report, Session, Shell, fail, parse_arguments, ring_commands, start_logging,
};

use crate::credentials::CredentialsArgs;
use crate::remote::Remote;
use crate::up::UpArgs;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// These act on the shell that runs them, so alone they would do nothing.
const SHELL_ONLY: [&str; 2] = ["route", "unwatch"];

const EXAMPLES: &str = "\
Examples:
  ringctl up 5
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

/// Print a script with which your shell completes ringctl's commands and options
#[derive(Args)]
#[command(after_help = "Example:\n  source <(ringctl completions bash)")]
struct CompletionsArgs {
    shell: clap_complete::Shell,
}

fn main() -> ExitCode {
    let is_server = std::env::args_os().next().is_some_and(|name| name == up::server::PROGRAM_NAME);
    if is_server { up::server::main() } else { control() }
}

fn commands<S: Session>() -> Vec<Command<S>> {
    ring_commands().into_iter().chain([bench::command()]).collect()
}

fn program() -> clap::Command {
    let one_shots = commands::<Remote>().into_iter().map(|command| command.subcommand());
    Arguments::command()
        .subcommand(UpArgs::augment_args(clap::Command::new("up")))
        .subcommands(one_shots.filter(|command| !SHELL_ONLY.contains(&command.get_name())))
        .subcommand(matching::command())
        .subcommand(share::command())
        .subcommand(CredentialsArgs::augment_args(clap::Command::new("credentials")))
        .subcommand(CompletionsArgs::augment_args(clap::Command::new("completions")))
}

#[tokio::main(flavor = "current_thread")]
async fn control() -> ExitCode {
    let (arguments, matches) = parse_arguments::<Arguments>(program());
    let console = Console::new(arguments.json);
    let _logs = start_logging(&console);
    let remote = Remote::new(arguments.server, arguments.credentials);
    // A subcommand that is not a shell command gets an arm of its own here.
    match matches.subcommand() {
        Some(("up", matches)) => finish(&console, up::run(checked(matches), &console).await),
        Some(("match", matches)) => finish(&console, matching::run(matches, remote, arguments.json).await),
        Some(("share", matches)) => finish(&console, share::run(matches, remote).await),
        Some(("credentials", matches)) => {
            finish(&console, credentials::make(&checked(matches)).and_then(|report| Ok(console.print(report)?)))
        }
        Some(("completions", matches)) => finish(&console, print_completions(checked(matches))),
        Some((name, matches)) => Shell::new(console, commands(), remote).run_once(name, matches).await,
        None => {
            open_shell(console, [], remote).await;
            ExitCode::SUCCESS
        }
    }
}

fn checked<A: FromArgMatches>(matches: &ArgMatches) -> A {
    A::from_arg_matches(matches).expect("clap has checked them")
}

async fn open_shell<S: Session>(console: Console, own: impl IntoIterator<Item = Command<S>>, session: S) {
    let exit = Command::new("exit", "End the program", async |_, _| Ok(Report::new().last()));
    Shell::new(console, commands().into_iter().chain(own).chain([exit]).collect(), session).run("ring> ").await;
}

fn print_completions(CompletionsArgs { shell }: CompletionsArgs) -> anyhow::Result<()> {
    // Written straight to a closed pipe, the generator would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program(), "ringctl", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn finish(console: &Console, result: anyhow::Result<()>) -> ExitCode {
    result.map_or_else(|error| fail(console, &Failure::new(format_args!("{error:#}")), false), |()| ExitCode::SUCCESS)
}
