//! Sends a position to a client that is taking a backup, a part at a time.

use std::collections::VecDeque;
use std::time::Duration;

use namering_common::message::{BackupPart, Refusal};
use namering_common::position::Position;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::node::Node;
use crate::state::Extract;

const MAX_UNFINISHED: usize = 4;
const NEXT_PART_WAIT: Duration = Duration::from_secs(10);

/// The extracts whose later parts are still to be asked for, each with its token and when it was last read.
#[derive(Default)]
pub struct Backups(Mutex<VecDeque<(u64, Instant, Extract)>>);

impl Backups {
    pub fn drop_abandoned(&self) {
        self.0.lock().retain(|(_, read, _)| read.elapsed() < NEXT_PART_WAIT);
    }

    fn take(&self, wanted: u64) -> Option<Extract> {
        let mut extracts = self.0.lock();
        let index = extracts.iter().position(|&(token, ..)| token == wanted)?;
        extracts.remove(index).map(|(.., extract)| extract)
    }
}

impl Node {
    pub async fn backup_part(&self, position: Position, token: Option<u64>) -> Result<BackupPart, Refusal> {
        let mut extract = match token.and_then(|token| self.backups.take(token)) {
            Some(extract) => extract,
            None => {
                let replicas = self.replicas.running();
                let replica = &replicas[self.holder(&*self.member_map()?, &replicas, position)?];
                replica.confirm_lead().await?;
                replica.machine().extract(position)?
            }
        };
        let (bytes, names) = (extract.next_part(), extract.names);
        if extract.is_finished() {
            return Ok(BackupPart { bytes, rest: None, names });
        }
        let (token, mut extracts) = (self.host().random(), self.backups.0.lock());
        if extracts.len() >= MAX_UNFINISHED {
            return Err(Refusal::Busy("too many backups are being taken at once".into()));
        }
        extracts.push_back((token, Instant::now(), extract));
        Ok(BackupPart { bytes, rest: Some(token), names })
    }
}
