//! SCAN, KEYS and DBSIZE.
//!
//! A scan reads positions clockwise, and the names of each in order, which no hand-off or failover changes.
//! Its place is a position and the last name read. A cursor has room only for a hash of that name, so the
//! server keeps the name as a bookmark. Without the bookmark it looks for the name in the position, and if
//! the name is gone too it reads the position again: a scan may repeat a name, but never skips one.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use bytes::Bytes;
use namering_client::{Client, Error, Pending};
use namering_common::op::{Op, Reply};
use namering_common::position::{POSITIONS, Position, Range};
use tokio::time::timeout;

use super::backlog::Job;
use super::glob::Glob;
use super::handshake::Caller;
use super::port::Port;
use super::request::Words;
use super::value::{Failure, MAX_REPLY_BYTES, Value, integer, is};

const DEFAULT_COUNT: usize = 10;
const MAX_COUNT: usize = 1000;
const POSITIONS_AT_ONCE: usize = 32;
const BOOKMARKS: usize = 4096;
const TURN_WAIT: Duration = Duration::from_secs(7);
/// A cursor is a mark above a position. This mark is no name's, and keeps a cursor from being 0.
const START_MARK: u64 = 1;

/// The last name read, under the cursors most recently given out.
#[derive(Default)]
pub struct Bookmarks {
    names: BTreeMap<u64, Bytes>,
    oldest_first: VecDeque<u64>,
}

impl Bookmarks {
    fn keep(&mut self, cursor: u64, name: Bytes) {
        if self.names.insert(cursor, name).is_none() {
            self.oldest_first.push_back(cursor);
        }
        if self.oldest_first.len() > BOOKMARKS {
            self.oldest_first.pop_front().and_then(|oldest| self.names.remove(&oldest));
        }
    }
}

struct Place {
    position: Position,
    after: Option<Bytes>,
}

impl Place {
    fn start_of(position: Position) -> Place {
        Place { position, after: None }
    }

    /// Below 2^63, for clients that hold it as a signed number.
    fn cursor(&self) -> u64 {
        let mark = self.after.as_ref().map_or(START_MARK, |name| {
            let mut hasher = DefaultHasher::new();
            hasher.write(name);
            (hasher.finish() >> 11).max(START_MARK + 1)
        });
        mark * POSITIONS as u64 + self.position.index() as u64
    }
}

struct Reader {
    client: Client,
    glob: Glob,
    /// The position with which the scan ends.
    last: Position,
}

impl Reader {
    async fn new(port: &Port, glob: Glob) -> Result<Reader, Error> {
        Ok(Reader { client: port.client().await?, glob, last: port.last_listed() })
    }

    async fn request(&self, Place { position, after }: Place, limit: usize) -> Result<Pending, Error> {
        let prefix = Bytes::copy_from_slice(&self.glob.prefix);
        self.client.submit(position, Op::Scan { prefix, after, limit: limit as u32, values: false }).await
    }

    /// Reads about `count` names. Returns those that match, and where to go on unless that was the end.
    async fn read(&self, mut place: Place, count: usize) -> Result<(Vec<Value>, Option<Place>), Error> {
        let (mut matches, mut seen, mut width) = (Vec::new(), 0, 1);
        loop {
            let mut requests = Vec::new();
            for _ in 0..width.min(place.position.steps_to(self.last) + 1) {
                let (position, next) = (place.position, Place::start_of(place.position.next()));
                requests.push((position, self.request(std::mem::replace(&mut place, next), count - seen).await?));
            }
            for (position, pending) in requests {
                let (names, after) = receive(pending).await?;
                seen += names.len();
                matches.extend(names.into_iter().filter(|name| self.glob.matches(name)).map(Value::Bulk));
                if after.is_some() {
                    return Ok((matches, Some(Place { position, after })));
                } else if position == self.last {
                    return Ok((matches, None));
                } else if seen >= count {
                    return Ok((matches, Some(Place::start_of(position.next()))));
                }
            }
            // The positions so far were sparse, so the next ones are likely to be.
            width = (2 * width).min(POSITIONS_AT_ONCE);
        }
    }

    /// The place that `cursor` stands for, or else the start of its position.
    async fn find(&self, port: &Port, cursor: u64) -> Result<Place, Error> {
        let position = Position::try_from((cursor % POSITIONS as u64) as u16).unwrap_or_default();
        let mut after = port.bookmarks.lock().names.get(&cursor).cloned();
        if after.is_some() || cursor / POSITIONS as u64 <= START_MARK {
            return Ok(Place { position, after });
        }
        loop {
            let names;
            (names, after) = receive(self.request(Place { position, after }, MAX_COUNT).await?).await?;
            let mut places = names.into_iter().map(|name| Place { position, after: Some(name) });
            match places.find(|place| place.cursor() == cursor) {
                Some(place) => return Ok(place),
                None if after.is_none() => return Ok(Place::start_of(position)),
                None => {}
            }
        }
    }
}

/// A page of one position's names, and the last of them if there are more.
async fn receive(pending: Pending) -> Result<(Vec<Bytes>, Option<Bytes>), Error> {
    let Reply::Scan { entries, more } = pending.await?.value else { return Err(Error::wrong_reply()) };
    let after = entries.last().filter(|_| more).map(|(name, _)| Bytes::copy_from_slice(name));
    Ok((entries.into_iter().map(|(name, _)| name).collect(), after))
}

fn first_place(port: &Port) -> Result<Option<Place>, Failure> {
    Ok(port.listed_range()?.map(|range| Place::start_of(range.after.next())))
}

pub fn scan(caller: &Caller, words: Words) -> Result<Job, Failure> {
    let cursor = str::from_utf8(&words[1]).ok().and_then(|text| text.parse::<u64>().ok());
    let cursor = cursor.ok_or_else(|| Failure::new("invalid cursor"))?;
    let (mut pattern, mut count, mut strings) = (&b"*"[..], DEFAULT_COUNT, true);
    let mut options = words.starting_at(2);
    while let Some(option) = options.next() {
        match options.next() {
            Some(word) if is(option, "match") => pattern = word,
            Some(word) if is(option, "type") => strings = is(word, "string"),
            Some(word) if is(option, "count") && integer(word)? > 0 => {
                count = integer(word)?.min(MAX_COUNT as i64) as usize;
            }
            _ => return Err(Failure::syntax()),
        }
    }
    let (port, glob) = (caller.port.clone(), Glob::new(pattern).map_err(Failure::new)?);
    Ok(Box::pin(async move {
        let reader = Reader::new(&port, glob).await?;
        let place = if cursor == 0 { first_place(&port)? } else { Some(reader.find(&port, cursor).await?) };
        let (names, next) = match place.filter(|_| strings) {
            Some(place) => reader.read(place, count).await?,
            None => (Vec::new(), None),
        };
        let cursor = next.as_ref().map_or(0, Place::cursor);
        if let Some(name) = next.and_then(|place| place.after) {
            port.bookmarks.lock().keep(cursor, name);
        }
        Ok(Value::Array(vec![Value::bulk(cursor.to_string()), Value::Array(names)]))
    }))
}

pub fn keys(caller: &Caller, words: Words) -> Result<Job, Failure> {
    let (port, glob) = (caller.port.clone(), Glob::new(&words[1]).map_err(Failure::new)?);
    Ok(Box::pin(async move {
        let busy = |_| Error::Unavailable("too many KEYS commands are running".into());
        let _turn = timeout(TURN_WAIT, port.keys_turns.acquire()).await.map_err(busy)?;
        let reader = Reader::new(&port, glob).await?;
        let (mut next, mut names, mut bytes) = (first_place(&port)?, Vec::new(), 0);
        while let Some(place) = next {
            let page;
            (page, next) = reader.read(place, MAX_COUNT).await?;
            bytes += page.iter().map(Value::weight).sum::<usize>();
            if bytes > MAX_REPLY_BYTES {
                return Err(Failure::reply_too_large("use SCAN"));
            }
            names.extend(page);
        }
        Ok(Value::Array(names))
    }))
}

pub fn dbsize(caller: &Caller, _: Words) -> Result<Job, Failure> {
    let port = caller.port.clone();
    Ok(Box::pin(async move {
        let positions: Vec<_> = port.listed_range()?.into_iter().flat_map(Range::positions).collect();
        Ok(Value::Integer(port.client().await?.count(positions.into_iter()).await? as i64))
    }))
}
