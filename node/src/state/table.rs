//! The names of one position, in order.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::name::{Name, OwnedName};
use super::page::{Page, Record, sorted};

/// The index entry and allocation header of a page.
const PAGE_OVERHEAD_BYTES: usize = 96;
/// Compacting more than this at once would hold up requests.
const LARGEST_COMPACTED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Table {
    /// Each page under a name that sorts after all in earlier pages, and after none of its own.
    pages: BTreeMap<OwnedName, Page>,
    names: usize,
    bytes: usize,
    /// The names that were removed, shortened or packed loosely since the last compaction.
    reshapes: usize,
}

impl Table {
    pub fn names(&self) -> usize {
        self.names
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.pages.len() * PAGE_OVERHEAD_BYTES
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        self.pages.values()
    }

    pub fn page_of(&self, name: &[u8]) -> Option<&Page> {
        self.pages.range::<Name, _>((Unbounded, Included(Name::of(name)))).next_back().map(|(_, page)| page)
    }

    pub fn get(&self, name: &[u8]) -> Option<Record<'_>> {
        self.page_of(name)?.find(name).map(|(_, record)| record)
    }

    /// The records from `first` onwards.
    pub fn from<'a>(&'a self, first: &'a [u8]) -> impl Iterator<Item = Record<'a>> {
        let later = self.pages.range::<Name, _>((Excluded(Name::of(first)), Unbounded)).map(|(_, page)| page);
        let pages = self.page_of(first).into_iter().chain(later);
        pages.flat_map(move |page| sorted(page.records().filter(|record| record.name >= first)))
    }

    pub fn put(&mut self, record: Record) {
        self.change(record.name, Some(record));
    }

    pub fn remove(&mut self, name: &[u8]) {
        self.change(name, None);
    }

    fn change(&mut self, name: &[u8], record: Option<Record>) {
        let found = match self.pages.range_mut::<Name, _>((Unbounded, Included(Name::of(name)))).next_back() {
            Some(found) => Some((found, true)),
            None => self.pages.iter_mut().next().map(|first| (first, false)),
        };
        let Some(((key, page), is_under_key)) = found else {
            return Page::pack(record.as_slice(), &mut |page| self.add_page(page));
        };
        let (place, used_bytes) = (page.place_of(name), page.used_bytes());
        self.names -= page.count();
        if is_under_key && page.splice(place, record.as_ref()) {
            self.names += page.count();
            self.reshapes += usize::from(page.used_bytes() < used_bytes);
            return;
        }
        let key = key.clone();
        let old = self.pages.remove(&key).expect("it was just found");
        self.bytes -= old.held_bytes();
        let records = sorted(old.records().filter(|other| other.name != name).chain(record));
        // Names often come in rising order, and then a half-full page would stay so.
        if records.last() == record.as_ref() && self.pages.last_key_value().is_none_or(|(last, _)| *last < key) {
            Page::pack_full(records.into_iter(), &mut |page| self.add_page(page));
        } else {
            Page::pack(&records, &mut |page| self.add_page(page));
        }
    }

    /// Whether changes may have left many pages partly empty.
    pub fn is_ragged(&self) -> bool {
        self.reshapes > self.names / 8 && self.pages.len() > 1 && self.bytes <= LARGEST_COMPACTED_BYTES
    }

    pub fn compact(&mut self) {
        let mut pages = Vec::new();
        Page::pack_full(self.from(b""), &mut |page| pages.push(page));
        self.bytes = pages.iter().map(Page::held_bytes).sum();
        self.pages = pages.into_iter().map(|page| (OwnedName::of(page.first_name()), page)).collect();
        self.reshapes = 0;
    }

    /// Adds a page whose names overlap no other's.
    pub fn add_page(&mut self, page: Page) {
        self.names += page.count();
        self.bytes += page.held_bytes();
        self.reshapes += usize::from(page.used_bytes() < page.held_bytes() * 7 / 8) * page.count();
        self.pages.insert(OwnedName::of(page.first_name()), page);
    }
}

#[cfg(test)]
mod tests {
    use namering_common::codec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_table_behaves_as_an_ordered_map(
            edits in prop::collection::vec(("(longer than a word )?[a-e]{0,4}", prop::option::weighted(0.7, prop_oneof![8 => 0..3usize, 4 => 90..110usize, 1 => 3000..70_000usize])), 0..600),
            first in "[a-e]{0,3}",
        ) {
            let (mut table, mut model) = (Table::default(), BTreeMap::new());
            for (revision, (name, size)) in (0u64..).zip(&edits) {
                if revision % 97 == 96 {
                    table.compact();
                }
                // Some revisions need their long form.
                let revision = revision + (u64::from(revision % 5 == 0) << 40);
                match size {
                    Some(size) => {
                        let (value, deadline_ms) = (vec![revision as u8; *size], (revision % 3 == 0).then_some(revision));
                        table.put(Record { name: name.as_bytes(), value: &value, revision, deadline_ms });
                        model.insert(name.as_bytes(), (value, revision, deadline_ms));
                    }
                    None => {
                        table.remove(name.as_bytes());
                        model.remove(name.as_bytes());
                    }
                }
            }
            let stored = codec::encode(&table.pages().collect::<Vec<_>>());
            let mut restored = Table::default();
            codec::decode::<Vec<Page>>(&stored).unwrap().into_iter().for_each(|page| restored.add_page(page));
            prop_assert!(restored.from(b"").eq(table.from(b"")));
            let expected = |name| model.get(name).map(|&(ref value, revision, deadline_ms)| Record { name, value, revision, deadline_ms });
            for (name, _) in &edits {
                prop_assert_eq!([&table, &restored].map(|table| table.get(name.as_bytes())), [expected(name.as_bytes()); 2]);
            }
            prop_assert!(table.from(first.as_bytes()).eq(model.range(first.as_bytes()..).filter_map(|(name, _)| expected(name))));
            prop_assert_eq!(table.names(), model.len());
            prop_assert_eq!(table.bytes(), table.pages().map(|page| page.held_bytes() + PAGE_OVERHEAD_BYTES).sum::<usize>());
        }
    }
}
