//! Pattern queries that are stored in a namering ring and run by its servers.
//!
//! [`add`], [`remove`], [`list`] and [`describe`] work through any client. Each server calls [`serve`].
//!
//! A query is kept in a topic of its own, and runs on whichever server answers for its name, so it
//! moves when the ring's leaders do and needs no lease. Two servers may run it for a moment. That is
//! safe because matches are published only together with a compare-and-set of the query's progress.

mod catalog;
mod error;
mod program;
mod runner;
mod stored;

pub use catalog::{Description, NewQuery, add, describe, list, remove};
pub use error::Error;
pub use program::MAX_TEXT_BYTES;
pub use runner::serve;
pub use stored::{Counts, State};
