//! The duties that a replica has while it leads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use namering_common::message::Refusal;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout};

use super::reconcile::Silences;
use crate::node::Node;
use crate::raft::Replica;
use crate::state::Command;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Each of the directory's turns asks every server.
const DIRECTORY_REST: Duration = Duration::from_millis(500);
/// A hand-off begins with a new map, which ends the rest.
const GIVER_REST: Duration = Duration::from_secs(1);

/// Paces a loop: quick after a new map or new leadership, then ever slower, and at rest while not leading.
struct Pace {
    node: Arc<Node>,
    replica: Arc<Replica>,
    changes: tokio::sync::watch::Receiver<()>,
    pause: Duration,
    rest: Duration,
}

impl Pace {
    fn new(node: &Arc<Node>, replica: &Arc<Replica>) -> Pace {
        Pace {
            node: node.clone(),
            replica: replica.clone(),
            changes: node.identity.changes(),
            pause: SHORTEST_PAUSE,
            rest: LONGEST_PAUSE,
        }
    }

    /// Waits for the next turn, and returns whether leadership was interrupted since the last.
    async fn turn(&mut self, last: Result<bool, Refusal>) -> bool {
        self.pause = if last == Ok(true) { self.rest } else { self.pause.mul_f32(1.1).min(LONGEST_PAUSE) };
        if timeout(self.pause, self.changes.changed()).await.is_ok() {
            self.pause = SHORTEST_PAUSE;
        }
        let mut roles = self.replica.raft.server_metrics();
        let mut interrupted = false;
        while self.replica.confirm_lead().await.is_err() {
            (self.pause, interrupted) = (SHORTEST_PAUSE, true);
            if roles.borrow_and_update().state.is_leader() || roles.changed().await.is_err() {
                sleep(SHORTEST_PAUSE * 5).await;
            }
        }
        interrupted
    }
}

pub fn start(node: &Arc<Node>, replica: &Arc<Replica>) {
    replica.spawn(count_elections(replica.clone()));
    replica.spawn(tend(Pace::new(node, replica)));
    if replica.machine().map.is_some() || node.identity.map().is_some_and(|map| map.directory == replica.group) {
        replica.spawn(direct(Pace { rest: DIRECTORY_REST, ..Pace::new(node, replica) }));
    } else {
        replica.spawn(give(Pace { rest: GIVER_REST, ..Pace::new(node, replica) }));
        replica.spawn(sweep(Pace::new(node, replica)));
    }
}

async fn count_elections(replica: Arc<Replica>) {
    let (mut roles, mut last_won) = (replica.raft.server_metrics(), None);
    loop {
        let won = Some(roles.borrow_and_update()).filter(|role| role.state.is_leader()).map(|role| role.vote);
        if won.is_some() && std::mem::replace(&mut last_won, won) != won {
            replica.surroundings.counters.elections_won.fetch_add(1, Relaxed);
        }
        if roles.changed().await.is_err() {
            return;
        }
    }
}

async fn tend(mut pace: Pace) {
    let mut last = Ok(false);
    loop {
        pace.turn(last).await;
        last = async { pace.node.tend(&pace.replica, &pace.node.member_map()?).await }.await;
    }
}

async fn direct(mut pace: Pace) {
    let (mut last, mut silences) = (Ok(false), Silences::default());
    loop {
        if pace.turn(last).await {
            silences = Silences::default();
        }
        last = pace.node.reconcile(&pace.replica, &mut silences).await;
    }
}

async fn give(mut pace: Pace) {
    let mut last = Ok(false);
    loop {
        pace.turn(last).await;
        last = pace.node.give(&pace.replica).await.map(|()| true);
    }
}

async fn sweep(mut pace: Pace) {
    loop {
        pace.turn(Ok(true)).await;
        let time_ms = pace.node.host().now_ms();
        while pace.replica.machine().needs_sweep(time_ms)
            && pace.replica.propose(Command::Sweep { time_ms }).await.is_ok()
        {}
    }
}
