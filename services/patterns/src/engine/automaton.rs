//! The deterministic automaton, built as events ask for its parts.
//!
//! Its input is an event together with one bit: whether the event shows in the match. Skipping an
//! event and taking one that SELECT hides are the same input. So a projected match has exactly one
//! run, and is listed once however many ways it fits.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::limits::{Limits, Stopped};
use super::rivals::{AtomList, Reading, Rivals, union};
use crate::compile::{ConditionBits, Query, beginnings};
use crate::event::Event;
use crate::language::syntax::Strategy;
use crate::schema::{StreamId, TypeId};

pub type StateId = u32;

/// Where every match begins. It is never re-entered, and no event can be skipped in it.
pub const START: StateId = 0;

/// Transitions can be worked out again, so past this size they are simply forgotten.
const MAX_CACHE_BYTES: usize = 16 << 20;

/// For each standing among rivals, the atoms that may come next.
type State = Vec<(Rivals, AtomList)>;

#[derive(Clone, Copy, Default)]
pub struct Branch {
    pub next: Option<StateId>,
    pub ends_match: bool,
}

#[derive(Clone, Copy)]
pub struct Transition {
    pub shown: Branch,
    pub unshown: Branch,
}

impl Branch {
    pub fn leads_anywhere(self) -> bool {
        self.ends_match || self.next.is_some()
    }
}

/// A class of events that the query cannot tell apart.
struct Letter {
    satisfied: AtomList,
    /// Indexed by state.
    transitions: Vec<Option<Transition>>,
}

#[derive(Clone, Copy)]
pub struct LetterId(usize);

pub struct Automaton {
    states: IndexSet<State, RandomState>,
    letters: Vec<Letter>,
    letter_ids: HashMap<(StreamId, TypeId, ConditionBits), LetterId>,
    cache_bytes: usize,
    state_bytes: usize,
    /// Steps spent on the current event. The caller adds its own, and takes the sum.
    pub work: u64,
}

impl Automaton {
    /// The letter of every event that satisfies no atom.
    const IRRELEVANT: LetterId = LetterId(0);

    pub fn new(query: &Query) -> Self {
        let awaited: AtomList = beginnings(&query.atoms, 0).ones().map(|atom| atom as u16).collect();
        // The empty entry keeps this apart from a later state that awaits the same atoms.
        let start = vec![(Rivals::at_start(query.strategy, &awaited), awaited), Default::default()];
        let mut automaton = Self {
            states: [start].into_iter().collect(),
            letters: Vec::new(),
            letter_ids: HashMap::default(),
            cache_bytes: 0,
            state_bytes: 0,
            work: 0,
        };
        automaton.clear_cache();
        automaton
    }

    pub fn state_count(&self) -> usize {
        self.states.len()
    }

    /// Classifies an event, or gives `None` if it satisfies no atom. Earlier letters become invalid.
    pub fn letter(&mut self, query: &Query, event: &Event) -> Option<LetterId> {
        let conditions = query.types[event.kind.0].filters.conditions.iter().rev();
        let holding = conditions
            .fold(0, |bits: ConditionBits, condition| bits << 1 | ConditionBits::from(condition.holds(&event.values)));
        if self.cache_bytes > MAX_CACHE_BYTES {
            self.clear_cache();
        }
        let letter = match self.letter_ids.get(&(event.stream, event.kind, holding)) {
            Some(&letter) => letter,
            None => self.add_letter(query, event, holding),
        };
        (letter.0 != Self::IRRELEVANT.0).then_some(letter)
    }

    #[inline]
    pub fn transition(&mut self, query: &Query, state: StateId, letter: LetterId) -> Transition {
        match self.letters[letter.0].transitions.get(state as usize) {
            Some(&Some(known)) => known,
            _ => self.add_transition(query, state, letter),
        }
    }

    pub fn check(&self, limits: &Limits) -> Result<(), Stopped> {
        if self.state_bytes > limits.automaton_bytes {
            Err(Stopped::Automaton(limits.automaton_bytes))
        } else if self.work > limits.work_per_event {
            Err(Stopped::Work(limits.work_per_event))
        } else {
            Ok(())
        }
    }

    fn clear_cache(&mut self) {
        self.letters = vec![Letter { satisfied: AtomList::new(), transitions: Vec::new() }];
        self.letter_ids.clear();
        self.cache_bytes = 0;
    }

    #[cold]
    fn add_letter(&mut self, query: &Query, event: &Event, holding: ConditionBits) -> LetterId {
        let satisfied = (0..).zip(&query.atoms).filter(|(_, atom)| {
            atom.kind == event.kind
                && atom.stream.is_none_or(|stream| stream == event.stream)
                && atom.conditions & !holding == 0
        });
        let satisfied: AtomList = satisfied.map(|(index, _)| index).collect();
        self.cache_bytes += 2 * size_of::<Letter>() + size_of_val(&satisfied[..]);
        let mut letter = Self::IRRELEVANT;
        if !satisfied.is_empty() {
            letter = LetterId(self.letters.len());
            self.letters.push(Letter { satisfied, transitions: Vec::new() });
        }
        self.letter_ids.insert((event.stream, event.kind, holding), letter);
        letter
    }

    #[cold]
    fn add_transition(&mut self, query: &Query, state: StateId, letter: LetterId) -> Transition {
        let event = Reading { atoms: &query.atoms, satisfied: &self.letters[letter.0].satisfied };
        let from = &self.states[state as usize];
        self.work += size_bytes(from) as u64;
        let [mut shown, mut unshown] = [Successor::default(), Successor::default()];
        for (rivals, awaited) in from {
            if state != START && query.strategy != Strategy::Strict {
                unshown.add(rivals.after_skipping(query.strategy, &event), awaited.clone());
            }
            let is_beaten = event.ends(&rivals.ahead);
            let rivals = rivals.after_taking(query.strategy, &event, state == START);
            let (visible, hidden) = awaited.iter().partition(|&&atom| query.atoms[usize::from(atom)].shown);
            for (successor, awaited) in [(&mut shown, visible), (&mut unshown, hidden)] {
                successor.ends_match |= !is_beaten && event.ends(&awaited);
                successor.add(rivals.clone(), event.after(&awaited));
            }
        }
        let transition = Transition { shown: self.branch(shown), unshown: self.branch(unshown) };

        let known = &mut self.letters[letter.0].transitions;
        let missing = (state as usize + 1).saturating_sub(known.len());
        self.cache_bytes += missing * size_of::<Option<Transition>>();
        known.resize(known.len() + missing, None);
        known[state as usize] = Some(transition);
        transition
    }

    fn branch(&mut self, successor: Successor) -> Branch {
        let state: State = successor.awaited.into_iter().collect();
        let next = (!state.is_empty()).then(|| self.intern(state));
        Branch { next, ends_match: successor.ends_match }
    }

    fn intern(&mut self, state: State) -> StateId {
        let bytes = size_bytes(&state);
        let (index, is_new) = self.states.insert_full(state);
        self.state_bytes += if is_new { bytes } else { 0 };
        index as StateId
    }
}

#[derive(Default)]
struct Successor {
    awaited: BTreeMap<Rivals, AtomList>,
    ends_match: bool,
}

impl Successor {
    fn add(&mut self, rivals: Rivals, mut awaited: AtomList) {
        // From an atom that a winning rival also awaits, that rival can copy every move.
        awaited.retain(|atom| rivals.ahead.binary_search(atom).is_err());
        if !awaited.is_empty() {
            let known = self.awaited.entry(rivals).or_default();
            *known = union(known, &awaited);
        }
    }
}

fn size_bytes(state: &State) -> usize {
    let atoms = |(rivals, awaited): &(Rivals, AtomList)| rivals.ahead.len() + rivals.challengers.len() + awaited.len();
    size_of_val(&state[..]) + size_of::<u16>() * state.iter().map(atoms).sum::<usize>()
}
