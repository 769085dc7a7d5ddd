//! Reading everything that the ring stores. Each position is as it was at one instant; the whole is not.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use namering_common::message::{BackupPart, Refusal, Request};
use namering_common::position::{Position, ServerId};
use tokio::time::{Instant, sleep, timeout_at};

use crate::error::not_applied;
use crate::lane::PATIENCE;
use crate::ring::Ring;
use crate::{Client, Error};

const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// The parts of a backup, for [`namering_common::files::backup`] to store.
pub struct Backup {
    ring: Arc<Ring>,
    /// Position 0 comes first, so the checkpoints of standing queries, which are kept there, are older than their topics.
    positions_done: u16,
    /// Who has the rest of the current position, and under which token.
    rest: Option<(ServerId, u64)>,
    names: u64,
}

impl Backup {
    /// The next part, or `None` at the end.
    pub async fn next_part(&mut self) -> Result<Option<Bytes>, Error> {
        let Ok(position) = Position::try_from(self.positions_done) else { return Ok(None) };
        let (mut server, mut token) = match self.rest.take() {
            Some((server, token)) => (server, Some(token)),
            None => (self.ring.reachable(self.ring.map().owner(position)), None),
        };
        let give_up = Instant::now() + PATIENCE;
        let mut cause = Refusal::Unavailable(format!("server {server} is too slow"));
        let ask = async {
            loop {
                // A position that is interrupted starts again, and its later copy replaces the earlier.
                match self.ring.call(server, &Request::Backup { position, token: token.take() }).await {
                    Ok(part) => return part,
                    Err(refusal) => cause = refusal,
                }
                sleep(RETRY_PAUSE).await;
                self.ring.refresh(None).await;
                server = self.ring.reachable(cause.whom_to_ask_after(server));
            }
        };
        let BackupPart { bytes, rest, names } = timeout_at(give_up, ask).await.map_err(|_| not_applied(cause))?;
        self.rest = rest.map(|token| (server, token));
        if rest.is_none() {
            self.positions_done += 1;
            self.names += names;
        }
        Ok(Some(bytes))
    }

    pub fn positions_done(&self) -> u16 {
        self.positions_done
    }

    /// How many names those positions had.
    pub fn names(&self) -> u64 {
        self.names
    }
}

impl Client {
    /// Everything stored: names with their revisions and expiry times, and topics with their subscribers.
    pub fn backup(&self) -> Backup {
        Backup { ring: self.ring.clone(), positions_done: 0, rest: None, names: 0 }
    }
}
