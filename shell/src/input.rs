//! Where commands come from: a terminal with line editing, or a pipe.

use std::collections::VecDeque;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::PathBuf;

use namering_common::limits::MAX_LINE_BYTES;
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use crate::Console;
use crate::completion::Completion;

const HISTORY_VARIABLE: &str = "NAMERING_HISTORY";
const HISTORY_LINES: usize = 1000;

pub(crate) enum Line {
    Typed(Vec<u8>),
    TooLong,
    /// Ctrl-D.
    Quit,
    Ended,
}

pub(crate) struct Terminal {
    editor: Editor<Completion, DefaultHistory>,
    console: Console,
    history: Option<PathBuf>,
    /// The lines of one paste that have not run yet.
    pasted: VecDeque<Vec<u8>>,
}

impl Terminal {
    /// `None` if standard input is not a terminal.
    pub fn open(console: &Console, completion: Completion) -> Option<Terminal> {
        if !io::stdin().is_terminal() {
            return None;
        }
        // The prompt must stay out of results that are redirected.
        let behavior = if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
        let config = Config::builder().behavior(behavior).completion_type(CompletionType::List);
        let mut editor = Editor::with_config(config.max_history_size(HISTORY_LINES).ok()?.build()).ok()?;
        editor.set_helper(Some(completion));
        if let Ok(printer) = editor.create_external_printer() {
            console.set_printer(printer);
        }
        let history = std::env::var_os(HISTORY_VARIABLE).map(PathBuf::from);
        let history = history.or_else(|| Some(std::env::home_dir()?.join(".namering_history")));
        // History is a convenience, so the shell works without its file.
        let _ = history.as_ref().map(|path| editor.load_history(path));
        Some(Terminal { editor, console: console.clone(), history, pasted: VecDeque::new() })
    }

    pub fn read(&mut self, prompt: &str) -> Line {
        loop {
            if let Some(line) = self.pasted.pop_front() {
                return Line::Typed(line);
            }
            match self.prompt(prompt) {
                Ok(text) => {
                    let _ = self.editor.add_history_entry(text.as_str());
                    let _ = self.history.as_ref().map(|path| self.editor.append_history(path));
                    self.pasted.extend(text.lines().map(Vec::from));
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    self.console.note("That was not UTF-8. In double quotes, \\xHH stands for any byte.");
                }
                // A terminal that has been closed also reads as the end, and is a terminal no longer.
                Err(ReadlineError::Eof) if io::stdin().is_terminal() => return Line::Quit,
                Err(_) => return Line::Ended,
            }
        }
    }

    pub fn forget_paste(&mut self) {
        self.pasted.clear();
    }

    pub fn prompt(&mut self, prompt: &str) -> rustyline::Result<String> {
        self.console.set_at_prompt(true);
        let line = self.editor.readline(prompt);
        self.console.set_at_prompt(false);
        line
    }
}

pub(crate) fn read_piped(mut pipe: impl BufRead) -> Line {
    let mut line = Vec::new();
    match pipe.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line) {
        Ok(0) | Err(_) => Line::Ended,
        Ok(MAX_LINE_BYTES) if !line.ends_with(b"\n") => pipe.skip_until(b'\n').map_or(Line::Ended, |_| Line::TooLong),
        Ok(_) => Line::Typed(line.strip_prefix("\u{feff}".as_bytes()).map(Vec::from).unwrap_or(line)),
    }
}

/// Puts the terminal back as it was, even if the prompt is showing.
pub(crate) struct TerminalGuard {
    console: Console,
    modes: Termios,
}

impl TerminalGuard {
    pub fn new(console: &Console) -> Option<TerminalGuard> {
        Some(TerminalGuard { console: console.clone(), modes: tcgetattr(io::stdin()).ok()? })
    }

    /// Keeps keys that are typed during a command out of its output. They show at the next prompt.
    pub fn without_echo(console: &Console) -> Option<TerminalGuard> {
        let guard = TerminalGuard::new(console)?;
        let mut modes = guard.modes.clone();
        modes.local_flags.remove(LocalFlags::ECHO);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &modes).ok().map(|()| guard)
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        const END_PASTE_MODE_AND_CLEAR_LINE: &[u8] = b"\x1b[?2004l\r\x1b[K";
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.modes);
        if self.console.set_at_prompt(false) {
            let terminal = std::fs::OpenOptions::new().write(true).open("/dev/tty");
            let _ = terminal.and_then(|mut terminal| terminal.write_all(END_PASTE_MODE_AND_CLEAR_LINE));
        }
    }
}
