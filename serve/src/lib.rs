//! What `bnserver` and `nameserver` share: a server's life as a program, from its options to its ending.

mod auto_id;
mod commands;
mod http;
mod initial_data;
mod life;
mod metrics;
mod options;
mod own_client;
mod start;

use std::process::ExitCode;

pub use initial_data::InitialData;
use namering_common::address::Address;
use namering_common::position::ServerId;
use namering_shell::{Console, Failure, fail, start_logging};
pub use options::ServerOptions;

/// Who a server is, by its config file and options.
pub struct Plan {
    pub id: ServerId,
    pub port: u16,
    pub role: Role,
}

pub enum Role {
    Bootstrap(InitialData),
    NameServer { bootstrap: Address },
}

/// Runs a server until it ends.
pub fn serve(options: &ServerOptions, plan: impl FnOnce() -> anyhow::Result<Plan>) -> ExitCode {
    run(options, plan())
}

/// As [`serve`], for a name server that takes the ID which the ring suggests.
pub fn serve_with_auto_id(options: &ServerOptions, port: u16, bootstrap: Address) -> ExitCode {
    as_program(options, |console| auto_id::live(options, port, bootstrap, console))
}

/// Not generic, so that the server is compiled once and not in each program.
#[inline(never)]
fn run(options: &ServerOptions, plan: anyhow::Result<Plan>) -> ExitCode {
    as_program(options, |console| options.block_on(life::run(options, plan?, console)))
}

fn as_program(options: &ServerOptions, live: impl FnOnce(&Console) -> anyhow::Result<()>) -> ExitCode {
    let console = Console::new(options.json);
    let logs = start_logging(&console);
    let result = live(&console);
    drop(logs);
    // This answers no command, so it goes to standard error even with --json.
    result.map_or_else(|error| fail(&Console::new(false), &Failure::new(error), false), |()| ExitCode::SUCCESS)
}
