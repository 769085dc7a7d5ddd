//! A member of a multicast group.

use std::io::IsTerminal;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use namering_common::access;
use namering_common::files::Lines;
use namering_multicast::config::ParticipantConfig;
use namering_multicast::participant::{Participant, run_shell};
use namering_multicast::run_program;
use namering_shell::{Console, parse_arguments};

/// Open the shell of a member of a multicast group
#[derive(Parser)]
#[command(name = "participant", version, after_help = "Example:\n  participant configs/participant-1.txt")]
struct Arguments {
    /// A file with the ID, the log file and the coordinator's address
    config: PathBuf,
    /// The address to listen on [default: the one that the coordinator sees]
    #[arg(long, value_name = "IP")]
    bind: Option<IpAddr>,
    /// The client.pem of a group that uses TLS
    #[arg(long, value_name = "FILE", env = "NAMERING_CREDENTIALS")]
    credentials: Option<PathBuf>,
    /// Allow listening on an address other than loopback without TLS
    #[arg(long, conflicts_with = "credentials")]
    insecure: bool,
    /// Print one JSON line for each command
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let (Arguments { config, bind, credentials, insecure, json }, _) = parse_arguments(Arguments::command());
    let console = Console::new(json);
    run_program(&console, async {
        let config = ParticipantConfig::read(Lines::open(&config)?)?;
        let (credentials, log) = (credentials.as_deref(), config.log.display().to_string());
        let mut participant =
            Participant::new(config, access::host(credentials, false)?, access::callback_host(credentials, insecure)?);
        participant.bind = bind;
        if !json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
            console.note(format_args!("Messages go to {log}. Type `register PORT`, `reconnect PORT` or `help`."));
            participant.screen = Some(console.clone());
        }
        Ok(run_shell(participant, &console).await?)
    })
}
