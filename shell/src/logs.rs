//! Sends `tracing` events to the console without ever making their source wait.

use std::io::{self, Write};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::Console;

const FILTER_VARIABLE: &str = "NAMERING_LOG";
/// Lines beyond this many unwritten ones are dropped.
const QUEUED_LINES: usize = 4096;

/// Each write is one whole event.
struct Notes(Console);

impl Write for Notes {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Logs namering's own events, or those that `NAMERING_LOG` selects. Dropping the guard writes out the last.
pub fn start_logging(console: &Console) -> WorkerGuard {
    let chosen = std::env::var(FILTER_VARIABLE).ok().and_then(|filter| {
        filter.parse().inspect_err(|error| console.note(format_args!("{FILTER_VARIABLE} is ignored: {error}"))).ok()
    });
    let filter = chosen.unwrap_or_else(|| Targets::new().with_target("namering", Level::INFO));
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(Notes(console.clone()));
    let format = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    tracing_subscriber::registry().with(format).with(filter).init();
    guard
}
