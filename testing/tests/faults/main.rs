//! Real processes that are killed, paused, wiped, moved, starved and visited by strangers.

mod access;
mod crashes;
mod departures;
mod disks;
mod identity;
mod limits;
mod soak;
mod witness;
