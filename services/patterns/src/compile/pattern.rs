//! From a pattern to its position automaton: one atom for each event name in the text, and for each
//! atom the atoms that may come next. A filter becomes conditions on atoms, and since an OR between
//! filters is decided once per match, it becomes a choice between copies of the pattern.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::condition::Condition;
use crate::language::Flaw;
use crate::language::syntax::{Expression, Filter, Name, Pattern, Step};
use crate::schema::{Schema, StreamId, TypeId};

const MAX_ATOMS: usize = 512;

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

#[derive(Clone)]
pub(super) struct Fragment<'a> {
    pub atoms: Vec<Atom>,
    /// Beside `atoms`. Shared, so that copying a fragment does not copy them.
    labels: Vec<Rc<BTreeSet<&'a str>>>,
}

pub(super) struct Builder<'s> {
    pub schema: &'s Schema,
    pub streams: &'s BTreeSet<StreamId>,
    /// Where to report a pattern that is too large.
    pub offset: usize,
    pub conditions: BTreeMap<TypeId, Vec<Condition>>,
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
                Step::Label(label) => fragment.label(label.text),
                Step::Then(next) => {
                    let boundary = fragment.atoms.len();
                    fragment.add_choice(self.build(next)?, self.offset)?;
                    fragment.join_at(boundary);
                }
                Step::Or(other) => fragment.add_choice(self.build(other)?, self.offset)?,
                Step::Filter(filter) => fragment = self.filter(fragment, filter)?,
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
        Ok(Fragment { atoms: vec![atom], labels: vec![Rc::new([name.text].into())] })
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
                let mut choices = Fragment { atoms: Vec::new(), labels: Vec::new() };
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
        let candidates: Vec<_> = kinds.iter().map(|&kind| self.schema.attributes(kind)).collect();
        for (kind, attributes) in kinds.into_iter().zip(&candidates) {
            let condition = Condition::bind(expression, attributes, &candidates)?;
            let bit = self.bit_for(kind, condition, label)?;
            for &atom in &labelled {
                if fragment.atoms[atom].kind == kind {
                    fragment.atoms[atom].conditions |= bit;
                }
            }
        }
        Ok(fragment)
    }

    /// Equal conditions share a bit, so that each is evaluated once per event.
    fn bit_for(&mut self, kind: TypeId, condition: Condition, at: Name) -> Result<ConditionBits, Flaw> {
        let known = self.conditions.entry(kind).or_default();
        let index = known.iter().position(|other| *other == condition).unwrap_or_else(|| {
            known.push(condition);
            known.len() - 1
        });
        let most = ConditionBits::BITS;
        ConditionBits::checked_shl(1, index as u32)
            .ok_or_else(|| at.flaw(format!("more than {most} different filters on one event type")))
    }
}

impl<'a> Fragment<'a> {
    pub fn labelled(&self, label: Name) -> Result<Vec<usize>, Flaw> {
        let has_label = |&atom: &usize| self.labels[atom].contains(label.text);
        let atoms: Vec<_> = (0..self.atoms.len()).filter(has_label).collect();
        if atoms.is_empty() {
            return Err(label.flaw(format!("the pattern has no event type or AS name {label}")));
        }
        Ok(atoms)
    }

    fn label(&mut self, label: &'a str) {
        for labels in &mut self.labels {
            Rc::make_mut(labels).insert(label);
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
        self.labels.extend(other.labels);
        self.atoms.extend(other.atoms.into_iter().map(|atom| match shift {
            0 => atom,
            _ => Atom { next: atom.next.ones().map(|next| next + shift).collect(), ..atom },
        }));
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
