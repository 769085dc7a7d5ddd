use std::io;
use std::path::PathBuf;

use namering_common::message::Refusal;
use namering_common::position::ServerId;

/// Why a server could not start, or could not do as its operator asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the state folder {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: io::Error },
    #[error("the state folder {} is in use by another server; stop that one, or choose another --state", .0.display())]
    FolderInUse(PathBuf),
    #[error("the state folder belongs to server {0}; choose another --state, or move it aside with --fresh")]
    OtherServersState(ServerId),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("{0}; start with --fresh to move this state aside and copy it anew from the other servers")]
    Damaged(io::Error),
    #[error("cannot read or write the stored state: {0}")]
    Storage(io::Error),
    #[error("no ring answers ({0}); start bnserver first, or correct its address in the config file or with --join")]
    NoRing(String),
    #[error("this server is not in the ring; type `enter` first")]
    Outside,
    /// The ring said no, or could not answer.
    #[error("{0}")]
    Refused(String),
    /// The change was asked for, and may still take effect.
    #[error("{0}")]
    Unsure(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::InvalidData { Error::Damaged(error) } else { Error::Storage(error) }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        match refusal {
            Refusal::Unsure(cause) => Error::Unsure(cause),
            other => Error::Refused(other.to_string()),
        }
    }
}
