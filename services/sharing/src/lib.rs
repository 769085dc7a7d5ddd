//! Shares chosen rows and columns between SQLite files, over a namering ring.
//!
//! Each export has two topics. The provider publishes updates to its *feed*, and importers publish requests to its
//! *inbox*. The SQLite files hold all the state, so any message may be lost or repeated:
//!
//! - Each update names the one before it. An importer that finds the chain broken asks for the rows again, a span
//!   of IDs at a time. That one remedy serves a first sync, retention, a kill and a restored backup.
//! - An importer has up to two batches of edits out, and the provider keeps its verdicts, so a repeat is harmless.
//!   A provider that may have missed requests asks for them to be repeated.
//! - A provider that has passed an edit on keeps a notice of its refusal until the importer acknowledges it.
//! - A row has a random ID, which it keeps at every site, and a route: the exports that it came through. A table
//!   holds each ID once and takes no row that has been through it, so cycles go quiet.
//! - A row's version is a stamp. An edit names the stamp that it was based on and the one that the row is to get, so
//!   a second edit can follow the first without waiting for its verdict.
//!
//! `agent` talks to the ring, `site` decides, and `store` holds the SQL.

mod agent;
mod cells;
mod config;
mod error;
mod site;
mod store;
mod wire;

pub use agent::run;
pub use config::Config;
pub use error::Error;
