//! One command: its grammar, its help, and the function that runs it.

use futures_util::future::LocalBoxFuture;

use crate::feeds::Feeds;
use crate::input::Terminal;
use crate::syntax::Syntax;
use crate::{Args, Console, Failure, Report};

/// What a running command has besides the shell's state.
pub struct Call {
    pub args: Args,
    pub console: Console,
    pub(crate) terminal: Option<Terminal>,
    pub(crate) feeds: Feeds,
}

impl Call {
    /// Whether a person is typing the commands.
    pub fn is_interactive(&self) -> bool {
        self.terminal.is_some()
    }

    /// Asks a yes-or-no question. Without a terminal the answer is no.
    pub fn confirm(&mut self, question: &str) -> bool {
        let answer = self.terminal.as_mut().and_then(|terminal| terminal.prompt(&format!("{question} [y/N] ")).ok());
        answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

pub struct Command<S> {
    pub(crate) syntax: Syntax,
    pub(crate) help: &'static str,
    pub(crate) writes: bool,
    pub(crate) handler: Box<dyn Handler<S>>,
}

impl<S> Command<S> {
    /// In `usage`, `NAME` is a word, `[NAME]` is optional, `VALUE...` is the rest of the line, and options are
    /// `[--flag]` or `[--option VALUE]`. The first line of `help` is its summary. Ctrl-C drops `run`'s future.
    pub fn new(
        usage: &'static str,
        help: &'static str,
        run: impl AsyncFn(&mut S, &mut Call) -> Result<Report, Failure> + Send + 'static,
    ) -> Command<S> {
        Command { syntax: Syntax::new(usage), help, writes: false, handler: Box::new(run) }
    }

    /// Marks a command that changes something, so that its failures say whether they were applied.
    pub fn writing(self) -> Command<S> {
        Command { writes: true, ..self }
    }

    pub(crate) fn summary(&self) -> &'static str {
        self.help.lines().next().unwrap_or_default()
    }
}

pub(crate) trait Handler<S>: Send {
    fn run<'a>(&'a self, state: &'a mut S, call: &'a mut Call) -> LocalBoxFuture<'a, Result<Report, Failure>>;
}

impl<S, F: AsyncFn(&mut S, &mut Call) -> Result<Report, Failure> + Send> Handler<S> for F {
    fn run<'a>(&'a self, state: &'a mut S, call: &'a mut Call) -> LocalBoxFuture<'a, Result<Report, Failure>> {
        Box::pin(self(state, call))
    }
}
