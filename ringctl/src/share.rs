//! `ringctl share`: a site's agent for shared tables.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::{ArgMatches, Args, FromArgMatches};
use namering_sharing::Config;
use namering_shell::Session;
use tokio::signal::unix::{SignalKind, signal};

use crate::remote::Remote;

const EXAMPLE: &str = r#"Example:
  ringctl share fleet.toml

A site file, whose paths are relative to it:
  site = "fleet"
  database = "fleet.db"
  application = "rules.sql"      # optional: SQL to run after each change

  [[export]]
  name = "cabs"
  table = "cabs"
  where = "area <> 'depot'"      # optional
  read_only = ["id", "area"]
  read_write = ["customer"]

  [[import]]
  from = "city/zones"
  table = "zones"
  read_only = ["zone", "fare"]

Edits that lose or are forbidden are undone, and kept in the table namering_conflicts."#;

/// Share rows and columns of an SQLite file with other sites, until Ctrl-C
#[derive(Args)]
#[command(after_help = EXAMPLE)]
struct ShareArgs {
    /// The site file
    #[arg(value_name = "SITE.toml")]
    site: PathBuf,
    /// Accept a table that was replaced by an empty one; its importers lose their copies
    #[arg(long)]
    allow_empty: bool,
}

pub fn command() -> clap::Command {
    ShareArgs::augment_args(clap::Command::new("share"))
}

pub async fn run(matches: &ArgMatches, mut remote: Remote) -> anyhow::Result<()> {
    let ShareArgs { site, allow_empty } = ShareArgs::from_arg_matches(matches)?;
    let config = Config::read(&site)?;
    let client = remote.client().await.map_err(|failure| anyhow!(failure.message))?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    Ok(namering_sharing::run(client, config, allow_empty, stop).await?)
}
