//! Everything that a program prints: results on standard output, notes and progress on standard error.
//!
//! Printing blocks while nobody reads, so on the runtime's threads log with `tracing` or use `spawn_blocking`.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use namering_common::text::{json_line, one_line};
use parking_lot::Mutex;
use rustyline::ExternalPrinter;

use crate::Report;

const PROGRESS_TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    json: bool,
    bars: MultiProgress,
    at_prompt: AtomicBool,
    above_prompt: Mutex<Option<Box<dyn ExternalPrinter + Send>>>,
}

impl Console {
    pub fn new(json: bool) -> Console {
        let (at_prompt, above_prompt) = Default::default();
        Console(Arc::new(Shared { json, bars: MultiProgress::new(), at_prompt, above_prompt }))
    }

    pub fn is_json(&self) -> bool {
        self.0.json
    }

    /// Prints a result. Besides returning one, a command may print some while it runs or afterwards.
    pub fn print(&self, report: Report) -> io::Result<()> {
        self.print_all([report])
    }

    /// Prints several results in one write.
    pub fn print_all(&self, reports: impl IntoIterator<Item = Report>) -> io::Result<()> {
        let lines = reports.into_iter().flat_map(|Report { lines, mut fields, .. }| {
            fields.entry("ok").or_insert(true.into());
            if self.0.json { vec![json_line(&fields)] } else { lines }
        });
        self.write(io::stdout(), lines.map(|line| line + "\n").collect())
    }

    /// Prints a line that is not a result.
    pub fn note(&self, text: impl Display) {
        // With standard error gone there is nowhere to complain.
        let _ = self.write(io::stderr(), one_line(&text.to_string()) + "\n");
    }

    /// A spinner, or a bar if `length` is known. It shows only on a terminal, until it is dropped.
    pub fn progress(&self, message: impl Display, length: Option<u64>) -> ProgressBar {
        let template = match length {
            Some(_) => "{spinner} {msg} {bar:30} {percent}% {elapsed}",
            None => "{spinner} {msg} {elapsed}",
        };
        let bar = self.0.bars.add(length.map_or_else(ProgressBar::no_length, ProgressBar::new));
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.enable_steady_tick(PROGRESS_TICK);
        bar.with_message(one_line(&message.to_string())).with_finish(ProgressFinish::AndClear)
    }

    fn write(&self, mut stream: impl Write + IsTerminal, text: String) -> io::Result<()> {
        if self.0.at_prompt.load(SeqCst)
            && stream.is_terminal()
            && let Some(printer) = &mut *self.0.above_prompt.lock()
        {
            return printer.print(text).map_err(io::Error::other);
        }
        let shares_screen_with_bars = stream.is_terminal();
        let mut write = || stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
        if shares_screen_with_bars { self.0.bars.suspend(write) } else { write() }
    }

    pub(crate) fn set_printer(&self, printer: impl ExternalPrinter + Send + 'static) {
        *self.0.above_prompt.lock() = Some(Box::new(printer));
    }

    /// While the prompt shows, whatever is printed goes above it.
    pub(crate) fn set_at_prompt(&self, at_prompt: bool) -> bool {
        self.0.at_prompt.swap(at_prompt, SeqCst)
    }
}
