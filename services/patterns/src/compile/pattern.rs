//! From a pattern to its position automaton: one atom for each event name in the text, and for each
//! atom the atoms that may come next. A filter becomes conditions on atoms, and since an OR between
//! filters is decided once per match, it becomes a choice between copies of the pattern.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::condition::{Condition, Term};
use crate::event::{Event, Value};
use crate::language::Flaw;
use crate::language::syntax::{Expression, Filter, Name, Pattern, Step};
use crate::schema::{Schema, StreamId, TypeId};

const MAX_ATOMS: usize = 512;
const MAX_LABELS: usize = 1024;
const MAX_FILTER_SIZE: usize = 100_000;

/// Bit `i` stands for the `i`th distinct condition on an event type.
pub(crate) type ConditionBits = u128;
pub(crate) type AtomSet = FixedBitSet;

#[derive(Clone, Debug)]
pub(crate) struct Atom {
    pub kind: TypeId,
    /// `None` allows any stream that the query reads.
    pub stream: Option<StreamId>,
    pub conditions: ConditionBits,
    pub next: AtomSet,
    pub begins_match: bool,
    pub ends_match: bool,
    /// Whether the SELECT list keeps the event.
    pub shown: bool,
}

#[derive(Clone, Default)]
pub(super) struct Fragment<'a> {
    pub atoms: Vec<Atom>,
    labels: BTreeMap<&'a str, AtomSet>,
}

pub(super) struct Builder<'s> {
    pub schema: &'s Schema,
    pub streams: &'s BTreeSet<StreamId>,
    /// Where to report a pattern that is too large.
    pub offset: usize,
    pub filters: BTreeMap<TypeId, Filters>,
    /// Over all types, and counting repeats.
    pub filter_size: usize,
}

/// The distinct conditions on one event type.
#[derive(Debug, Default)]
pub(crate) struct Filters {
    pub conditions: Vec<Condition>,
    steps: u64,
    /// For each LIKE on an attribute, that attribute and the steps for each of its bytes.
    likes: Vec<(usize, u64)>,
}

impl Filters {
    /// The most steps that evaluating them on `event` takes.
    pub fn steps_for(&self, event: &Event) -> u64 {
        let bytes = |attribute| event.values.get(attribute).map_or(0, Value::text_bytes) as u64;
        self.steps + self.likes.iter().map(|&(attribute, rate)| rate * bytes(attribute)).sum::<u64>()
    }

    /// Equal conditions share a bit, so that each is evaluated once per event.
    fn bit_for(&mut self, condition: Condition, size: usize) -> Option<ConditionBits> {
        let index = self.conditions.iter().position(|known| *known == condition).unwrap_or_else(|| {
            self.steps += size as u64;
            condition.for_each_like(&mut |term, rate| match term {
                Term::Attribute(attribute) => self.likes.push((*attribute, rate)),
                Term::Text(literal) => self.steps += rate * literal.len() as u64,
                Term::Number(_) | Term::Arithmetic(..) => {}
            });
            self.conditions.push(condition);
            self.conditions.len() - 1
        });
        ConditionBits::checked_shl(1, index as u32)
    }
}

impl Builder<'_> {
    pub fn build<'a>(&mut self, pattern: &Pattern<'a>) -> Result<Fragment<'a>, Flaw> {
        let (first, steps) = match pattern {
            Pattern::Event { stream, kind } => return self.event(*stream, *kind),
            Pattern::Chain(first, steps) => (first, steps),
        };
        let mut fragment = self.build(first)?;
        for step in steps {
            match step {
                Step::Repeat => fragment.repeat(),
                Step::Label(label) => drop(fragment.labels.insert(label.text, (0..fragment.atoms.len()).collect())),
                Step::Then(next) => {
                    let boundary = fragment.atoms.len();
                    fragment.add_choice(self.build(next)?, self.offset)?;
                    fragment.join_at(boundary);
                }
                Step::Or(other) => fragment.add_choice(self.build(other)?, self.offset)?,
                Step::Filter(filter) => fragment = self.filter(fragment, filter)?,
            }
            if fragment.labels.len() > MAX_LABELS {
                return Err(Flaw::new(self.offset, format!("the pattern has more than {MAX_LABELS} labels")));
            }
        }
        Ok(fragment)
    }

    fn event<'a>(&self, stream: Option<Name>, name: Name<'a>) -> Result<Fragment<'a>, Flaw> {
        let kind = self.schema.event_type(name.text).map_err(|error| name.flaw(error))?;
        let stream = stream.map(|stream| self.stream_for(stream, name)).transpose()?;
        if !self.streams.iter().any(|&stream| self.schema.carries(stream, kind)) {
            return Err(name.flaw(format!("no stream of this query carries {name} events")));
        }
        let atom = Atom {
            kind,
            stream,
            conditions: 0,
            next: AtomSet::new(),
            begins_match: true,
            ends_match: true,
            shown: true,
        };
        Ok(Fragment { atoms: vec![atom], labels: [(name.text, AtomSet::from_iter([0]))].into() })
    }

    fn stream_for(&self, name: Name, kind: Name) -> Result<StreamId, Flaw> {
        let stream = self.schema.stream(name.text).map_err(|error| name.flaw(error))?;
        if !self.streams.contains(&stream) {
            return Err(name.flaw(format!("stream {name} is not listed after FROM")));
        }
        self.schema.type_in_stream(stream, kind.text).map_err(|error| kind.flaw(error))?;
        Ok(stream)
    }

    fn filter<'a>(&mut self, fragment: Fragment<'a>, filter: &Filter) -> Result<Fragment<'a>, Flaw> {
        match filter {
            Filter::Every(label, expression) => self.constrain(fragment, *label, expression),
            Filter::And(all) => all.iter().try_fold(fragment, |so_far, f| self.filter(so_far, f)),
            Filter::Or(any) => {
                let (last, others) = any.split_last().expect("the grammar asks for one or more");
                let mut choices = Fragment::default();
                for other in others {
                    choices.add_choice(self.filter(fragment.clone(), other)?, self.offset)?;
                }
                choices.add_choice(self.filter(fragment, last)?, self.offset)?;
                Ok(choices)
            }
        }
    }

    fn constrain<'a>(
        &mut self,
        mut fragment: Fragment<'a>,
        label: Name,
        expression: &Expression,
    ) -> Result<Fragment<'a>, Flaw> {
        let labelled = fragment.labelled(label)?;
        let kinds: BTreeSet<_> = labelled.iter().map(|&atom| fragment.atoms[atom].kind).collect();
        let size = expression.size();
        self.filter_size += size * kinds.len();
        if self.filter_size > MAX_FILTER_SIZE {
            return Err(label.flaw(format!("the filters have more than {MAX_FILTER_SIZE} parts")));
        }
        let types: Vec<_> = kinds.iter().map(|&kind| self.schema.attributes(kind)).collect();
        Condition::check(expression, &types)?;
        for (kind, attributes) in kinds.into_iter().zip(types) {
            let bit = self.filters.entry(kind).or_default().bit_for(Condition::bind(expression, attributes), size);
            let most = ConditionBits::BITS;
            let bit = bit.ok_or_else(|| label.flaw(format!("more than {most} different filters on one event type")))?;
            for &atom in &labelled {
                if fragment.atoms[atom].kind == kind {
                    fragment.atoms[atom].conditions |= bit;
                }
            }
        }
        Ok(fragment)
    }
}

impl<'a> Fragment<'a> {
    pub fn labelled(&self, label: Name) -> Result<Vec<usize>, Flaw> {
        match self.labels.get(label.text) {
            Some(atoms) => Ok(atoms.ones().collect()),
            None => Err(label.flaw(format!("the pattern has no event type or AS name {label}"))),
        }
    }

    fn repeat(&mut self) {
        let beginnings = beginnings(&self.atoms, 0);
        link(&mut self.atoms, &beginnings);
    }

    fn add_choice(&mut self, other: Self, offset: usize) -> Result<(), Flaw> {
        let shift = self.atoms.len();
        if shift + other.atoms.len() > MAX_ATOMS {
            let cause = format!(
                "the pattern has more than {MAX_ATOMS} steps; each OR between filters copies the \
                 steps it covers, while an OR inside [ ] does not"
            );
            return Err(Flaw::new(offset, cause));
        }
        let shifted = |atoms: &AtomSet| atoms.ones().map(|atom| atom + shift).collect::<AtomSet>();
        for (label, atoms) in other.labels {
            self.labels.entry(label).or_default().union_with(&shifted(&atoms));
        }
        self.atoms.extend(other.atoms.into_iter().map(|atom| Atom { next: shifted(&atom.next), ..atom }));
        Ok(())
    }

    /// Turns a choice between the atoms before and after `boundary` into a sequence of the two.
    fn join_at(&mut self, boundary: usize) {
        let beginnings = beginnings(&self.atoms, boundary);
        let (before, after) = self.atoms.split_at_mut(boundary);
        link(before, &beginnings);
        before.iter_mut().for_each(|atom| atom.ends_match = false);
        after.iter_mut().for_each(|atom| atom.begins_match = false);
    }
}

pub(crate) fn beginnings(atoms: &[Atom], from: usize) -> AtomSet {
    (from..atoms.len()).filter(|&atom| atoms[atom].begins_match).collect()
}

fn link(atoms: &mut [Atom], next: &AtomSet) {
    for atom in atoms.iter_mut().filter(|atom| atom.ends_match) {
        atom.next.union_with(next);
    }
}
