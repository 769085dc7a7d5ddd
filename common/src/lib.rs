//! What clients and servers share: ring arithmetic, messages, framing and file formats.

pub mod access;
pub mod address;
pub mod balance;
mod bounded;
pub mod codec;
pub mod files;
pub mod frame;
pub mod host;
pub mod limits;
pub mod link;
pub mod map;
pub mod message;
pub mod op;
pub mod position;
pub mod run;
pub mod text;
pub mod topic;
pub mod watch;
