use namering_common::files::FileError;
use rusqlite::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    /// The site cannot go on until somebody changes something.
    #[error("{0}")]
    Unfit(String),
    #[error("{}", sql_cause(.0))]
    Sql(rusqlite::Error),
    /// The agent starts over from what the database holds.
    #[error(transparent)]
    Ring(#[from] namering_client::Error),
    /// The agent starts over from what the new database holds.
    #[error("the database was replaced")]
    Replaced,
    /// One write was not allowed. The rest of the transaction stands.
    #[error("{0}")]
    Refused(String),
    /// A refused write took the whole transaction with it, which can be run again without that write.
    #[error("a trigger or constraint rolled the transaction back")]
    RolledBack,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        Error::Sql(error)
    }
}

impl Error {
    pub(crate) fn is_locked(&self) -> bool {
        matches!(self, Error::Sql(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }

    /// Whether the fault lies with a statement or its values, and not with the file or the machine.
    pub(crate) fn is_refusal(&self) -> bool {
        use ErrorCode::*;
        match self {
            Error::Sql(error) => matches!(
                error.sqlite_error_code(),
                None | Some(ConstraintViolation | TypeMismatch | TooBig | AuthorizationForStatementDenied | Unknown)
            ),
            other => matches!(other, Error::Refused(_)),
        }
    }
}

/// SQLite's own words, without the statement that they are about.
fn sql_cause(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}
