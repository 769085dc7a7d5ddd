//! The names of one position, in order.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use smallvec::SmallVec;

use super::page::{Page, Record};

/// The index entry and allocation header of a page.
const PAGE_OVERHEAD_BYTES: usize = 96;

#[derive(Default)]
pub struct Table {
    /// Each page under the first name in it.
    pages: BTreeMap<SmallVec<[u8; 24]>, Page>,
    names: usize,
    bytes: usize,
}

impl Table {
    pub fn names(&self) -> usize {
        self.names
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        self.pages.values()
    }

    fn page_of(&self, name: &[u8]) -> Option<&Page> {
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
        let mut below = self.pages.range_mut::<[u8], _>((Unbounded, Included(record.name)));
        let page = match below.next_back() {
            Some((_, page)) => Some(page),
            None => self.pages.values_mut().next(),
        };
        let Some(page) = page else { return Page::pack(&[record], &mut |page| self.add_page(page)) };
        if let Some((index, _)) = page.find(record.name)
            && page.overwrite(index, &record)
        {
            return;
        }
        let page = page.clone();
        let mut records: SmallVec<[Record; 32]> = page.records().collect();
        match records.binary_search_by(|other| other.name.cmp(record.name)) {
            Ok(index) => records[index] = record,
            Err(index) => records.insert(index, record),
        }
        self.replace(&page, &records);
    }

    pub fn remove(&mut self, name: &[u8]) {
        if let Some(page) = self.page_of(name).cloned() {
            let records: SmallVec<[Record; 32]> = page.records().filter(|record| record.name != name).collect();
            self.replace(&page, &records);
        }
    }

    fn replace(&mut self, old: &Page, records: &[Record]) {
        let first = old.record(0).name;
        // If the first name stays, the new page takes the old one's place in the index.
        if records.first().is_none_or(|record| record.name != first) {
            self.pages.remove(first);
        }
        self.names -= old.count();
        self.bytes -= old.bytes() + PAGE_OVERHEAD_BYTES;
        Page::pack(records, &mut |page| self.add_page(page));
    }

    /// Adds a page whose names overlap no other's.
    pub fn add_page(&mut self, page: Page) {
        self.names += page.count();
        self.bytes += page.bytes() + PAGE_OVERHEAD_BYTES;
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
