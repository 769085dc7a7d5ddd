//! Reading many names. Each page of each position is linearizable; the whole is not one instant.
//! A name that exists throughout appears exactly once, whichever servers come and go.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use bytes::Bytes;
use namering_common::op::{Op, Reply};
use namering_common::position::Position;

use crate::{Client, Entry, Error, Pending, Route};

/// One position's names under a prefix, read a page at a time.
struct Cursor {
    position: Position,
    prefix: Bytes,
    values: bool,
    after: Option<Bytes>,
    page: VecDeque<(Bytes, Entry)>,
    more: bool,
}

impl Cursor {
    fn all(prefix: &[u8], after: Option<Bytes>, values: bool) -> impl Iterator<Item = Cursor> {
        let prefix = Bytes::copy_from_slice(prefix);
        Position::all().map(move |position| Cursor {
            position,
            prefix: prefix.clone(),
            values,
            after: after.clone(),
            page: VecDeque::new(),
            more: true,
        })
    }

    async fn request(&self, client: &Client, limit: u32) -> Result<Pending, Error> {
        let scan = Op::Scan { prefix: self.prefix.clone(), after: self.after.clone(), limit, values: self.values };
        client.submit(self.position, scan).await
    }

    async fn receive(&mut self, pending: Pending) -> Result<(), Error> {
        let Reply::Scan { entries, more } = pending.await?.value else { return Err(Error::wrong_reply()) };
        if let Some((last, _)) = entries.last() {
            self.after = Some(last.clone());
        }
        self.page.extend(entries);
        self.more = more;
        Ok(())
    }
}

/// Reads one more page for each of `cursors`, all at once.
async fn fill(client: &Client, cursors: Vec<&mut Cursor>, limit: u32) -> Result<(), Error> {
    let mut requests = Vec::new();
    for cursor in &cursors {
        requests.push(cursor.request(client, limit).await?);
    }
    for (cursor, pending) in cursors.into_iter().zip(requests) {
        cursor.receive(pending).await?;
    }
    Ok(())
}

/// Names in sorted order over the whole ring, without their values.
pub struct Listing {
    client: Client,
    cursors: Vec<Cursor>,
    /// The first unread name of each cursor that has one.
    heads: BinaryHeap<Reverse<(Bytes, usize)>>,
    /// A cursor has run dry, so the least name is not known until it is filled.
    dry: bool,
    limit: u32,
}

impl Listing {
    const LONGEST_PAGE: u32 = 64;

    /// The next name. After an error it may be called again.
    pub async fn next(&mut self) -> Result<Option<(Bytes, Entry)>, Error> {
        if self.dry {
            let low =
                self.cursors.iter_mut().filter(|cursor| cursor.more && cursor.page.len() <= self.limit as usize / 4);
            fill(&self.client, low.collect(), self.limit).await?;
            // Pages start short, so that a short listing costs little in a large ring.
            self.limit = (self.limit * 2).min(Listing::LONGEST_PAGE);
            let heads = self.cursors.iter().enumerate();
            self.heads =
                heads.filter_map(|(index, cursor)| Some(Reverse((cursor.page.front()?.0.clone(), index)))).collect();
            self.dry = false;
        }
        let Some(Reverse((_, index))) = self.heads.pop() else { return Ok(None) };
        let cursor = &mut self.cursors[index];
        let next = cursor.page.pop_front();
        match cursor.page.front() {
            Some((name, _)) => self.heads.push(Reverse((name.clone(), index))),
            None => self.dry = cursor.more,
        }
        Ok(next)
    }
}

/// Names with their values, in no particular order and in bounded memory.
pub struct Scan {
    client: Client,
    cursors: VecDeque<Cursor>,
}

impl Scan {
    const POSITIONS_AT_ONCE: usize = 16;

    /// Some more names, or `None` at the end. After an error it may be called again.
    pub async fn next_page(&mut self) -> Result<Option<Vec<(Bytes, Entry)>>, Error> {
        if self.cursors.is_empty() {
            return Ok(None);
        }
        let unread = self.cursors.iter_mut().take(Scan::POSITIONS_AT_ONCE).filter(|cursor| cursor.page.is_empty());
        fill(&self.client, unread.collect(), u32::MAX).await?;
        let read = self.cursors.iter_mut().take(Scan::POSITIONS_AT_ONCE);
        let entries = read.flat_map(|cursor| std::mem::take(&mut cursor.page)).collect();
        self.cursors.retain(|cursor| cursor.more);
        Ok(Some(entries))
    }

    /// How many of the 1024 positions are not yet read to their end.
    pub fn positions_left(&self) -> usize {
        self.cursors.len()
    }
}

impl Client {
    /// The names that start with `prefix` and sort after `after`.
    pub fn list(&self, prefix: impl AsRef<[u8]>, after: Option<Bytes>) -> Listing {
        let cursors = Cursor::all(prefix.as_ref(), after, false).collect();
        Listing { client: self.routed(Route::Direct), cursors, heads: BinaryHeap::new(), dry: true, limit: 2 }
    }

    /// The names that start with `prefix`, with their values.
    pub fn scan(&self, prefix: impl AsRef<[u8]>) -> Scan {
        Scan { client: self.routed(Route::Direct), cursors: Cursor::all(prefix.as_ref(), None, true).collect() }
    }
}
