//! A sorted run of names, packed into one allocation that snapshots share.
//!
//! ```text
//! page:   count u8 | a hash byte for each record | a u16 start for each record | records
//! record: name length u16, top bit set if it expires | revision u64 | [deadline u64] | name | value
//! ```

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use namering_common::limits::MAX_NAME_BYTES;
use namering_common::op::Revision;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// 4 KiB with its reference counts. Only a page with one record is larger.
const PAGE_BYTES: usize = 4096 - 16;
const MAX_RECORDS: usize = 64;
const EXPIRES: u16 = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub revision: Revision,
    pub deadline_ms: Option<u64>,
}

impl<'a> Record<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Option<Record<'a>> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (revision, mut rest) = rest.split_first_chunk()?;
        let length = u16::from_le_bytes(*length);
        let mut deadline_ms = None;
        if length & EXPIRES != 0 {
            let (deadline, after) = rest.split_first_chunk()?;
            (deadline_ms, rest) = (Some(u64::from_le_bytes(*deadline)), after);
        }
        let (name, value) = rest.split_at_checked((length & !EXPIRES).into())?;
        Some(Record { name, value, revision: u64::from_le_bytes(*revision), deadline_ms })
    }

    fn size(&self) -> usize {
        10 + self.deadline_ms.map_or(0, |_| 8) + self.name.len() + self.value.len()
    }

    fn write(&self, mut out: &mut [u8]) {
        use bytes::BufMut;
        out.put_u16_le(self.name.len() as u16 | self.deadline_ms.map_or(0, |_| EXPIRES));
        out.put_u64_le(self.revision);
        if let Some(deadline_ms) = self.deadline_ms {
            out.put_u64_le(deadline_ms);
        }
        out.put_slice(self.name);
        out.put_slice(self.value);
    }
}

/// Lets a search skip most records without touching them. It is part of the stored format.
fn tag(name: &[u8]) -> u8 {
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
    let (words, rest) = name.as_chunks();
    let hash = words.iter().fold(0, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let last = rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
    (mix(mix(hash, last), 0) >> 21) as u8
}

struct Builder<'a> {
    out: &'a mut [u8],
    count: usize,
    index: usize,
    start: usize,
}

impl Builder<'_> {
    fn list(&mut self, tag: u8, start: usize) {
        self.out[1 + self.index] = tag;
        self.out[1 + self.count + 2 * self.index..][..2].copy_from_slice(&(start as u16).to_le_bytes());
        self.index += 1;
    }

    fn add(&mut self, record: &Record) {
        self.list(tag(record.name), self.start);
        record.write(&mut self.out[self.start..]);
        self.start += record.size();
    }

    fn copy(&mut self, from: &Page, indexes: Range<usize>) {
        let extent = from.extent(&indexes);
        indexes.for_each(|index| self.list(from.0[1 + index], self.start + from.start(index) - extent.start));
        self.out[self.start..][..extent.len()].copy_from_slice(&from.0[extent.clone()]);
        self.start += extent.len();
    }
}

/// Never empty.
#[derive(Clone, Debug)]
pub struct Page(Arc<[u8]>);

impl Page {
    /// A page with room for `count` records of `record_bytes` in all, which `fill` writes.
    fn build(count: usize, record_bytes: usize, fill: impl FnOnce(&mut Builder)) -> Page {
        let mut page: Arc<[u8]> = std::iter::repeat_n(0, 1 + 3 * count + record_bytes).collect();
        let out = Arc::make_mut(&mut page);
        out[0] = count as u8;
        fill(&mut Builder { out, count, index: 0, start: 1 + 3 * count });
        Page(page)
    }

    fn fits(count: usize, record_bytes: usize) -> bool {
        count <= 1 || (count <= MAX_RECORDS && 1 + 3 * count + record_bytes <= PAGE_BYTES)
    }

    /// Packs sorted `records` into as many pages as they need, leaving room in each to grow.
    pub fn pack(records: &[Record], emit: &mut impl FnMut(Page)) {
        let bytes = records.iter().map(Record::size).sum();
        if !Page::fits(records.len(), bytes) {
            let (low, high) = records.split_at(records.len() / 2);
            Page::pack(low, emit);
            Page::pack(high, emit);
        } else if !records.is_empty() {
            emit(Page::build(records.len(), bytes, |page| records.iter().for_each(|record| page.add(record))));
        }
    }

    /// Packs sorted `records` into the fewest pages.
    pub fn pack_full<'a>(records: impl Iterator<Item = Record<'a>>, emit: &mut impl FnMut(Page)) {
        let (mut run, mut bytes) = (Vec::new(), 0);
        for record in records {
            if !Page::fits(run.len() + 1, bytes + record.size()) {
                Page::pack(&run, emit);
                run.clear();
                bytes = 0;
            }
            bytes += record.size();
            run.push(record);
        }
        Page::pack(&run, emit);
    }

    /// A copy with `record` in place of those at `replaced`, or `None` if that is not one page.
    pub fn splice(&self, replaced: Range<usize>, record: Option<&Record>) -> Option<Page> {
        let (before, after) = (0..replaced.start, replaced.end..self.count());
        let count = before.len() + after.len() + usize::from(record.is_some());
        let bytes = self.extent(&before).len() + self.extent(&after).len() + record.map_or(0, Record::size);
        (count > 0 && Page::fits(count, bytes)).then(|| {
            Page::build(count, bytes, |page| {
                page.copy(self, before);
                record.inspect(|record| page.add(record));
                page.copy(self, after);
            })
        })
    }

    /// The indexes of the records called `name`: one, or none at the place where it belongs.
    pub fn place_of(&self, name: &[u8]) -> Range<usize> {
        let (mut low, mut high) = (0, self.count());
        while low < high {
            let middle = (low + high) / 2;
            match self.record(middle).name.cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return middle..middle + 1,
                Ordering::Greater => high = middle,
            }
        }
        low..low
    }

    pub fn count(&self) -> usize {
        self.0[0].into()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Where the record at `index` starts, or the end of the page.
    #[inline]
    fn start(&self, index: usize) -> usize {
        let starts = self.0[1 + self.count()..1 + 3 * self.count()].as_chunks().0;
        starts.get(index).map_or(self.0.len(), |bytes| u16::from_le_bytes(*bytes).into())
    }

    #[inline]
    fn extent(&self, indexes: &Range<usize>) -> Range<usize> {
        self.start(indexes.start)..self.start(indexes.end)
    }

    #[inline]
    fn span(&self, index: usize) -> Range<usize> {
        self.extent(&(index..index + 1))
    }

    #[inline]
    pub fn record(&self, index: usize) -> Record<'_> {
        Record::parse(&self.0[self.span(index)]).expect("a page is checked when it is made")
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.count()).map(|index| self.record(index))
    }

    pub fn find(&self, name: &[u8]) -> Option<(usize, Record<'_>)> {
        let wanted = tag(name);
        let candidates = self.0[1..=self.count()].iter().enumerate().filter(|&(_, &tag)| tag == wanted);
        candidates.map(|(index, _)| (index, self.record(index))).find(|(_, record)| record.name == name)
    }

    /// Reads the ends of the record that probably has `name`, and decides nothing by them.
    pub fn touch(&self, name: &[u8]) -> u8 {
        let wanted = tag(name);
        let span = self.0[1..=self.count()].iter().position(|&tag| tag == wanted).map(|index| self.span(index));
        span.map_or(0, |span| self.0[span.start] ^ self.0[span.end - 1])
    }

    /// Replaces the record of the same name at `index`, if the new one is the same size.
    pub fn overwrite(&mut self, index: usize, record: &Record) -> bool {
        let span = self.span(index);
        let fits = span.len() == record.size();
        if fits {
            record.write(&mut Arc::make_mut(&mut self.0)[span]);
        }
        fits
    }

    fn is_sound(&self) -> bool {
        let record = |index| self.0.get(self.span(index)).and_then(Record::parse);
        self.0.first().is_some_and(|&count| count > 0 && self.0.len() > 3 * usize::from(count))
            && (0..self.count()).all(|index| record(index).is_some_and(|record| record.name.len() <= MAX_NAME_BYTES))
    }
}

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Page {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Page, D::Error> {
        let page = Page(<&[u8]>::deserialize(deserializer)?.into());
        page.is_sound().then_some(page).ok_or_else(|| serde::de::Error::custom("a malformed page"))
    }
}
