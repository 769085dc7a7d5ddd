//! How the ring changes shape.
//!
//! Only the directory group changes the map. Everything else compares the map with what exists and takes
//! one repeatable step, so any server may die at any point and its successor in the role carries on.
//!
//! | Who | Step | Where |
//! |---|---|---|
//! | directory's leader | accepts an entry, exit or eviction | `admission` |
//! | directory's leader | marks servers down, starts and ends hand-offs | `reconcile` |
//! | each group's leader | moves replicas and leadership to where the map places them | `tend` |
//! | the giver's leader | moves the positions | `give` |
//! | every server | spreads the map, and drops replicas that it no longer needs | `gossip` |

pub mod admission;
mod evict;
mod give;
mod gossip;
pub mod lead;
pub mod lifecycle;
mod reconcile;
mod roster;
pub mod seed;
mod status;
pub mod survey;
mod tend;
