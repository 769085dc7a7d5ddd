//! The replicated state of a group. Nothing here touches a socket, a disk or a clock.
//!
//! A [`Machine`] has a slot for each position. A slot that it holds has a shelf: the position's names,
//! deadlines, revision counter, retry receipts, topics and watched changes. Shelves travel as [`Piece`]s, both
//! in snapshots and in hand-offs.

mod backup;
mod hand_off;
mod history;
mod image;
mod machine;
mod messages;
mod name;
mod page;
mod shelf;
mod step;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod topics;

pub use backup::Extract;
pub use hand_off::HandOff;
pub use image::{Head, Image, Piece, chunks};
pub use machine::{Applied, Command, Machine, Packed, Stage};
pub use step::whole_number;
