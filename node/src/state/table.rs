//! The names of one position, in order.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use smallvec::SmallVec;

use super::page::{Page, Record};

/// The index entry and allocation header of a page.
const PAGE_OVERHEAD_BYTES: usize = 96;
/// Compacting more than this at once would hold up requests.
const LARGEST_COMPACTED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Table {
    /// Each page under the first name in it.
    pages: BTreeMap<SmallVec<[u8; 24]>, Page>,
    names: usize,
    bytes: usize,
    /// Pages that were made or changed size since the last compaction.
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
        self.pages.range::<[u8], _>((Unbounded, Included(name))).next_back().map(|(_, page)| page)
    }

    pub fn get(&self, name: &[u8]) -> Option<Record<'_>> {
        self.page_of(name)?.find(name).map(|(_, record)| record)
    }

    /// The records from `first` onwards.
    pub fn from<'a>(&'a self, first: &'a [u8]) -> impl Iterator<Item = Record<'a>> {
        let later = self.pages.range::<[u8], _>((Excluded(first), Unbounded)).map(|(_, page)| page);
        self.page_of(first)
            .into_iter()
            .chain(later)
            .flat_map(Page::records)
            .skip_while(move |record| record.name < first)
    }

    pub fn put(&mut self, record: Record) {
        self.change(record.name, Some(record));
    }

    pub fn remove(&mut self, name: &[u8]) {
        self.change(name, None);
    }

    fn change(&mut self, name: &[u8], record: Option<Record>) {
        let page = match self.pages.range_mut::<[u8], _>((Unbounded, Included(name))).next_back() {
            Some((_, page)) => Some(page),
            None => self.pages.values_mut().next(),
        };
        let Some(page) = page else { return Page::pack(record.as_slice(), &mut |page| self.add_page(page)) };
        if let Some((record, (index, _))) = record.zip(page.find(name))
            && page.overwrite(index, &record)
        {
            return;
        }
        self.reshapes += 1;
        let (place, old) = (page.place_of(name), page.clone());
        self.names -= old.count();
        self.bytes -= old.bytes();
        // A page that keeps its first name keeps its place in the index.
        if place.start > 0
            && let Some(new) = old.splice(place.clone(), record.as_ref())
        {
            self.names += new.count();
            self.bytes += new.bytes();
            *page = new;
            return;
        }
        self.pages.remove(old.record(0).name);
        let records: Vec<_> =
            old.records().take(place.start).chain(record).chain(old.records().skip(place.end)).collect();
        Page::pack(&records, &mut |page| self.add_page(page));
    }

    /// Whether changes have left the pages of uneven sizes, which wastes about a third of their memory.
    pub fn is_ragged(&self) -> bool {
        self.reshapes > self.names / 16 && self.pages.len() > 1 && self.bytes <= LARGEST_COMPACTED_BYTES
    }

    pub fn compact(&mut self) {
        let mut pages = Vec::new();
        Page::pack_full(self.pages().flat_map(Page::records), &mut |page| pages.push(page));
        self.bytes = pages.iter().map(Page::bytes).sum();
        self.pages = pages.into_iter().map(|page| (SmallVec::from_slice(page.record(0).name), page)).collect();
        self.reshapes = 0;
    }

    /// Adds a page whose names overlap no other's.
    pub fn add_page(&mut self, page: Page) {
        self.names += page.count();
        self.bytes += page.bytes();
        self.reshapes += 1;
        self.pages.insert(SmallVec::from_slice(page.record(0).name), page);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_table_behaves_as_an_ordered_map(
            edits in prop::collection::vec(("[a-e]{0,4}", prop::option::weighted(0.7, prop_oneof![8 => 0..3usize, 4 => 90..110usize, 1 => 3000..70_000usize])), 0..600),
            first in "[a-e]{0,3}",
        ) {
            let (mut table, mut model) = (Table::default(), BTreeMap::new());
            for (revision, (name, size)) in (0..).zip(&edits) {
                if revision % 97 == 96 {
                    table.compact();
                }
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
            let expected = |name| model.get(name).map(|&(ref value, revision, deadline_ms)| Record { name, value, revision, deadline_ms });
            for (name, _) in &edits {
                prop_assert_eq!(table.get(name.as_bytes()), expected(name.as_bytes()));
            }
            prop_assert!(table.from(first.as_bytes()).eq(model.range(first.as_bytes()..).filter_map(|(name, _)| expected(name))));
            prop_assert_eq!(table.names(), model.len());
            prop_assert_eq!(table.bytes(), table.pages().map(|page| page.bytes() + PAGE_OVERHEAD_BYTES).sum::<usize>());
        }
    }
}
