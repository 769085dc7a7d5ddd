//! `ringctl share`: a site's agent for shared tables.

use clap::ArgMatches;
use namering_shell::Console;

use crate::remote::Remote;

pub fn command() -> clap::Command {
    clap::Command::new("share").hide(true)
}

pub async fn run(_matches: &ArgMatches, _remote: Remote, _console: &Console) -> anyhow::Result<()> {
    anyhow::bail!("shared tables are not built yet")
}
