//! Runs the queries that fall to one server.

mod input;
mod matcher;
mod run;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use namering_client::{Action, Client, Step};
use namering_common::position::ServerId;
use namering_common::topic::TopicId;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, stored};

/// A look is one read while there are no queries, and writes nothing.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// What the queries of one server share.
#[derive(Clone)]
struct Runner {
    client: Client,
    server: ServerId,
    /// The queries take turns, so that together they use one core at most.
    turn: Arc<Semaphore>,
}

/// Runs each query whose name `server` answers for, until this future is dropped.
pub async fn serve(client: Client, server: ServerId) -> Infallible {
    let runner = Runner { client, server, turn: Arc::new(Semaphore::new(1)) };
    let mut running: BTreeMap<(String, TopicId), AbortOnDropHandle<()>> = BTreeMap::new();
    loop {
        // While the ring cannot answer, what runs goes on running.
        if let Ok(queries) = stored::names(&runner.client).await {
            running.retain(|query, task| queries.contains(query) && !task.is_finished());
            let places = join_all(queries.iter().map(|(name, _)| runner.place_of(name))).await;
            for (query, place) in queries.into_iter().zip(places) {
                match place {
                    Some(place) if place != server => drop(running.remove(&query)),
                    Some(_) if !running.contains_key(&query) => {
                        let task = tokio::spawn(run::run(runner.clone(), query.0.clone()));
                        running.insert(query, AbortOnDropHandle::new(task));
                    }
                    _ => {}
                }
            }
        }
        sleep(LOOK_INTERVAL).await;
    }
}

impl Runner {
    async fn place_of(&self, name: &str) -> Option<ServerId> {
        Some(self.client.run(Step::new(name.to_owned(), Action::Read)).await.ok()?.path.server())
    }

    /// Does `work` away from the threads that serve the ring.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        let turn = self.turn.clone().acquire_owned().await;
        let done = spawn_blocking(move || {
            let _turn = turn;
            work()
        });
        done.await.map_err(|error| Error::Refused(format!("the engine failed: {error}")))
    }
}

/// Waits a little if `error` may pass, and otherwise gives it back.
async fn ride_out(error: Error) -> Result<(), Error> {
    if !error.may_pass() {
        return Err(error);
    }
    sleep(RETRY_PAUSE).await;
    Ok(())
}
