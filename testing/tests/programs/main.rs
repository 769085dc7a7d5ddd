//! The real programs, driven as their users drive them.

mod backups;
mod bad_input;
mod commands;
mod endings;
mod files;
mod rebalancing;
mod terminal;
