//! The commands that every shell on a ring has.

mod batch;
mod files;
mod list;
mod names;
mod queries;
mod ring;
mod subscribers;
mod topics;
mod watch;

use namering_client::{Client, Route};
pub use ring::with_hand_off_progress;

use crate::{Command, Failure};

/// The state of a shell that can reach a ring.
pub trait Session: Send + 'static {
    /// Called for every command, so it should keep its client.
    fn client(&mut self) -> impl Future<Output = Result<Client, Failure>>;
    /// How commands on one name travel.
    fn route(&mut self) -> &mut Route;
}

pub fn ring_commands<S: Session>() -> Vec<Command<S>> {
    let mut commands: Vec<_> = names::VERBS.iter().map(names::Verb::command).collect();
    commands.extend([batch::command(), list::command()]);
    commands.extend(watch::commands());
    commands.extend(topics::commands());
    commands.extend(subscribers::commands());
    commands.extend(queries::commands());
    commands.extend(files::commands());
    commands.extend(ring::commands());
    commands
}

async fn routed_client(session: &mut impl Session) -> Result<Client, Failure> {
    Ok(session.client().await?.routed(*session.route()))
}
