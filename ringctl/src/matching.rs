//! `ringctl match`: pattern queries over streams.

use anyhow::anyhow;
use clap::{ArgMatches, Args, FromArgMatches};
use namering_patterns::MatchArgs;
use namering_shell::Session;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::remote::Remote;

pub fn command() -> clap::Command {
    MatchArgs::augment_args(clap::Command::new("match"))
}

pub async fn run(matches: &ArgMatches, mut remote: Remote, json: bool) -> anyhow::Result<()> {
    let (args, runtime) = (MatchArgs::from_arg_matches(matches)?, Handle::current());
    let mut connect = move || {
        let client = runtime.block_on(remote.client()).map_err(|failure| anyhow!(failure.message))?;
        Ok((client, runtime.clone()))
    };
    spawn_blocking(move || namering_patterns::run(args, json, &mut connect)).await?
}
