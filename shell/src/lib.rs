//! The shell of namering's programs.
//!
//! A [`Shell`] runs [`Command`]s on some state, from a terminal, a pipe or the program's arguments. A command
//! is a usage line, which is also its grammar, and a function that returns a [`Report`] or a [`Failure`].
//! [`ring_commands`] are those that every program on a ring has.
//!
//! Commands run on the shell's own thread, so they may block on files and output without stalling the runtime.
//!
//! ```no_run
//! use namering_shell::{Call, Command, Console, Failure, Report, Shell};
//!
//! async fn add(total: &mut i64, call: &mut Call) -> Result<Report, Failure> {
//!     *total += call.args.parsed("AMOUNT", str::parse)?.unwrap_or(1);
//!     Ok(Report::new().labelled("Total", "total", *total))
//! }
//!
//! # async fn example() {
//! let commands = vec![Command::new("add [AMOUNT]", "Add to the total", add)];
//! Shell::new(Console::new(false), commands, 0).run("sum> ").await;
//! # }
//! ```

mod arguments;
mod command;
mod commands;
mod completion;
mod console;
mod feeds;
mod input;
mod logs;
mod report;
mod shell;
mod syntax;
mod thread;
mod words;

pub use arguments::{fail, parse_arguments};
pub use command::{Call, Command};
pub use commands::{Session, ring_commands, with_hand_off_progress};
pub use console::Console;
pub use logs::start_logging;
pub use report::{Failure, Report, counted};
pub use shell::{End, Shell};
pub use syntax::Args;
