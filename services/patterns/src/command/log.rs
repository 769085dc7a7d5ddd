//! Messages for the user, from any thread.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use namering_common::text::one_line;

#[derive(Clone)]
pub struct Log {
    write_line: Arc<dyn Fn(String) + Send + Sync>,
    skipped_lines: Arc<AtomicU64>,
}

impl Log {
    pub fn new(write_line: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { write_line: Arc::new(write_line), skipped_lines: Arc::default() }
    }

    pub fn say(&self, message: impl Display) {
        (self.write_line)(one_line(&message.to_string()));
    }

    pub fn warn(&self, message: impl Display) {
        self.say(format_args!("Warning: {message}"));
    }

    pub fn error(&self, message: impl Display) {
        self.say(format_args!("Error: {message}"));
    }

    pub fn skipped(&self, message: impl Display) {
        self.skipped_lines.fetch_add(1, Ordering::Relaxed);
        self.warn(message);
    }

    /// Warnings scroll away among the matches, so their number comes last.
    pub fn summarise(&self) {
        match self.skipped_lines.load(Ordering::Relaxed) {
            0 => {}
            count => self.warn(format_args!("lines skipped in all: {count}")),
        }
    }
}
