//! Stops SQL that never ends, which would hold the user's database for ever.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

use crate::error::{Error, Result};

/// In instructions of SQLite's virtual machine.
const CHECK_EVERY: i32 = 1000;

#[derive(Clone)]
pub struct TimeLimit {
    limit: Duration,
    /// `None` for the agent's own statements, which take as long as the tables need.
    deadline: Arc<Mutex<Option<Instant>>>,
}

impl TimeLimit {
    pub fn install(db: &mut Connection, limit: Duration) -> Result<TimeLimit> {
        let deadline = Arc::new(Mutex::new(None));
        let time_limit = TimeLimit { limit, deadline: deadline.clone() };
        db.progress_handler(CHECK_EVERY, Some(move || deadline.lock().is_some_and(|at| Instant::now() >= at)))?;
        Ok(time_limit)
    }

    /// Overrunning is not a refusal, for each half of a refused batch would be tried and overrun in its turn.
    pub fn bound<T>(&self, subject: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        *self.deadline.lock() = Some(Instant::now() + self.limit);
        let result = work();
        *self.deadline.lock() = None;
        result.map_err(|error| match error {
            Error::Sql(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                Error::Unfit(format!("{subject} ran for over {:?}; look for a recursion that never ends", self.limit))
            }
            other => other,
        })
    }
}
