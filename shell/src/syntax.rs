//! A command's usage line is its grammar.
//!
//! `NAME` is one word, `[NAME]` may be left out, and a last `VALUE...` is the rest of the line. `[--flag]` and
//! `[--option VALUE]` may stand anywhere, except that with a rest of the line they must come first.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bytes::Bytes;
use namering_common::text::excerpt;

use crate::Failure;
use crate::words::Words;

pub(crate) struct Syntax {
    pub usage: &'static str,
    pub name: &'static str,
    /// Each with the name of its value, if it takes one.
    pub options: Vec<(&'static str, Option<&'static str>)>,
    pub operands: Vec<Operand>,
}

pub(crate) struct Operand {
    pub name: &'static str,
    pub required: bool,
    pub takes_rest: bool,
}

/// What was typed for each operand and option, under its name in the usage line.
#[derive(Debug, Default)]
pub struct Args(pub(crate) BTreeMap<&'static str, Bytes>);

pub(crate) fn mention(word: &[u8]) -> String {
    excerpt(&String::from_utf8_lossy(word))
}

impl Syntax {
    pub fn new(usage: &'static str) -> Syntax {
        let mut parts = usage.split(' ');
        let name = parts.next().unwrap_or_default();
        let mut syntax = Syntax { usage, name, options: Vec::new(), operands: Vec::new() };
        let bare = |part: &'static str| part.trim_matches(['[', ']', '.']);
        while let Some(part) = parts.next() {
            if part.starts_with("[--") {
                let value = if part.ends_with(']') { None } else { parts.next().map(bare) };
                syntax.options.push((bare(part), value));
            } else {
                let (required, takes_rest) = (!part.starts_with('['), part.contains("..."));
                syntax.operands.push(Operand { name: bare(part), required, takes_rest });
            }
        }
        syntax
    }

    pub fn is_called(&self, word: &[u8]) -> bool {
        self.name.as_bytes().eq_ignore_ascii_case(word)
    }

    /// Parses what follows the command's name.
    pub fn parse(&self, words: Words) -> Result<Args, Failure> {
        self.read(words).map_err(|failure| Failure::new(format!("{}; usage: {}", failure.message, self.usage)))
    }

    fn read(&self, mut words: Words) -> Result<Args, Failure> {
        let mut args = Args::default();
        for (index, operand) in self.operands.iter().enumerate() {
            if index == 0 || !operand.takes_rest {
                self.read_options(&mut words, &mut args)?;
            }
            match if operand.takes_rest { words.rest()? } else { words.word()? } {
                Some(value) => drop(args.0.insert(operand.name, value.into())),
                None if operand.required => return Err(Failure::new(format!("{} is missing", operand.name))),
                None => {}
            }
        }
        self.read_options(&mut words, &mut args)?;
        match words.unread() {
            [] => Ok(args),
            extra => Err(Failure::new(format!("{} is not expected", mention(extra)))),
        }
    }

    fn read_options(&self, words: &mut Words, args: &mut Args) -> Result<(), Failure> {
        while words.unread().starts_with(b"--") {
            let word = words.word()?.unwrap_or_default();
            let known = self.options.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(&word));
            let Some(&(name, value_name)) = known else {
                let cause = format!("{} is not an option here (quote it if it is a name)", mention(&word));
                return Err(Failure::new(cause));
            };
            let value = match value_name {
                Some(what) => words.word()?.ok_or_else(|| Failure::new(format!("{name} needs a {what}")))?,
                None => Vec::new(),
            };
            if args.0.insert(name, value.into()).is_some() {
                return Err(Failure::new(format!("{name} is given twice")));
            }
        }
        Ok(())
    }
}

impl Args {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Option<Bytes> {
        self.0.get(name).cloned()
    }

    /// Empty if it was left out.
    pub fn bytes(&self, name: &str) -> Bytes {
        self.get(name).unwrap_or_default()
    }

    /// With a leading `~/` read as the home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = PathBuf::from(OsStr::from_bytes(&self.bytes(name)));
        path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest)).unwrap_or(path)
    }

    /// `None` if it was left out.
    pub fn parsed<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        let Some(bytes) = self.0.get(name) else { return Ok(None) };
        let invalid = |cause| Failure::new(format!("{name} cannot be {}: {cause}", mention(bytes)));
        parse(&String::from_utf8_lossy(bytes)).map(Some).map_err(invalid)
    }

    /// For an operand that the usage line requires.
    pub fn required<T, E: Display>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, Failure> {
        self.parsed(name, parse)?.ok_or_else(|| Failure::new(format!("{name} is missing")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUT: &str = "put [--ttl TIME] [--new] NAME VALUE...";

    fn parse(usage: &'static str, line: &str) -> String {
        match Syntax::new(usage).parse(Words::new(line.as_bytes())) {
            Ok(args) => format!("{:?}", args.0).replace("b\"", "").replace('"', ""),
            Err(failure) => failure.message,
        }
    }

    #[test]
    fn options_after_the_name_belong_to_the_value() {
        assert_eq!(parse(PUT, "--TTL 5 --new k two  words"), "{--new: , --ttl: 5, NAME: k, VALUE: two  words}");
        assert_eq!(parse(PUT, "k --ttl 5"), "{NAME: k, VALUE: --ttl 5}");
        assert_eq!(parse(PUT, "'--new' v"), "{NAME: --new, VALUE: v}");
    }

    #[test]
    fn without_a_rest_of_the_line_options_stand_anywhere() {
        for line in ["7 --force", "--force 7"] {
            assert_eq!(parse("evict ID [--force]", line), "{--force: , ID: 7}");
        }
    }

    #[test]
    fn a_mistake_is_named_beside_the_usage() {
        for (line, cause) in [
            ("k", "VALUE is missing"),
            ("--ttl", "--ttl needs a TIME"),
            ("--new --new k v", "--new is given twice"),
            ("\"k v", "a quote is not closed"),
        ] {
            assert_eq!(parse(PUT, line), format!("{cause}; usage: {PUT}"));
        }
        assert_eq!(parse("get NAME", "a c"), r#""c" is not expected; usage: get NAME"#);
    }
}
