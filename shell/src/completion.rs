//! Completes commands, options, fixed choices and file names, all from the usage lines.

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use crate::syntax::Syntax;

pub(crate) struct Completion(pub Vec<Syntax>);

impl Completion {
    fn candidates(&self, line: &str) -> rustyline::Result<(usize, Vec<Pair>)> {
        let start = line.rfind(' ').map_or(0, |space| space + 1);
        let names = self.0.iter().map(|syntax| syntax.name);
        let words: Vec<&str> = match line[..start].split_whitespace().next() {
            None => names.collect(),
            Some(command) => {
                let Some(syntax) = self.0.iter().find(|syntax| syntax.is_called(command.as_bytes())) else {
                    return Ok((start, Vec::new()));
                };
                match syntax.operands.first().map(|operand| operand.name) {
                    Some("FILE") => return FilenameCompleter::new().complete_path(line, line.len()),
                    Some("COMMAND") => names.collect(),
                    Some(choices) if choices.contains('|') => choices.split('|').collect(),
                    _ => syntax.options.iter().map(|&(name, _)| name).collect(),
                }
            }
        };
        let typed = line[start..].to_ascii_lowercase();
        let fitting = words.into_iter().filter(|word| word.starts_with(&typed));
        Ok((start, fitting.map(|word| Pair { display: word.into(), replacement: format!("{word} ") }).collect()))
    }
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        self.candidates(&line[..cursor])
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}
impl Validator for Completion {}
impl Helper for Completion {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_offered_follows_from_the_usage_lines() {
        let usages = ["load FILE...", "list [PREFIX] [--limit N]", "route [walk|direct]", "help [COMMAND]"];
        let completion = Completion(usages.map(Syntax::new).into());
        for (line, wanted) in [
            ("L", "load list"),
            ("help r", "route"),
            ("route d", "direct"),
            ("list a --", "--limit"),
            ("load Cargo.t", "Cargo.toml"),
            ("other ", ""),
        ] {
            let offered: Vec<_> = completion.candidates(line).unwrap().1.into_iter().map(|pair| pair.display).collect();
            assert_eq!(offered.join(" "), wanted, "{line}");
        }
    }
}
