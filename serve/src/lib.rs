//! What `bnserver` and `nameserver` share: a server's life as a program, from its options to its ending.

mod commands;
mod initial_data;
mod life;
mod options;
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

/// Not generic, so that the server is compiled once and not in each program.
#[inline(never)]
fn run(options: &ServerOptions, plan: anyhow::Result<Plan>) -> ExitCode {
    let console = Console::new(options.json);
    let logs = start_logging(&console);
    let result = plan.and_then(|plan| {
        let runtime = options.runtime()?;
        let result = runtime.block_on(life::run(options, plan, &console));
        // A file that is still being read must not hold up the end.
        runtime.shutdown_background();
        result
    });
    drop(logs);
    // This answers no command, so it goes to standard error even with --json.
    result.map_or_else(|error| fail(&Console::new(false), &Failure::new(error), false), |()| ExitCode::SUCCESS)
}
