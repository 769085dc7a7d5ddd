//! The replicated state of a group. Nothing here touches a socket, a disk or a clock.
//!
//! A [`Machine`] has a slot for each position. A slot that it holds has a shelf: the position's names,
//! deadlines, revision counter and retry receipts. Shelves travel as [`Piece`]s, both in snapshots and in
//! hand-offs.

mod hand_off;
mod image;
mod machine;
mod page;
mod shelf;
mod step;
mod table;

pub use hand_off::HandOff;
pub use image::{Head, Image, Piece, chunks};
pub use machine::{Applied, Command, Machine, Stage};
pub use step::whole_number;
