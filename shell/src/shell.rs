//! The loop that reads commands, runs them and prints what they say.

use std::io;
use std::process::ExitCode;

use clap::ArgMatches;
use namering_common::limits::MAX_LINE_BYTES;
use tokio::runtime::Handle;

use crate::completion::Completion;
use crate::feeds::{Feed, Feeds};
use crate::input::{Line, Terminal, TerminalGuard, read_piped};
use crate::syntax::{Syntax, mention};
use crate::thread::on_own_thread;
use crate::words::Words;
use crate::{Args, Call, Command, Console, Failure, Report, fail};

const HELP: &str = "help [COMMAND]";
const QUIT: &str = "quit";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// A command gave its last report.
    Finished,
    /// The input ended, the terminal closed, or nobody reads the output.
    Disconnected,
}

pub struct Shell<S> {
    console: Console,
    commands: Vec<Command<S>>,
    state: S,
}

impl<S: Send + 'static> Shell<S> {
    /// Adds `help`, and a plain `quit` unless `commands` has its own. Ctrl-D runs `quit`.
    pub fn new(console: Console, mut commands: Vec<Command<S>>, state: S) -> Shell<S> {
        if !commands.iter().any(|command| command.syntax.name == QUIT) {
            commands.push(Command::new(QUIT, "End the program", async |_, _| Ok(Report::new().last())));
        }
        let own_help = (HELP, "List the commands, or explain one");
        let pages: Vec<_> =
            commands.iter().map(|command| (command.syntax.usage, command.help)).chain([own_help]).collect();
        commands.push(Command::new(own_help.0, own_help.1, async move |_, call| help(&pages, &call.args)));
        Shell { console, commands, state }
    }

    /// Runs commands from standard input. Drop this future only to end the program: that restores the terminal.
    pub async fn run(mut self, prompt: impl Into<String>) -> End {
        let _guard = TerminalGuard::new(&self.console);
        let prompt = prompt.into();
        on_own_thread(move |runtime| self.serve(&runtime, &prompt)).await
    }

    /// Runs the command `name`, which clap has parsed as a [`Command::subcommand`].
    /// The status is 0 for success, 1 for a negative answer and 2 for a failure.
    pub async fn run_once(mut self, name: &str, matches: &ArgMatches) -> ExitCode {
        let command = match find(&self.commands, name.as_bytes()) {
            Ok(index) => self.commands.swap_remove(index),
            Err(failure) => return fail(&self.console, &failure, false),
        };
        let args = command.syntax.args_of(matches);
        on_own_thread(move |runtime| {
            let mut call = Call { args, console: self.console.clone(), terminal: None, feeds: Feeds::default() };
            let status = runtime.block_on(execute(&command, &mut self.state, &mut call, true)).and_then(|report| {
                if let Some((_, feed)) = call.feeds.pending.take() {
                    // Standard output is left to the feed.
                    report.lines.iter().for_each(|line| self.console.note(line));
                    return runtime.block_on(until_interrupted(feed)).map(|()| ExitCode::SUCCESS);
                }
                let status = u8::from(report.negative);
                let unprinted = |error| Failure::unsure(format!("cannot print the result: {error}"));
                self.console.print(report).map(|()| status.into()).map_err(unprinted)
            });
            status.unwrap_or_else(|failure| fail(&self.console, &failure, command.writes))
        })
        .await
    }

    fn serve(&mut self, runtime: &Handle, prompt: &str) -> End {
        let completion = Completion(self.commands.iter().map(|command| Syntax::new(command.syntax.usage)).collect());
        let terminal = Terminal::open(&self.console, completion);
        let mut call = Call { args: Args::default(), console: self.console.clone(), terminal, feeds: Feeds::default() };
        loop {
            let line = match &mut call.terminal {
                Some(terminal) => terminal.read(prompt),
                None => read_piped(io::stdin().lock()),
            };
            let _quiet = call.is_interactive().then(|| TerminalGuard::without_echo(&self.console));
            let report = match line {
                Line::Typed(line) if matches!(line.trim_ascii(), [] | [b'#', ..]) => continue,
                Line::Typed(line) => runtime.block_on(self.answer(&line, &mut call)),
                Line::Quit => runtime.block_on(self.answer(QUIT.as_bytes(), &mut call)),
                Line::TooLong => {
                    Failure::new(format!("the line is over the limit of {} MiB", MAX_LINE_BYTES >> 20)).report(true)
                }
                Line::Ended => return End::Disconnected,
            };
            match (report.last, self.console.print(report)) {
                (true, _) => return End::Finished,
                (false, Err(_)) => return End::Disconnected,
                (false, Ok(())) => call.feeds.start_pending(runtime, &self.console),
            }
        }
    }

    async fn answer(&mut self, line: &[u8], call: &mut Call) -> Report {
        let mut words = Words::new(line);
        let command = match words.word().and_then(|name| find(&self.commands, &name.unwrap_or_default())) {
            Ok(index) => &self.commands[index],
            Err(failure) => return failure.report(false),
        };
        let result = async {
            call.args = command.syntax.parse(words)?;
            execute(command, &mut self.state, call, call.is_interactive()).await
        };
        result.await.unwrap_or_else(|failure| failure.report(command.writes))
    }
}

async fn execute<S>(
    command: &Command<S>,
    state: &mut S,
    call: &mut Call,
    interruptible: bool,
) -> Result<Report, Failure> {
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c(), if interruptible => {}
        result = command.handler.run(state, call) => return result,
    }
    if let Some(terminal) = &mut call.terminal {
        terminal.forget_paste();
    }
    Err(Failure::unsure(if command.writes { "stopped waiting; it may still take effect" } else { "stopped" }))
}

async fn until_interrupted(feed: Feed) -> Result<(), Failure> {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => Ok(()),
        ended = feed => ended,
    }
}

fn find<S>(commands: &[Command<S>], name: &[u8]) -> Result<usize, Failure> {
    commands.iter().position(|command| command.syntax.is_called(name)).ok_or_else(|| unknown(name))
}

fn unknown(name: &[u8]) -> Failure {
    Failure::new(format!("unknown command {}; `help` lists the commands", mention(name)))
}

/// Each page is a usage line and its help.
fn help(pages: &[(&'static str, &str)], args: &Args) -> Result<Report, Failure> {
    let Some(name) = args.get("COMMAND") else {
        let rows = pages.iter().map(|(usage, help)| [brief(usage), help.lines().take(1).collect()]);
        let report = Report::new().table(&rows.collect::<Vec<_>>()).line("`help COMMAND` shows a command's options.");
        return Ok(report.field("commands", pages.iter().map(|(usage, _)| usage).collect::<Vec<_>>()));
    };
    let (usage, help) =
        pages.iter().find(|(usage, _)| Syntax::new(usage).is_called(&name)).ok_or_else(|| unknown(&name))?;
    Ok(help.lines().fold(Report::new().labelled("Usage", "usage", usage), Report::line).field("help", help))
}

/// A usage line without its options.
fn brief(usage: &'static str) -> String {
    let Syntax { name, operands, .. } = Syntax::new(usage);
    operands.iter().fold(name.into(), |line, operand| match operand.required {
        true => format!("{line} {}", operand.name),
        false => format!("{line} [{}]", operand.name),
    })
}
