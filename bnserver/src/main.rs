//! The bootstrap server, which starts a ring and has ID 0.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use namering_common::files::{BootstrapConfig, Lines, parse_bootstrap_id};
use namering_common::position::ServerId;
use namering_serve::{InitialData, Plan, Role, ServerOptions, serve};
use namering_shell::parse_arguments;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  bnserver configs/bs-config.txt data/data.txt
  bnserver --port 7400 --data data/data.txt --headless";

/// Start or resume a namering ring, then open a shell on it
#[derive(Parser)]
#[command(name = "bnserver", version, after_help = EXAMPLES)]
struct Arguments {
    /// A file with the ID and port, and perhaps names for a new ring
    #[arg(value_name = "BS_CONFIG", required_unless_present = "port")]
    config: Option<PathBuf>,
    /// A file of names for a new ring; a restart does not load it again
    data: Option<PathBuf>,
    /// The same as DATA, for use without a config file
    #[arg(long = "data", value_name = "FILE", conflicts_with = "data")]
    data_option: Option<PathBuf>,
    /// Start the new ring from a file that `backup` wrote; add --fresh if this server has a ring
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "data_option", "join"])]
    restore: Option<PathBuf>,
    /// The bootstrap's ID, which is always 0
    #[arg(long, value_parser = parse_bootstrap_id)]
    id: Option<ServerId>,
    #[command(flatten)]
    options: ServerOptions,
}

fn main() -> ExitCode {
    let (Arguments { config, data, data_option, restore, options, .. }, _) = parse_arguments(Arguments::command());
    serve(&options, || {
        let config = config.map(|path| BootstrapConfig::read(Lines::open(&path)?)).transpose()?;
        let (port, inline) = config.map(|config| (config.port, config.names)).unzip();
        let port = options.port.or(port).expect("clap requires --port or a config file");
        let data = restore.map_or_else(|| InitialData::new(inline, data.or(data_option)), InitialData::from_backup);
        Ok(Plan { id: ServerId::BOOTSTRAP, port, role: Role::Bootstrap(data) })
    })
}
