//! Shared tables: real agents on a real ring, with their files edited from outside.

mod benchmark;
mod cycles;
mod edits;
mod files;
mod random;
mod recovery;
mod refusals;
mod scenarios;
mod site;
mod taxi;
