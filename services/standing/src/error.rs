use namering_client::{Rejection, TopicRejection};
use namering_common::text::excerpt;
use namering_patterns::QueryError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ring(#[from] namering_client::Error),
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error("there is no query called {}", excerpt(.0))]
    NoQuery(String),
    /// Trying again will not help.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn refused(cause: impl ToString) -> Error {
        Error::Refused(cause.to_string())
    }

    /// Whether the ring may yet do what it has just failed to.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Error::Ring(namering_client::Error::Rejected(rejection)) => *rejection == Rejection::MemoryFull,
            Error::Ring(_) => true,
            _ => false,
        }
    }

    pub(crate) fn is_missing_topic(&self) -> bool {
        matches!(self, Error::Ring(namering_client::Error::Rejected(Rejection::Topic(TopicRejection::Missing))))
    }

    /// Names `topic`, if the error is about a topic.
    pub(crate) fn about(self, topic: &[u8]) -> Error {
        match self {
            Error::Ring(namering_client::Error::Rejected(Rejection::Topic(cause))) => {
                Error::Refused(format!("topic {}: {cause}", excerpt(&String::from_utf8_lossy(topic))))
            }
            other => other,
        }
    }
}
