//! A name server, which enters and exits a ring that a bootstrap has started.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use namering_common::address::Address;
use namering_common::files::{Lines, NameServerConfig, parse_name_server_id};
use namering_common::position::ServerId;
use namering_serve::{Plan, Role, ServerOptions, serve};
use namering_shell::parse_arguments;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  nameserver configs/ns-config.txt
  nameserver --id 600 --port 7402 --bootstrap 127.0.0.1:7400 --headless";

/// Open a name server's shell, in which `enter` joins a namering ring
#[derive(Parser)]
#[command(name = "nameserver", version, after_help = EXAMPLES)]
struct Arguments {
    /// A file with the ID, the port and the bootstrap's address; options override it
    #[arg(value_name = "NS_CONFIG", required_unless_present = "id")]
    config: Option<PathBuf>,
    /// This server's position on the ring, from 1 to 1023
    #[arg(long, value_parser = parse_name_server_id, allow_negative_numbers = true)]
    id: Option<ServerId>,
    /// The bootstrap's address
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap: Option<Address>,
    #[command(flatten)]
    options: ServerOptions,
}

fn main() -> ExitCode {
    let (Arguments { config, id, bootstrap, options }, _) = parse_arguments(Arguments::command());
    serve(&options, || {
        let config = config.map(|path| NameServerConfig::read(Lines::open(&path)?)).transpose()?;
        let id = id.or(config.as_ref().map(|config| config.id)).context("give a config file or --id")?;
        let port =
            options.port.or(config.as_ref().map(|config| config.port)).context("give a config file or --port")?;
        let bootstrap = bootstrap.or(config.map(|config| config.bootstrap)).or(options.join.clone());
        let bootstrap = bootstrap.context("give a config file, --bootstrap or --join")?;
        Ok(Plan { id, port, role: Role::NameServer { bootstrap } })
    })
}
