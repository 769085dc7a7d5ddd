//! What a server keeps on disk. Every file is a header with the format version, then checksummed records.
//!
//! | File | Holds |
//! |---|---|
//! | `server` | who this server is, its last map, and the list of its replicas |
//! | `<replica>.snapshot` | a group's state up to some log entry |
//! | `<replica>.<number>.log` | a segment of that replica's log |

pub mod disk;
pub mod folder;
pub mod log;
pub mod record;
pub mod segment;
pub mod snapshot;
#[cfg(test)]
mod tests;

pub const SERVER_FILE: &str = "server";
