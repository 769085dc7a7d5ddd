//! A name server, which enters and exits a ring that a bootstrap has started.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use namering_common::address::Address;
use namering_common::files::{Lines, NameServerConfig, parse_name_server_id};
use namering_common::position::ServerId;
use namering_serve::{Plan, Role, ServerOptions, serve, serve_with_auto_id};
use namering_shell::parse_arguments;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  nameserver configs/ns-config.txt
  nameserver --id 600 --port 7402 --bootstrap 127.0.0.1:7400 --headless
  nameserver --id auto --port 7404 --bootstrap 127.0.0.1:7400 --headless";

/// Open a name server's shell, in which `enter` joins a namering ring
#[derive(Parser)]
#[command(name = "nameserver", version, after_help = EXAMPLES)]
struct Arguments {
    /// A file with the ID, the port and the bootstrap's address; options override it
    #[arg(value_name = "NS_CONFIG", required_unless_present = "id")]
    config: Option<PathBuf>,
    /// This server's position on the ring, from 1 to 1023; `auto` takes the one that best evens the load
    #[arg(long, value_parser = parse_id, allow_negative_numbers = true)]
    id: Option<Id>,
    /// The bootstrap's address
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap: Option<Address>,
    #[command(flatten)]
    options: ServerOptions,
}

#[derive(Clone, Copy)]
enum Id {
    Given(ServerId),
    Auto,
}

fn parse_id(text: &str) -> Result<Id, String> {
    if text.eq_ignore_ascii_case("auto") { Ok(Id::Auto) } else { parse_name_server_id(text).map(Id::Given) }
}

impl Arguments {
    /// The ID, the port and the bootstrap's address.
    fn settle(&self) -> anyhow::Result<(Id, u16, Address)> {
        let config = self.config.as_ref().map(|path| NameServerConfig::read(Lines::open(path)?)).transpose()?;
        let id =
            self.id.or(config.as_ref().map(|config| Id::Given(config.id))).context("give a config file or --id")?;
        let port = self.options.port.or(config.as_ref().map(|config| config.port));
        let port = port.context("give a config file or --port")?;
        let bootstrap = self.bootstrap.clone().or(config.map(|config| config.bootstrap)).or(self.options.join.clone());
        Ok((id, port, bootstrap.context("give a config file, --bootstrap or --join")?))
    }
}

fn main() -> ExitCode {
    let (arguments, _) = parse_arguments::<Arguments>(Arguments::command());
    let options = &arguments.options;
    match arguments.settle() {
        Ok((Id::Auto, port, bootstrap)) => serve_with_auto_id(options, port, bootstrap),
        Ok((Id::Given(id), port, bootstrap)) => {
            serve(options, || Ok(Plan { id, port, role: Role::NameServer { bootstrap } }))
        }
        Err(error) => serve(options, || Err(error)),
    }
}
