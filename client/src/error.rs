use namering_common::message::Refusal;
use namering_common::op::Rejection;

/// Why a request failed, and so what its caller may do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing was written, and the same request would be rejected again.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// Nothing was written, for a reason that an operator must deal with.
    #[error("{0}")]
    Denied(String),
    /// Nothing was written, so it is safe to try again.
    #[error("the ring cannot answer: {0}")]
    Unavailable(String),
    /// The write was sent and may still take effect. Read before trying again.
    #[error("the outcome of the write is unknown: {0}")]
    OutcomeUnknown(String),
}

impl Error {
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Error::OutcomeUnknown(_))
    }

    /// For a write that changes nothing the caller can see, so that trying again is always safe.
    pub(crate) fn harmless(self) -> Error {
        if let Error::OutcomeUnknown(cause) = self { Error::Unavailable(cause) } else { self }
    }

    /// For a reply of another kind than the operation that was submitted.
    pub fn wrong_reply() -> Error {
        Error::OutcomeUnknown("the server's reply does not fit the request".into())
    }
}

pub(crate) fn not_applied(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Denied(reason) => Error::Denied(reason),
        other => Error::Unavailable(other.to_string()),
    }
}
