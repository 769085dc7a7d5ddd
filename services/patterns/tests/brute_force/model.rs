//! Queries as plain trees, and their meaning taken straight from the definitions.

use std::collections::BTreeSet;

pub type Label = &'static str;

#[derive(Clone, Debug)]
pub struct Row {
    pub stream: &'static str,
    pub kind: Label,
    pub time_ms: i64,
    pub key: i64,
    pub side: i64,
    pub tick: i64,
    /// `C` events have no `v`.
    pub v: Option<i64>,
}

pub enum Pattern {
    Event(Option<&'static str>, Label),
    As(Box<Self>, Label),
    Plus(Box<Self>),
    Then(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
    Filter(Box<Self>, Filter),
}

pub enum Filter {
    Every(Label, Condition),
    And(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
}

pub enum Condition {
    /// A test as written, and its meaning.
    Test(&'static str, fn(&Row) -> bool),
    Not(Box<Self>),
    And(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
}

#[derive(Clone, Copy)]
pub enum Window {
    None,
    Events(i64),
    Seconds(i64),
    Ticks(i64),
}

pub struct Query {
    pub strategy: &'static str,
    pub select: Option<Vec<Label>>,
    pub from: Vec<&'static str>,
    pub pattern: Pattern,
    /// How many of `key` and `side` it is partitioned by.
    pub keys: usize,
    pub window: Window,
    pub consume: &'static str,
}

/// First position, last position and the selected positions.
pub type Found = (usize, usize, Vec<usize>);

/// One way to fit a pattern: each position with its labels, ascending.
type Fit = Vec<(usize, BTreeSet<Label>)>;

impl Query {
    pub fn evaluate(&self, rows: &[Row]) -> Vec<Found> {
        let key = |at: usize| [rows[at].key, rows[at].side][..self.keys].to_vec();
        let mut fits = self.pattern.fits(rows, &self.from);
        fits.retain(|fit| {
            let (first, last) = interval(fit);
            let members: Vec<_> = (first..=last).filter(|&at| key(at) == key(first)).collect();
            fit.iter().all(|(at, _)| members.contains(at))
                && self.window.admits(rows, first, last)
                && (self.strategy != "STRICT" || members.len() == fit.len())
        });

        let mut found = BTreeSet::new();
        for now in 0..rows.len() {
            let ending: Vec<_> = fits.iter().filter(|fit| interval(fit).1 == now).cloned().collect();
            let sets: BTreeSet<_> = ending.iter().map(positions).collect();
            for fit in &ending {
                let own = positions(fit);
                if !sets.iter().any(|rival| rival.first() == own.first() && self.beats(rival, &own)) {
                    found.insert((interval(fit).0, now, self.project(fit)));
                }
            }
            if !ending.is_empty() {
                fits.retain(|fit| match self.consume {
                    "NONE" => true,
                    "PARTITION" => interval(fit).0 > now || key(interval(fit).0) != key(now),
                    _ => interval(fit).0 > now,
                });
            }
        }
        found.into_iter().collect()
    }

    fn beats(&self, rival: &BTreeSet<usize>, own: &BTreeSet<usize>) -> bool {
        let differences = rival.symmetric_difference(own);
        match self.strategy {
            "MAX" => rival != own && rival.is_superset(own),
            "NEXT" => differences.min().is_some_and(|at| rival.contains(at)),
            "LAST" => differences.max().is_some_and(|at| rival.contains(at)),
            _ => false,
        }
    }

    fn project(&self, fit: &Fit) -> Vec<usize> {
        let is_kept = |labels: &BTreeSet<Label>| match &self.select {
            Some(selected) => selected.iter().any(|label| labels.contains(label)),
            None => true,
        };
        fit.iter().filter(|(_, labels)| is_kept(labels)).map(|(at, _)| *at).collect()
    }
}

impl Window {
    fn admits(self, rows: &[Row], first: usize, last: usize) -> bool {
        match self {
            Self::None => true,
            Self::Events(n) => ((last - first) as i64) < n,
            Self::Seconds(n) => rows[last].time_ms - rows[first].time_ms < n * 1000,
            Self::Ticks(n) => rows[last].tick - rows[first].tick < n,
        }
    }
}

impl Pattern {
    fn fits(&self, rows: &[Row], from: &[&str]) -> BTreeSet<Fit> {
        let fits = |pattern: &Self| pattern.fits(rows, from);
        match self {
            Self::Event(stream, kind) => (0..rows.len())
                .filter(|&at| rows[at].kind == *kind && from.contains(&rows[at].stream))
                .filter(|&at| stream.is_none_or(|stream| stream == rows[at].stream))
                .map(|at| vec![(at, [*kind].into())])
                .collect(),
            Self::As(pattern, label) => {
                let relabel = |(at, labels): (_, BTreeSet<_>)| (at, &labels | &[*label].into());
                fits(pattern).into_iter().map(|fit| fit.into_iter().map(relabel).collect()).collect()
            }
            Self::Then(first, second) => sequences(&fits(first), &fits(second)),
            Self::Or(left, right) => &fits(left) | &fits(right),
            Self::Plus(pattern) => {
                let once = fits(pattern);
                let (mut all, mut newest) = (once.clone(), once.clone());
                while !newest.is_empty() {
                    newest = &sequences(&newest, &once) - &all;
                    all.extend(newest.iter().cloned());
                }
                all
            }
            Self::Filter(pattern, filter) => fits(pattern).into_iter().filter(|fit| filter.holds(fit, rows)).collect(),
        }
    }
}

impl Filter {
    fn holds(&self, fit: &Fit, rows: &[Row]) -> bool {
        match self {
            Self::Every(label, condition) => {
                fit.iter().all(|(at, labels)| !labels.contains(label) || condition.holds(&rows[*at]))
            }
            Self::And(a, b) => a.holds(fit, rows) && b.holds(fit, rows),
            Self::Or(a, b) => a.holds(fit, rows) || b.holds(fit, rows),
        }
    }
}

impl Condition {
    fn holds(&self, row: &Row) -> bool {
        match self {
            Self::Test(_, meaning) => meaning(row),
            Self::Not(a) => !a.holds(row),
            Self::And(a, b) => a.holds(row) && b.holds(row),
            Self::Or(a, b) => a.holds(row) || b.holds(row),
        }
    }
}

fn sequences(firsts: &BTreeSet<Fit>, seconds: &BTreeSet<Fit>) -> BTreeSet<Fit> {
    let pairs = firsts.iter().flat_map(|first| seconds.iter().map(move |second| (first, second)));
    pairs
        .filter(|(first, second)| interval(first).1 < interval(second).0)
        .map(|(first, second)| [first.clone(), second.clone()].concat())
        .collect()
}

fn interval(fit: &Fit) -> (usize, usize) {
    (fit[0].0, fit[fit.len() - 1].0)
}

fn positions(fit: &Fit) -> BTreeSet<usize> {
    fit.iter().map(|(at, _)| *at).collect()
}
