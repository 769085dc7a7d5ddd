//! Random queries and events, and the text of a query.

use std::fmt::{self, Display};

use fastrand::Rng;

use crate::model::{Condition, Filter, Label, Pattern, Query, Row, Window};

/// `B` calls its key by another name, and `C` has no `v`.
pub const DECLARATIONS: &str = "
    DECLARE EVENT A(key long, side int, tick long, v int)
    DECLARE EVENT B(other double, side int, tick double, v double)
    DECLARE EVENT C(key long, side int, tick int)
    DECLARE STREAM S(A, B, C)
    DECLARE STREAM T(A, B, C)";

const TESTS_ON_ALL: [Condition; 2] = [
    Condition::Test("side = 0", |row| row.side == 0),
    Condition::Test("tick % 2 <> side", |row| row.tick % 2 != row.side),
];

const TESTS_ON_V: [Condition; 7] = [
    Condition::Test("v < 2", |row| matches!(row.v, Some(..2))),
    Condition::Test("v >= 1", |row| matches!(row.v, Some(1..))),
    Condition::Test("v != 1", |row| row.v.is_some_and(|v| v != 1)),
    Condition::Test("(v + 1) / 2 > 1", |row| matches!(row.v, Some(2..))),
    Condition::Test("v <= side", |row| row.v.is_some_and(|v| v <= row.side)),
    Condition::Test("v NOT IN {3, 0}", |row| matches!(row.v, Some(1 | 2))),
    Condition::Test("v IN {1..2}", |row| matches!(row.v, Some(1..=2))),
];

fn pick<T, const N: usize>(rng: &mut Rng, options: [T; N]) -> T {
    rng.choice(options).unwrap()
}

pub fn rows(rng: &mut Rng, count: usize) -> Vec<Row> {
    let (mut time_ms, mut tick) = (0, 0);
    let row = |_| {
        time_ms += pick(rng, [0, 500, 1000]);
        tick += rng.i64(0..3);
        let kind = pick(rng, ["A", "A", "A", "B", "B", "C"]);
        Row {
            stream: pick(rng, ["S", "S", "S", "T"]),
            kind,
            time_ms,
            key: pick(rng, [0, 0, 1]),
            side: pick(rng, [0, 0, 0, 1]),
            tick,
            v: (kind != "C").then(|| rng.i64(0..4)),
        }
    };
    (0..count).map(row).collect()
}

pub fn query(rng: &mut Rng) -> Query {
    let size = rng.usize(1..=5);
    let pattern = pattern(rng, size);
    let labels = pattern.labels();
    let select = (0..rng.usize(1..=2)).map(|_| rng.choice(&labels).unwrap().0).collect();
    let length = rng.i64(1..8);
    Query {
        strategy: pick(rng, ["", "ANY", "NEXT", "NEXT", "LAST", "LAST", "MAX", "MAX", "STRICT"]),
        select: rng.bool().then_some(select),
        from: pick(rng, [vec!["S"], vec!["S", "T"], vec!["T", "S"]]),
        pattern,
        keys: pick(rng, [0, 0, 0, 1, 1, 2]),
        window: pick(rng, [Window::None, Window::Events(length), Window::Seconds(length), Window::Ticks(length)]),
        consume: pick(rng, ["ANY", "PARTITION", "NONE", "NONE"]),
    }
}

fn pattern(rng: &mut Rng, size: usize) -> Pattern {
    let mut built = if size == 1 {
        Pattern::Event(pick(rng, [None, None, None, Some("S")]), pick(rng, ["A", "A", "B", "B", "C"]))
    } else {
        let left = rng.usize(1..size);
        let join = pick(rng, [Pattern::Then, Pattern::Then, Pattern::Or]);
        join(pattern(rng, left).into(), pattern(rng, size - left).into())
    };
    loop {
        built = match rng.u8(0..8) {
            0 => Pattern::Plus(built.into()),
            1 => Pattern::As(built.into(), pick(rng, ["x", "y"])),
            2 if rng.bool() => {
                let filter = filter(rng, &built.labels(), 2);
                Pattern::Filter(built.into(), filter)
            }
            _ => return built,
        };
    }
}

fn filter(rng: &mut Rng, labels: &[(Label, Label)], depth: usize) -> Filter {
    if depth > 0 && rng.u8(0..3) == 0 {
        let join = pick(rng, [Filter::And, Filter::Or]);
        return join(filter(rng, labels, depth - 1).into(), filter(rng, labels, depth - 1).into());
    }
    let (label, kind) = *rng.choice(labels).unwrap();
    Filter::Every(label, condition(rng, kind != "C"))
}

fn condition(rng: &mut Rng, has_v: bool) -> Condition {
    match rng.u8(0..10) {
        0 => Condition::Not(condition(rng, has_v).into()),
        1 => Condition::And(condition(rng, has_v).into(), condition(rng, has_v).into()),
        2 => Condition::Or(condition(rng, has_v).into(), condition(rng, has_v).into()),
        3..8 if has_v => pick(rng, TESTS_ON_V),
        _ => pick(rng, TESTS_ON_ALL),
    }
}

impl Pattern {
    /// Each label, once for each event type under it.
    fn labels(&self) -> Vec<(Label, Label)> {
        match self {
            Self::Event(_, kind) => vec![(kind, kind)],
            Self::As(inner, label) => {
                let labels = inner.labels().into_iter();
                labels.flat_map(|(old, kind)| [(old, kind), (*label, kind)]).collect()
            }
            Self::Plus(inner) | Self::Filter(inner, _) => inner.labels(),
            Self::Then(a, b) | Self::Or(a, b) => [a.labels(), b.labels()].concat(),
        }
    }
}

impl Display for Query {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let select = self.select.as_ref().map_or("*".into(), |labels| labels.join(", "));
        let Self { strategy, pattern, consume, .. } = self;
        write!(out, "SELECT {strategy} {select} FROM {} WHERE {pattern}", self.from.join(", "))?;
        out.write_str(["", " PARTITION BY [key, other]", " PARTITION BY [other, key], [side]"][self.keys])?;
        match self.window {
            Window::None => {}
            Window::Events(n) => write!(out, " WITHIN {n} EVENTS")?,
            Window::Seconds(n) => write!(out, " WITHIN {n} SECONDS")?,
            Window::Ticks(n) => write!(out, " WITHIN {n} [tick]")?,
        }
        write!(out, " CONSUME BY {consume}")
    }
}

impl Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(None, kind) => write!(out, "{kind}"),
            Self::Event(Some(stream), kind) => write!(out, "{stream}>{kind}"),
            Self::As(inner, label) => write!(out, "{inner} AS {label}"),
            Self::Plus(inner) => write!(out, "{inner}+"),
            Self::Then(a, b) => write!(out, "({a} ; {b})"),
            Self::Or(a, b) => write!(out, "({a} OR {b})"),
            Self::Filter(inner, filter) => write!(out, "({inner} FILTER {filter})"),
        }
    }
}

impl Display for Filter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(label, condition) => write!(out, "{label}[{condition}]"),
            Self::And(a, b) => write!(out, "{a} AND {b}"),
            Self::Or(a, b) => write!(out, "({a} OR {b})"),
        }
    }
}

impl Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Test(text, _) => out.write_str(text),
            Self::Not(a) => write!(out, "(NOT {a})"),
            Self::And(a, b) => write!(out, "({a} AND {b})"),
            Self::Or(a, b) => write!(out, "({a} OR {b})"),
        }
    }
}
