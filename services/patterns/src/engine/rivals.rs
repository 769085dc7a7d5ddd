//! Selection strategies as part of the automaton.
//!
//! Rivals share their first and last position, so they start together and run in step. A partial
//! match therefore needs to know only which atoms its rivals await: it wins if it ends on an event
//! where none of the rivals that beat it can end.

use crate::compile::{Atom, AtomSet};
use crate::language::syntax::Strategy;

/// Indices of atoms, ascending.
pub type AtomList = Vec<u16>;

/// The atoms awaited by the partial matches that began where this one did.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rivals {
    /// By those that beat this one so far.
    pub ahead: AtomList,
    /// By those that would pass this one by taking an event that it skips.
    pub challengers: AtomList,
}

/// One event, seen as the atoms that it satisfies.
pub struct Reading<'a> {
    pub atoms: &'a [Atom],
    pub satisfied: &'a AtomList,
}

impl Reading<'_> {
    pub fn satisfies(&self, atom: u16) -> bool {
        self.satisfied.binary_search(&atom).is_ok()
    }

    /// Whether the event completes a match that awaits one of `awaited`.
    pub fn ends(&self, awaited: &AtomList) -> bool {
        self.taken(awaited).any(|atom| atom.ends_match)
    }

    /// What is awaited next, after taking the event as one of `awaited`.
    pub fn after(&self, awaited: &AtomList) -> AtomList {
        let mut next = AtomSet::new();
        self.taken(awaited).for_each(|atom| next.union_with(&atom.next));
        next.ones().map(|atom| atom as u16).collect()
    }

    fn taken(&self, awaited: &AtomList) -> impl Iterator<Item = &Atom> {
        let taken = awaited.iter().filter(|&&atom| self.satisfies(atom));
        taken.map(|&atom| &self.atoms[usize::from(atom)])
    }
}

impl Rivals {
    pub fn at_start(strategy: Strategy, beginnings: &AtomList) -> Self {
        match strategy {
            Strategy::All | Strategy::Strict => Self::default(),
            _ => Self { ahead: AtomList::new(), challengers: beginnings.clone() },
        }
    }

    /// The rivals after this match takes the event. All of them must take the first.
    pub fn after_taking(&self, strategy: Strategy, event: &Reading, is_first: bool) -> Self {
        let mut ahead = event.after(&self.ahead);
        let mut challengers = event.after(&self.challengers);
        match strategy {
            // The earliest difference decides, so a rival that is ahead may skip and stay there.
            Strategy::Next => ahead = union(&ahead, &self.ahead),
            // The latest difference decides, so a rival that skips may yet come back.
            Strategy::Last if !is_first => challengers = union(&challengers, &self.challengers),
            _ => {}
        }
        Self { ahead, challengers }
    }

    pub fn after_skipping(&self, strategy: Strategy, event: &Reading) -> Self {
        let passing = event.after(&self.challengers);
        let ahead = union(&union(&self.ahead, &event.after(&self.ahead)), &passing);
        let challengers = match strategy {
            Strategy::Last => union(&self.challengers, &passing),
            _ => self.challengers.clone(),
        };
        Self { ahead, challengers }
    }
}

pub fn union(a: &AtomList, b: &AtomList) -> AtomList {
    let mut both = [a.as_slice(), b].concat();
    both.sort();
    both.dedup();
    both
}
