//! A run of neighbouring names, packed into one allocation that snapshots share. Inside it they are in no order, so
//! that adding one moves no other.
//!
//! ```text
//! page:   count u8 | bytes of records u32 | a slot for each record | room | records
//! slot:   a hash of the name u8 | bytes from the record's end to the page's end u16
//! record: name length and two flags u16 | revision u32 or u64 | [deadline u64] | name | value
//! ```
//! Nearly all pages of small records have one of two sizes: one for those with room to grow, and one for those that
//! were packed full. So the allocator reuses freed pages, and gets whole blocks back when a table is repacked.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use namering_common::limits::MAX_NAME_BYTES;
use namering_common::op::Revision;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::name::Name;

/// 3.5 KiB with its reference counts. At 4 KiB, the heads of all pages would compete for a few cache lines.
/// Only a page with one record is larger.
const FULL_PAGE_BYTES: usize = 3584 - 16;
const ROOMY_PAGE_BYTES: usize = 3072 - 16;
const MAX_RECORDS: usize = 128;
const HEAD_BYTES: usize = 5;
const SLOT_BYTES: usize = 3;
const EXPIRES: u16 = 1 << 15;
const SHORT_REVISION: u16 = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub revision: Revision,
    pub deadline_ms: Option<u64>,
}

impl<'a> Record<'a> {
    pub fn is_live(&self, now_ms: u64) -> bool {
        self.deadline_ms.is_none_or(|deadline_ms| now_ms < deadline_ms)
    }

    #[inline]
    fn parse(mut bytes: &'a [u8]) -> Option<Record<'a>> {
        let length = bytes.try_get_u16_le().ok()?;
        let revision =
            if length & SHORT_REVISION != 0 { bytes.try_get_u32_le().map(u64::from) } else { bytes.try_get_u64_le() };
        let deadline_ms = if length & EXPIRES != 0 { Some(bytes.try_get_u64_le().ok()?) } else { None };
        let (name, value) = bytes.split_at_checked((length & !(EXPIRES | SHORT_REVISION)).into())?;
        Some(Record { name, value, revision: revision.ok()?, deadline_ms })
    }

    fn short_revision(&self) -> Option<u32> {
        self.revision.try_into().ok()
    }

    fn size(&self) -> usize {
        2 + self.short_revision().map_or(8, |_| 4)
            + self.deadline_ms.map_or(0, |_| 8)
            + self.name.len()
            + self.value.len()
    }

    fn write(&self, mut out: &mut [u8]) {
        let flags = self.deadline_ms.map_or(0, |_| EXPIRES) | self.short_revision().map_or(0, |_| SHORT_REVISION);
        out.put_u16_le(self.name.len() as u16 | flags);
        match self.short_revision() {
            Some(revision) => out.put_u32_le(revision),
            None => out.put_u64_le(self.revision),
        }
        if let Some(deadline_ms) = self.deadline_ms {
            out.put_u64_le(deadline_ms);
        }
        out.put_slice(self.name);
        out.put_slice(self.value);
    }
}

pub fn sorted<'a>(records: impl Iterator<Item = Record<'a>>) -> Vec<Record<'a>> {
    let mut records: Vec<_> = records.collect();
    records.sort_unstable_by_key(|record| Name::of(record.name));
    records
}

/// Lets a search skip most records without touching them. It is part of the stored format.
fn tag(name: &[u8]) -> u8 {
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
    let (words, rest) = name.as_chunks();
    let hash = words.iter().fold(0, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let last = rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
    (mix(mix(hash, last), 0) >> 21) as u8
}

type Slot = [u8; SLOT_BYTES];

fn slot(tag: u8, bytes_after: usize) -> Slot {
    let [low, high] = (bytes_after as u16).to_le_bytes();
    [tag, low, high]
}

fn bytes_after([_, low, high]: Slot) -> usize {
    u16::from_le_bytes([low, high]).into()
}

fn write_head(page: &mut [u8], count: usize, record_bytes: usize) {
    page[0] = count as u8;
    page[1..HEAD_BYTES].copy_from_slice(&(record_bytes as u32).to_le_bytes());
}

fn slots_end(count: usize) -> usize {
    HEAD_BYTES + SLOT_BYTES * count
}

fn fits(count: usize, record_bytes: usize, size: usize) -> bool {
    count <= 1 || (count <= MAX_RECORDS && slots_end(count) + record_bytes <= size)
}

/// Room for one more such record would mostly stay empty.
fn are_large(count: usize, record_bytes: usize) -> bool {
    record_bytes > count * 512
}

/// The size for a new page, with room to grow.
fn size_for(count: usize, record_bytes: usize) -> usize {
    let used = slots_end(count) + record_bytes;
    match used {
        _ if are_large(count, record_bytes) => used,
        ..=1500 => 2 * used,
        1501..=ROOMY_PAGE_BYTES => ROOMY_PAGE_BYTES,
        _ => FULL_PAGE_BYTES,
    }
}

/// Never empty.
#[derive(Clone, Debug)]
pub struct Page(Arc<[u8]>);

impl Page {
    fn build(size: usize, fill: impl FnOnce(&mut [u8])) -> Page {
        let mut page = vec![0; size];
        fill(&mut page);
        Page(page.into())
    }

    fn of(records: &[Record]) -> Page {
        let mut bytes_left = records.iter().map(Record::size).sum();
        Page::build(size_for(records.len(), bytes_left), |page| {
            write_head(page, records.len(), bytes_left);
            for (index, record) in records.iter().enumerate() {
                let start = page.len() - bytes_left;
                record.write(&mut page[start..]);
                bytes_left -= record.size();
                page[slots_end(index)..][..SLOT_BYTES].copy_from_slice(&slot(tag(record.name), bytes_left));
            }
        })
    }

    /// Packs sorted `records` into as many pages as they need, halving them until they fit.
    pub fn pack(records: &[Record], emit: &mut impl FnMut(Page)) {
        if !fits(records.len(), records.iter().map(Record::size).sum(), ROOMY_PAGE_BYTES) {
            let (low, high) = records.split_at(records.len() / 2);
            Page::pack(low, emit);
            Page::pack(high, emit);
        } else if !records.is_empty() {
            emit(Page::of(records));
        }
    }

    /// Packs sorted `records` into the fewest pages.
    pub fn pack_full<'a>(records: impl Iterator<Item = Record<'a>>, emit: &mut impl FnMut(Page)) {
        let (mut run, mut bytes) = (Vec::new(), 0);
        for record in records {
            if !fits(run.len() + 1, bytes + record.size(), FULL_PAGE_BYTES) {
                emit(Page::of(&run));
                run.clear();
                bytes = 0;
            }
            bytes += record.size();
            run.push(record);
        }
        if !run.is_empty() {
            emit(Page::of(&run));
        }
    }

    /// Puts `record` in place of those at `replaced`. False if the page would be too full or too empty.
    pub fn splice(&mut self, replaced: Range<usize>, record: Option<&Record>) -> bool {
        let (old_count, first) = (self.count(), self.start(0));
        let (start, end) = (self.start(replaced.start), self.start(replaced.end));
        let (count, new_bytes) = (old_count - replaced.len() + record.iter().len(), record.map_or(0, Record::size));
        let (size, record_bytes) = (self.0.len(), self.record_bytes() - (end - start) + new_bytes);
        let used = slots_end(count) + record_bytes;
        let least = if are_large(count, record_bytes) { size / 8 * 7 } else { size / 5 * 2 };
        if count == 0 || !fits(count, record_bytes, FULL_PAGE_BYTES) || !(least..=size).contains(&used) {
            return false;
        }
        let page = Arc::make_mut(&mut self.0);
        let later_slots = slots_end(replaced.end)..slots_end(old_count);
        if count != old_count {
            page.copy_within(later_slots, slots_end(replaced.start + record.iter().len()));
        }
        if new_bytes != end - start {
            page.copy_within(first..start, size - record_bytes);
            for earlier in page[HEAD_BYTES..slots_end(replaced.start)].as_chunks_mut().0 {
                *earlier = slot(earlier[0], bytes_after(*earlier) + new_bytes - (end - start));
            }
            write_head(page, count, record_bytes);
        }
        if let Some(record) = record {
            record.write(&mut page[end - new_bytes..end]);
            page[slots_end(replaced.start)..][..SLOT_BYTES].copy_from_slice(&slot(tag(record.name), size - end));
        }
        true
    }

    /// The indexes of the records called `name`: one, or none at the place where it is cheapest to add.
    pub fn place_of(&self, name: &[u8]) -> Range<usize> {
        self.find(name).map_or(0..0, |(index, _)| index..index + 1)
    }

    pub fn first_name(&self) -> &[u8] {
        self.records().map(|record| record.name).min_by_key(|name| Name::of(name)).expect("a page is never empty")
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.0[0].into()
    }

    #[inline]
    fn record_bytes(&self) -> usize {
        u32::from_le_bytes([self.0[1], self.0[2], self.0[3], self.0[4]]) as usize
    }

    /// What is stored and sent, which leaves out the room.
    pub fn used_bytes(&self) -> usize {
        slots_end(self.count()) + self.record_bytes()
    }

    pub fn held_bytes(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn slots(&self) -> &[Slot] {
        self.0[HEAD_BYTES..slots_end(self.count())].as_chunks().0
    }

    /// Where the record at `index` starts, or the end of the page.
    #[inline]
    fn start(&self, index: usize) -> usize {
        self.0.len() - index.checked_sub(1).map_or_else(|| self.record_bytes(), |last| bytes_after(self.slots()[last]))
    }

    #[inline]
    fn span(&self, index: usize) -> Range<usize> {
        self.start(index)..self.start(index + 1)
    }

    #[inline]
    fn record(&self, index: usize) -> Record<'_> {
        Record::parse(&self.0[self.span(index)]).expect("a page is checked when it is made")
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.count()).map(|index| self.record(index))
    }

    #[inline]
    fn candidates(&self, name: &[u8]) -> impl Iterator<Item = usize> {
        let wanted = tag(name);
        self.slots().iter().enumerate().filter(move |(_, slot)| slot[0] == wanted).map(|(index, _)| index)
    }

    pub fn find(&self, name: &[u8]) -> Option<(usize, Record<'_>)> {
        self.candidates(name).map(|index| (index, self.record(index))).find(|(_, record)| record.name == name)
    }

    /// Reads the head, and decides nothing by it.
    pub fn touch_head(&self) -> u8 {
        self.0[0] ^ self.0.get(64).unwrap_or(&0)
    }

    /// The bytes of the record that probably has `name`.
    pub fn likely_record(&self, name: &[u8]) -> Option<&[u8]> {
        self.candidates(name).next().map(|index| &self.0[self.span(index)])
    }

    fn is_sound(&self) -> bool {
        let ends = self.slots().iter().map(|&slot| bytes_after(slot));
        let is_record =
            |index| Record::parse(&self.0[self.span(index)]).is_some_and(|it| it.name.len() <= MAX_NAME_BYTES);
        [self.record_bytes()].into_iter().chain(ends).is_sorted_by(|earlier, later| earlier > later)
            && self.slots().last().is_some_and(|&last| bytes_after(last) == 0)
            && (0..self.count()).all(is_record)
    }

    fn from_parts(slots: &[u8], records: &[u8]) -> Option<Page> {
        let count = slots.len() / SLOT_BYTES;
        let build = || {
            Page::build(size_for(count, records.len()), |page| {
                write_head(page, count, records.len());
                page[HEAD_BYTES..slots_end(count)].copy_from_slice(slots);
                let start = page.len() - records.len();
                page[start..].copy_from_slice(records);
            })
        };
        (slots.len().is_multiple_of(SLOT_BYTES) && fits(count, records.len(), FULL_PAGE_BYTES))
            .then(build)
            .filter(Page::is_sound)
    }
}

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.slots().as_flattened(), &self.0[self.start(0)..]].map(serde_bytes::Bytes::new).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Page {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Page, D::Error> {
        let [slots, records] = <[&[u8]; 2]>::deserialize(deserializer)?;
        Page::from_parts(slots, records).ok_or_else(|| serde::de::Error::custom("a malformed page"))
    }
}
