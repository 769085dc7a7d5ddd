//! Connections in and out, and the way of a request to the replica that answers it.

pub mod backup;
pub mod listen;
pub mod peer;
pub mod route;
pub mod wait;
