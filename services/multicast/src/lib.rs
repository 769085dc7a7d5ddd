//! A multicast group that keeps messages for its offline members.
//!
//! The group is one topic, and each member is a named subscriber of it, so the [`coordinator`] stores nothing
//! itself. A [`participant`] sends it requests. For each member that is online, a courier in the coordinator
//! connects back to the member's port and delivers the topic's messages. A member whose courier goes quiet
//! asks for another, which is how the group carries on after the coordinator restarts.

pub mod config;
pub mod coordinator;
pub mod participant;
mod wire;

use std::process::ExitCode;

use namering_shell::{Console, Failure, fail, start_logging};

/// Runs a program to its end, and prints the error that ends it, if any.
pub fn run_program(console: &Console, program: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let logs = start_logging(console);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(program));
    drop(logs);
    // This answers no command, so it goes to standard error even with --json.
    result.map_or_else(|error| fail(&Console::new(false), &Failure::new(error), false), |()| ExitCode::SUCCESS)
}
