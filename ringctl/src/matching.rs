//! `ringctl match`: pattern queries over streams.

use clap::{ArgMatches, Args, FromArgMatches};
use namering_patterns::MatchArgs;

use crate::remote::Remote;

pub fn command() -> clap::Command {
    MatchArgs::augment_args(clap::Command::new("match"))
}

pub async fn run(matches: &ArgMatches, _remote: Remote, json: bool) -> anyhow::Result<()> {
    namering_patterns::run(MatchArgs::from_arg_matches(matches)?, json)
}
