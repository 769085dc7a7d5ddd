//! Conditions on one event, with attributes resolved for one event type.

use std::cmp::Ordering;
use std::ops::RangeBounds;

use super::regex::WholeRegex;
use crate::event::Value;
use crate::language::Flaw;
use crate::language::syntax::{Comparison, Expression, Form, Set, Test};
use crate::number::{Number, Operator};
use crate::schema::{Attributes, ValueType};

#[derive(Debug, PartialEq)]
pub(crate) enum Condition {
    /// A test on an attribute that this event type lacks.
    Never,
    IsTrue(Term),
    Compare(Term, Comparison, Term),
    In {
        term: Term,
        negated: bool,
        set: Set,
    },
    Like {
        term: Term,
        negated: bool,
        regex: WholeRegex,
    },
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Term {
    Attribute(usize),
    Number(Number),
    Text(String),
    Arithmetic(Box<Self>, Vec<(Operator, Self)>),
}

#[derive(Clone, Copy)]
enum Scalar<'a> {
    Number(Number),
    Text(&'a str),
    Boolean(bool),
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Number,
    Text,
    Boolean,
}

impl Condition {
    /// Checks that each test in `expression` suits at least one of the types under its label.
    pub fn check(expression: &Expression, types: &[&Attributes]) -> Result<(), Flaw> {
        match &expression.form {
            Form::Not(part) => Self::check(part, types),
            Form::And(parts) | Form::Or(parts) => parts.iter().try_for_each(|part| Self::check(part, types)),
            _ => {
                let outcomes = types.iter().map(|attributes| Self::bind_test(expression, attributes).map(drop));
                outcomes.reduce(|first, other| other.or(first)).unwrap_or(Ok(()))
            }
        }
    }

    /// Resolves `expression` for events with `attributes`. A test that does not suit them is false.
    pub fn bind(expression: &Expression, attributes: &Attributes) -> Self {
        let bind = |part| Self::bind(part, attributes);
        match &expression.form {
            Form::Not(part) => Self::Not(bind(part).into()),
            Form::And(parts) => Self::And(parts.iter().map(bind).collect()),
            Form::Or(parts) => Self::Or(parts.iter().map(bind).collect()),
            _ => Self::bind_test(expression, attributes).unwrap_or(Self::Never),
        }
    }

    fn bind_test(expression: &Expression, attributes: &Attributes) -> Result<Self, Flaw> {
        let bind = |part, sort| Term::bind_as(part, sort, attributes);
        let Form::Test(subject, test) = &expression.form else {
            return bind(expression, Sort::Boolean).map(Self::IsTrue);
        };
        Ok(match *test {
            Test::Compare(comparison, ref other) => {
                let (left, sort) = Term::bind(subject, attributes)?;
                let right = bind(other, sort)?;
                let has_no_order =
                    sort == Sort::Boolean || matches!((&left, &right), (Term::Text(_), _) | (_, Term::Text(_)));
                if has_no_order && !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
                    let cause = "a string literal or a boolean allows only = and !=";
                    return Err(Flaw::new(expression.offset, cause));
                }
                Self::Compare(left, comparison, right)
            }
            Test::In { negated, ref set } => {
                let mut set = set.clone();
                let mut sort = Sort::Number;
                match &mut set {
                    Set::Numbers(all) => all.sort_by(order_of_literals),
                    Set::Texts(all) => {
                        all.sort();
                        sort = Sort::Text;
                    }
                    Set::Range(..) => {}
                }
                Self::In { term: bind(subject, sort)?, negated, set }
            }
            Test::Like { negated, ref regex } => {
                let term = bind(subject, Sort::Text)?;
                let regex = WholeRegex::new(regex).map_err(|error| {
                    Flaw::new(expression.offset, format!("LIKE takes a regular expression: {error}"))
                })?;
                Self::Like { term, negated, regex }
            }
        })
    }

    /// Tells `visit` of each LIKE: what it reads, and the most steps that it takes for each byte.
    pub fn for_each_like(&self, visit: &mut impl FnMut(&Term, u64)) {
        match self {
            Self::Like { term, regex, .. } => visit(term, regex.steps_per_byte),
            Self::Not(part) => part.for_each_like(visit),
            Self::And(parts) | Self::Or(parts) => parts.iter().for_each(|part| part.for_each_like(visit)),
            _ => {}
        }
    }

    pub fn holds(&self, values: &[Value]) -> bool {
        match self {
            Self::Never => false,
            Self::IsTrue(term) => matches!(term.value(values), Some(Scalar::Boolean(true))),
            Self::Compare(left, comparison, right) => {
                let order = match (left.value(values), right.value(values)) {
                    (Some(Scalar::Number(a)), Some(Scalar::Number(b))) => a.partial_cmp(&b),
                    (Some(Scalar::Text(a)), Some(Scalar::Text(b))) => Some(a.cmp(b)),
                    (Some(Scalar::Boolean(a)), Some(Scalar::Boolean(b))) => Some(a.cmp(&b)),
                    _ => None,
                };
                order.is_some_and(|order| comparison.accepts(order))
            }
            Self::In { term, negated, set } => term.value(values).is_some_and(|value| set.contains(value) != *negated),
            Self::Like { term, negated, regex } => {
                matches!(term.value(values), Some(Scalar::Text(text)) if regex.is_match(text) != *negated)
            }
            Self::Not(part) => !part.holds(values),
            Self::And(parts) => parts.iter().all(|part| part.holds(values)),
            Self::Or(parts) => parts.iter().any(|part| part.holds(values)),
        }
    }
}

impl Term {
    fn bind(expression: &Expression, attributes: &Attributes) -> Result<(Self, Sort), Flaw> {
        match &expression.form {
            Form::Number(number) => Ok((Self::Number(*number), Sort::Number)),
            Form::Text(text) => Ok((Self::Text(text.clone()), Sort::Text)),
            Form::Attribute(name) => match attributes.get_full(name.text) {
                Some((index, _, ValueType::Text)) => Ok((Self::Attribute(index), Sort::Text)),
                Some((index, _, ValueType::Boolean)) => Ok((Self::Attribute(index), Sort::Boolean)),
                Some((index, ..)) => Ok((Self::Attribute(index), Sort::Number)),
                None => Err(name.flaw(format!("these events have no attribute {name}"))),
            },
            Form::Arithmetic(first, rest) => {
                let number = |part| Self::bind_as(part, Sort::Number, attributes);
                let first = number(first)?.into();
                let rest = rest.iter().map(|(operator, part)| Ok((*operator, number(part)?)));
                Ok((Self::Arithmetic(first, rest.collect::<Result<_, _>>()?), Sort::Number))
            }
            _ => Err(Flaw::new(expression.offset, "expected a value, found a condition")),
        }
    }

    fn bind_as(expression: &Expression, wanted: Sort, attributes: &Attributes) -> Result<Self, Flaw> {
        let (term, found) = Self::bind(expression, attributes)?;
        if found != wanted {
            let cause = format!("expected {}, found {}", wanted.name(), found.name());
            return Err(Flaw::new(expression.offset, cause));
        }
        Ok(term)
    }

    #[inline(always)]
    fn value<'a>(&'a self, values: &'a [Value]) -> Option<Scalar<'a>> {
        match self {
            Self::Attribute(index) => match values.get(*index)? {
                Value::Text(text) => Some(Scalar::Text(text)),
                Value::Boolean(boolean) => Some(Scalar::Boolean(*boolean)),
                numeric => numeric.number().map(Scalar::Number),
            },
            Self::Text(text) => Some(Scalar::Text(text)),
            Self::Number(number) => Some(Scalar::Number(*number)),
            Self::Arithmetic(..) => self.number(values).map(Scalar::Number),
        }
    }

    fn number(&self, values: &[Value]) -> Option<Number> {
        match self {
            Self::Attribute(index) => values.get(*index)?.number(),
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
            Self::Arithmetic(first, rest) => rest.iter().try_fold(first.number(values)?, |result, (operator, term)| {
                Some(result.apply(*operator, term.number(values)?))
            }),
        }
    }
}

impl Sort {
    fn name(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Text => "a string",
            Self::Boolean => "a boolean",
        }
    }
}

impl Comparison {
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::Greater => order.is_gt(),
        }
    }
}

impl Set {
    /// Lists must be sorted.
    fn contains(&self, value: Scalar) -> bool {
        match (self, value) {
            (Self::Numbers(all), Scalar::Number(number)) => {
                all.binary_search_by(|member| order_of_literals(member, &number)).is_ok()
            }
            (Self::Texts(all), Scalar::Text(text)) => all.binary_search_by(|member| member.as_str().cmp(text)).is_ok(),
            (Self::Range(low, high), Scalar::Number(number)) => (*low, *high).contains(&number),
            _ => false,
        }
    }
}

/// No literal is NaN, so this is a total order on them, and NaN equals none.
fn order_of_literals(a: &Number, b: &Number) -> Ordering {
    a.partial_cmp(b).unwrap_or(Ordering::Less)
}
