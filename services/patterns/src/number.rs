//! Arithmetic that stays exact for as long as its operands are whole.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    /// Wide enough for the product of two `long`s.
    Whole(i128),
    Real(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Number {
    pub fn apply(self, operator: Operator, other: Self) -> Self {
        if let (Self::Whole(a), Self::Whole(b)) = (self, other) {
            let exact = match operator {
                Operator::Add => a.checked_add(b),
                Operator::Subtract => a.checked_sub(b),
                Operator::Multiply => a.checked_mul(b),
                Operator::Divide => a.checked_div(b).filter(|quotient| quotient * b == a),
                Operator::Remainder => a.checked_rem(b),
            };
            if let Some(whole) = exact {
                return Self::Whole(whole);
            }
        }
        let (a, b) = (self.rounded(), other.rounded());
        Self::Real(match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            Operator::Remainder => a % b,
        })
    }

    pub fn negated(self) -> Self {
        Self::Whole(0).apply(Operator::Subtract, self)
    }

    /// Drops the fraction, and saturates at the ends of the range.
    pub fn truncated(self) -> i64 {
        match self {
            Self::Whole(whole) => whole.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            Self::Real(real) => real as i64,
        }
    }

    fn rounded(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (*self, *other) {
            (Self::Whole(a), Self::Whole(b)) => Some(a.cmp(&b)),
            (Self::Real(a), Self::Real(b)) => a.partial_cmp(&b),
            // Rounding keeps order, so only a tie needs the digits that it dropped.
            (Self::Whole(a), Self::Real(b)) => Some((a as f64).partial_cmp(&b)?.then_with(|| a.cmp(&(b as i128)))),
            (Self::Real(_), Self::Whole(_)) => other.partial_cmp(self).map(Ordering::reverse),
        }
    }
}
