//! Where events come from.

mod follow;
mod reader;
mod socket;
mod topic;

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use namering_common::text::excerpt;

use super::log::Log;
use crate::{Event, Schema, StreamId};
pub use reader::EventReader;
use reader::{Format, Origin};
pub use topic::Connect;

/// A line of the streams file.
pub struct Entry {
    pub stream: StreamId,
    pub kind: Kind,
    pub address: String,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Csv,
    File,
    Socket,
    FollowedCsv,
    Topic,
}

/// Hands an event on, waiting for room. It fails once nobody is reading.
pub type Deliver<'a> = &'a (dyn Fn(Event) -> Result<()> + Sync);

/// Runs on a thread of its own, and delivers events as they happen.
pub type LiveSource = Box<dyn FnOnce(Deliver) -> Result<()> + Send>;

pub enum Source {
    /// Read on demand, and merged with others of its kind in a repeatable order.
    Recorded(Box<EventReader>),
    Live(LiveSource),
}

impl Kind {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_uppercase().as_str() {
            "CSV" => Self::Csv,
            "FILE" => Self::File,
            "SOCKET" | "SOCK" => Self::Socket,
            "APICSV" => Self::FollowedCsv,
            "TOPIC" => Self::Topic,
            _ => bail!("{} is not a source type; use CSV, FILE, SOCKET, APICSV or TOPIC", excerpt(name)),
        })
    }
}

/// Opens the source without reading it, so that a wrong address shows before anything runs.
pub fn open(entry: &Entry, schema: &Arc<Schema>, log: &Log, connect: Connect) -> Result<Source> {
    let origin = Origin { name: entry.address.clone(), stream: entry.stream, schema: schema.clone(), log: log.clone() };
    let recorded =
        |format, origin| Ok(Source::Recorded(EventReader::new(File::open(&entry.address)?, format, origin).into()));
    match entry.kind {
        Kind::Csv => recorded(Format::CsvHeader, origin),
        Kind::File => recorded(Format::Calls, origin),
        Kind::Socket => socket::listen(origin).map(Source::Live),
        Kind::FollowedCsv => follow::open(origin).map(Source::Live),
        Kind::Topic => topic::follow(origin, connect).map(Source::Live),
    }
    .with_context(|| entry.address.clone())
}
