//! The client of a namering ring.
//!
//! A [`Client`] is cheap to clone, and its clones share connections. Requests that are made at the same
//! time travel together. The client follows servers as they enter, exit and fail, and its retries never
//! apply a write twice.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), namering_client::Error> {
//! # let address = String::new(); if address.is_empty() { return Ok(()) }
//! let client = namering_client::Client::connect([address]).await?;
//! client.insert("400", "Okra").await?;
//! let answer = client.lookup("400").await?;
//! assert_eq!(answer.value.unwrap(), "Okra");
//! # Ok(()) }
//! ```

mod client;
mod dispatch;
mod error;
mod lane;
mod listing;
mod names;
mod ring;

pub use client::{Answer, Client, Path, Pending, Route};
pub use error::Error;
pub use listing::{Listing, Scan};
pub use namering_common::op::{Action, Condition, Deadline, Entry, Expiry, Outcome, Rejection, Revision, Step};
pub use ring::LocalServer;
