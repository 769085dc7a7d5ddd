//! The Redis port: RESP2 and RESP3 in front of an in-process client.
//!
//! A connection reads commands and gives each to its session, which looks it up in the table of commands.
//! A command on names becomes steps, and waits in the connection's backlog until the ring has answered and
//! every earlier reply is written. Only GETs with nothing ahead of them read the local replica instead.

mod backlog;
mod channels;
mod cluster;
mod commands;
mod connection;
mod glob;
mod handshake;
mod local;
mod memory;
mod names;
mod port;
mod request;
mod scan;
mod session;
mod shape;
mod transaction;
mod value;

pub use port::RedisOptions;
