//! From text to syntax trees, and errors that point into the text.

mod grammar;
pub(crate) mod syntax;

use std::fmt::Display;

use namering_common::text::excerpt;
use peg::error::ParseError;
use peg::str::LineCol;

use syntax::{Declaration, Select};

/// The longest text of declarations or queries that is read.
pub const MAX_TEXT_BYTES: usize = 256 * 1024;

/// Why a text of declarations or queries was refused. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct QueryError {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

/// A [`QueryError`] whose place is still a byte offset.
#[derive(Debug)]
pub(crate) struct Flaw {
    offset: usize,
    cause: String,
}

impl Flaw {
    pub fn new(offset: usize, cause: impl Display) -> Self {
        Self { offset, cause: cause.to_string() }
    }

    pub fn locate(self, text: &str) -> QueryError {
        let LineCol { line, column, .. } = peg::Parse::position_repr(text, self.offset);
        QueryError { line, column, cause: self.cause }
    }
}

pub(crate) fn declarations(text: &str) -> Result<Vec<Declaration<'_>>, QueryError> {
    parse(text, grammar::rules::declarations)
}

pub(crate) fn queries(text: &str) -> Result<Vec<Select<'_>>, QueryError> {
    parse(text, grammar::rules::queries)
}

pub(crate) fn declarations_and_queries(text: &str) -> Result<(Vec<Declaration<'_>>, Vec<Select<'_>>), QueryError> {
    parse(text, grammar::rules::declarations_and_queries)
}

fn parse<'a, T>(text: &'a str, rule: impl Fn(&'a str) -> Result<T, ParseError<LineCol>>) -> Result<T, QueryError> {
    if text.len() > MAX_TEXT_BYTES {
        let cause = format!("the text is longer than {MAX_TEXT_BYTES} bytes");
        return Err(Flaw::new(0, cause).locate(text));
    }
    rule(text).map_err(|error| {
        let offset = error.location.offset;
        let expected: Vec<_> = error.expected.tokens().collect();
        Flaw::new(offset, explain(&expected, &text[offset..])).locate(text)
    })
}

fn explain(expected: &[&str], rest: &str) -> String {
    if expected.contains(&grammar::TOO_DEEP) {
        return format!("this is nested more than {} deep", grammar::MAX_NESTING);
    }
    if rest.starts_with("/*") {
        return "this comment is never closed".into();
    }
    if rest.starts_with(['\'', '`']) && !rest[1..].contains(&rest[..1]) {
        return "this quote is never closed".into();
    }
    let word = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("");
    let found = match rest.chars().next() {
        None => "the end of the text".into(),
        Some('"') => "a double quote (strings take single quotes)".into(),
        Some(symbol) if word.is_empty() => excerpt(&symbol.to_string()),
        Some(_) if grammar::is_keyword(word) && expected.contains(&grammar::NAME) => {
            format!("the keyword {word} (as a name, write `{word}`)")
        }
        Some(_) => excerpt(word),
    };
    match expected {
        [] => format!("did not expect {found}"),
        [only] => format!("expected {only}, found {found}"),
        [others @ .., last] => format!("expected {} or {last}, found {found}", others.join(", ")),
    }
}
