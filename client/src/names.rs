//! Operations on names.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use namering_common::op::{Op, Reply};
use namering_common::position::Position;

use crate::{Action, Answer, Client, Condition, Entry, Error, Expiry, Outcome, Rejection, Revision, Route, Step};

pub(crate) fn owned(bytes: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(bytes.as_ref())
}

fn after(time_to_live: Duration) -> Expiry {
    Expiry::AfterMs(time_to_live.as_millis().try_into().unwrap_or(u64::MAX))
}

impl Client {
    /// Runs any one step. The methods below are its common forms.
    pub async fn run(&self, step: Step) -> Result<Answer<Outcome>, Error> {
        let Answer { value, path } = self.submit(Position::of(&step.name), Op::Step(step)).await?.await?;
        match value {
            Reply::Step(outcome) => Ok(Answer { value: outcome?, path }),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// The value of `name`, or `None` if the ring does not have it.
    pub async fn lookup(&self, name: impl AsRef<[u8]>) -> Result<Answer<Option<Bytes>>, Error> {
        Ok(self.entry(name).await?.map(|entry| entry?.value))
    }

    /// The value of `name` with its revision and time to live.
    pub async fn entry(&self, name: impl AsRef<[u8]>) -> Result<Answer<Option<Entry>>, Error> {
        Ok(self.run(Step::new(owned(name), Action::Read).fetching()).await?.map(|outcome| outcome.before))
    }

    /// Sets `name`, replacing any value and time to live.
    pub async fn insert(&self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Answer<Revision>, Error> {
        Ok(self.insert_if(name, value, None, Condition::Always).await?.map(Option::unwrap_or_default))
    }

    /// Sets `name` if `when` holds, and otherwise answers `None`.
    pub async fn insert_if(
        &self,
        name: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        time_to_live: Option<Duration>,
        when: Condition,
    ) -> Result<Answer<Option<Revision>>, Error> {
        self.write(name, Action::Put(owned(value), time_to_live.map_or(Expiry::Never, after)), when).await
    }

    /// Answers `None` if there was no such name.
    pub async fn delete(&self, name: impl AsRef<[u8]>) -> Result<Answer<Option<Revision>>, Error> {
        self.delete_if(name, Condition::Always).await
    }

    pub async fn delete_if(&self, name: impl AsRef<[u8]>, when: Condition) -> Result<Answer<Option<Revision>>, Error> {
        self.write(name, Action::Delete, when).await
    }

    /// Gives `name` a new time to live, or none. Answers `None` if it is gone or `when` does not hold.
    pub async fn renew(
        &self,
        name: impl AsRef<[u8]>,
        time_to_live: Option<Duration>,
        when: Condition,
    ) -> Result<Answer<Option<Revision>>, Error> {
        self.write(name, Action::Expire(time_to_live.map_or(Expiry::Never, after)), when).await
    }

    /// Adds `by` to a decimal value, and answers the sum. An absent name counts as 0.
    pub async fn increment(&self, name: impl AsRef<[u8]>, by: i64) -> Result<Answer<i64>, Error> {
        Ok(self
            .run(Step::new(owned(name), Action::Increment(by)))
            .await?
            .map(|outcome| outcome.sum.unwrap_or_default()))
    }

    /// Runs `steps` with nothing in between if every guard holds, and otherwise answers `None`.
    /// All the names must share a position, which a common `{tag}` ensures.
    pub async fn atomically(
        &self,
        guards: Vec<(Bytes, Condition)>,
        steps: Vec<Step>,
    ) -> Result<Answer<Option<Vec<Result<Outcome, Rejection>>>>, Error> {
        let op = Op::Atomic { guards, steps };
        let position = op.names().next().map_or(Position::BOOTSTRAP, |name| Position::of(name));
        match self.submit(position, op).await?.await? {
            Answer { value: Reply::Atomic(value), path } => Ok(Answer { value, path }),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// The number of names in `positions`.
    pub async fn count(&self, positions: impl Iterator<Item = Position>) -> Result<u64, Error> {
        Ok(self.counts(positions).await?.into_iter().sum())
    }

    /// The number of names in each of the 1024 positions.
    pub async fn names_per_position(&self) -> Result<Vec<u64>, Error> {
        self.routed(Route::Direct).counts(Position::all()).await
    }

    async fn counts(&self, positions: impl Iterator<Item = Position>) -> Result<Vec<u64>, Error> {
        let counts = positions.map(|position| async move {
            match self.submit(position, Op::Count).await?.await?.value {
                Reply::Count(names) => Ok(names),
                _ => Err(Error::wrong_reply()),
            }
        });
        try_join_all(counts).await
    }

    async fn write(
        &self,
        name: impl AsRef<[u8]>,
        action: Action,
        when: Condition,
    ) -> Result<Answer<Option<Revision>>, Error> {
        Ok(self.run(Step::new(owned(name), action).when(when)).await?.map(|outcome| outcome.written))
    }
}
