//! Queries as written, before their names are looked up.
//!
//! Chains of operators are lists, so a tree is only as deep as its text is nested.

use std::fmt::{self, Display};
use std::ops::{Bound, Range};

use namering_common::text::excerpt;

use super::Flaw;
use crate::number::{Number, Operator};

#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    pub text: &'a str,
    pub offset: usize,
}

impl Name<'_> {
    pub fn flaw(&self, cause: impl Display) -> Flaw {
        Flaw::new(self.offset, cause)
    }
}

impl Display for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&excerpt(self.text))
    }
}

pub enum Declaration<'a> {
    /// Each attribute is a name and the name of its type.
    Event(Name<'a>, Vec<(Name<'a>, Name<'a>)>),
    Stream(Name<'a>, Vec<Name<'a>>),
}

pub struct Select<'a> {
    pub span: Range<usize>,
    pub strategy: Strategy,
    /// `None` stands for `*`.
    pub labels: Option<Vec<Name<'a>>>,
    /// `None` stands for every stream.
    pub streams: Option<Vec<Name<'a>>>,
    pub pattern: Pattern<'a>,
    pub partition: Vec<Vec<Name<'a>>>,
    pub window: Option<Window<'a>>,
    pub consumption: Consumption,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    All,
    Next,
    Last,
    Max,
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consumption {
    Any,
    Partition,
    None,
}

pub struct Window<'a> {
    pub offset: usize,
    pub length: i64,
    pub unit: Unit<'a>,
}

pub enum Unit<'a> {
    Events,
    Milliseconds,
    Attribute(Name<'a>),
}

pub enum Pattern<'a> {
    Event {
        stream: Option<Name<'a>>,
        kind: Name<'a>,
    },
    /// Each step applies to everything before it.
    Chain(Box<Self>, Vec<Step<'a>>),
}

pub enum Step<'a> {
    Repeat,
    Label(Name<'a>),
    Then(Pattern<'a>),
    Or(Pattern<'a>),
    Filter(Filter<'a>),
}

pub enum Filter<'a> {
    Every(Name<'a>, Expression<'a>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

/// Conditions and values share a tree, because only types tell `(a)` as one from `(a)` as the other.
pub struct Expression<'a> {
    pub offset: usize,
    pub form: Form<'a>,
}

pub enum Form<'a> {
    Attribute(Name<'a>),
    Number(Number),
    Text(String),
    Arithmetic(Box<Expression<'a>>, Vec<(Operator, Expression<'a>)>),
    Test(Box<Expression<'a>>, Test<'a>),
    Not(Box<Expression<'a>>),
    And(Vec<Expression<'a>>),
    Or(Vec<Expression<'a>>),
}

impl Expression<'_> {
    /// Its number of parts. A regular expression or a long literal counts as many.
    pub fn size(&self) -> usize {
        let text_size = |text: &String| 1 + text.len() / 64;
        match &self.form {
            Form::Attribute(_) | Form::Number(_) => 1,
            Form::Text(text) => text_size(text),
            Form::Arithmetic(first, rest) => first.size() + rest.iter().map(|(_, part)| part.size()).sum::<usize>(),
            Form::Not(part) => 1 + part.size(),
            Form::And(parts) | Form::Or(parts) => parts.iter().map(Self::size).sum(),
            Form::Test(subject, test) => {
                subject.size()
                    + match test {
                        Test::Compare(_, other) => other.size(),
                        Test::In { set: Set::Numbers(all), .. } => all.len(),
                        Test::In { set: Set::Texts(all), .. } => all.iter().map(text_size).sum(),
                        Test::In { set: Set::Range(..), .. } => 2,
                        Test::Like { regex, .. } => 100 + regex.len(),
                    }
            }
        }
    }
}

pub enum Test<'a> {
    Compare(Comparison, Box<Expression<'a>>),
    In { negated: bool, set: Set },
    Like { negated: bool, regex: String },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Set {
    Numbers(Vec<Number>),
    Texts(Vec<String>),
    Range(Bound<Number>, Bound<Number>),
}
