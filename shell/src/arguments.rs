//! A program's own arguments: parsing them, and offering shell commands as subcommands.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, FromArgMatches, value_parser};

use crate::syntax::Syntax;
use crate::{Args, Command, Console, Failure};

const FAILURE_STATUS: u8 = 2;

/// Prints the failure that ends a program, and gives its exit status.
pub fn fail(console: &Console, failure: &Failure, of_write: bool) -> ExitCode {
    let report = failure.report(of_write);
    if console.is_json() {
        let _ = console.print(report);
    } else {
        report.lines.iter().for_each(|line| console.note(line));
    }
    FAILURE_STATUS.into()
}

/// Parses the program's arguments. A mistake is printed like any other failure, and ends the program.
pub fn parse_arguments<A: FromArgMatches>(program: clap::Command) -> (A, ArgMatches) {
    let parsed = program.try_get_matches().and_then(|matches| Ok((A::from_arg_matches(&matches)?, matches)));
    parsed.unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let text = error.to_string();
        let paragraphs = text.trim_start_matches("error: ").split("\n\n");
        let causes = paragraphs.take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let causes: Vec<_> = causes.map(|cause| cause.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        let console = Console::new(std::env::args_os().any(|argument| argument == "--json"));
        fail(&console, &Failure::new(format!("{}; see --help", causes.join("; "))), true);
        std::process::exit(FAILURE_STATUS.into())
    })
}

impl<S> Command<S> {
    /// This command as a subcommand of a program, for [`Shell::run_once`](crate::Shell::run_once).
    pub fn subcommand(&self) -> clap::Command {
        let Syntax { name, options, operands, .. } = &self.syntax;
        let argument = |id: &'static str| Arg::new(id).value_parser(value_parser!(OsString));
        let options = options.iter().map(|&(option, value)| {
            let argument = argument(option).long(option.trim_start_matches('-'));
            match value {
                Some(value) => argument.value_name(value).allow_hyphen_values(true),
                None => argument.action(ArgAction::Set).num_args(0).default_missing_value(""),
            }
        });
        let operands = operands.iter().map(|operand| {
            let most = if operand.takes_rest { usize::MAX } else { 1 };
            argument(operand.name).required(operand.required).num_args(1..=most).allow_negative_numbers(true)
        });
        let other_cases = [name.to_uppercase(), name[..1].to_uppercase() + &name[1..]];
        let command = clap::Command::new(name).about(self.summary()).long_about(self.help);
        command.aliases(other_cases).args(options).args(operands)
    }
}

impl Syntax {
    pub(crate) fn args_of(&self, matches: &ArgMatches) -> Args {
        let names = self.options.iter().map(|&(name, _)| name).chain(self.operands.iter().map(|operand| operand.name));
        let given = names.filter_map(|name| {
            let words: Vec<_> = matches.get_raw(name)?.map(OsStrExt::as_bytes).collect();
            Some((name, words.join(&b' ').into()))
        });
        Args(given.collect())
    }
}
