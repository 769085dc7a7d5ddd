//! One site's database. Each event is one transaction, which ends with the messages to publish.

mod ask;
mod capture;
mod layout;
mod notices;
mod provide;
mod publish;
mod receive;
mod settle;
#[cfg(test)]
mod tests;
mod work;

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use namering_client::{Sequence, TopicInfo};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use self::layout::Layout;
use self::work::{AttemptKey, Work};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::store::application::Warden;
use crate::store::number;
use crate::store::state::State;
use crate::wire::{Request, Update};

/// While a commit waits for readers it keeps new ones out, so it soon gives up and is tried again.
const LOCK_WAIT: Duration = Duration::from_millis(250);
/// For one run of the application, and for the filters of one row.
const SQL_TIME_LIMIT: Duration = Duration::from_secs(60);
const CACHED_STATEMENTS: usize = 256;

pub enum Event {
    Start,
    /// Another program may have written.
    Look,
    /// As `Look`, and finds writes that no trigger saw.
    Audit,
    /// For the export at this place in the site file.
    Requests(usize, Arrival<Request>),
    /// For the import at this place in the site file.
    Updates(usize, Arrival<Update>),
}

pub struct Arrival<T> {
    /// Retention removed some before these.
    pub missed: bool,
    pub messages: Vec<T>,
    pub next: Sequence,
}

/// The site's topics as they were at the start, in the order of the site file.
#[derive(Default)]
pub struct Topics {
    pub feeds: Vec<TopicInfo>,
    pub inboxes: Vec<TopicInfo>,
    pub sources: Vec<TopicInfo>,
}

/// What to do now that a transaction has committed.
#[derive(Default)]
pub struct Output {
    /// Each with its topic.
    pub messages: Vec<(String, Vec<u8>)>,
    /// The first few conflicts, in words.
    pub warnings: Vec<String>,
    pub conflicts: usize,
    /// The imports that have caught up.
    pub synced: Vec<String>,
    /// An update did not have the columns of its import.
    pub doubts_provider: bool,
}

pub struct Site {
    config: Arc<Config>,
    topics: Topics,
    allow_empty: bool,
    db: Connection,
    file: (u64, u64),
    warden: Warden,
    /// `None` until the start has committed.
    layout: Option<Layout>,
    state: State,
    next_id: u64,
    data_version: i64,
    /// Another program committed, and no trigger saw it write.
    is_audit_due: bool,
}

impl Site {
    pub fn open(config: Arc<Config>, topics: Topics, allow_empty: bool) -> Result<Site> {
        Site::with_time_limit(config, topics, allow_empty, SQL_TIME_LIMIT)
    }

    fn with_time_limit(config: Arc<Config>, topics: Topics, allow_empty: bool, limit: Duration) -> Result<Site> {
        let file = identity(&config)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(&config.database, flags)?;
        db.busy_timeout(LOCK_WAIT)?;
        db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let warden = Warden::post(&mut db, layout::shared_tables(&config), limit)?;
        // IDs count up from a random point, which keeps them unique and the ledger's writes close together.
        let next_id = 1 + (getrandom::u64().expect("the system has random numbers") >> 2);
        let (layout, state, data_version, is_audit_due) = Default::default();
        Ok(Site { config, topics, allow_empty, db, file, warden, layout, state, next_id, data_version, is_audit_due })
    }

    /// As of the last transaction.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// After an error nothing has changed, so the event can be handled again.
    pub fn handle(&mut self, event: &Event) -> Result<Output> {
        if identity(&self.config)? != self.file {
            return Err(Error::Replaced);
        }
        match event {
            // A transaction that fits in the cache shuts readers out only while it commits.
            Event::Start => self.db.execute_batch("PRAGMA cache_size = -131072; PRAGMA temp_store = MEMORY")?,
            Event::Look if !self.look()? => return Ok(Output::default()),
            Event::Audit if !self.look()? && !self.is_audit_due => return Ok(Output::default()),
            _ => {}
        }
        let mut doomed = HashMap::default();
        loop {
            match self.transact(event, &mut doomed) {
                Err(Error::RolledBack) => {}
                result => return result,
            }
        }
    }

    /// Whether there is anything to capture. It takes no write lock.
    fn look(&mut self) -> Result<bool> {
        let _reading = self.db.unchecked_transaction()?;
        let is_same_schema = self.load_state()?.schema_version == number(&self.db, "PRAGMA schema_version")?;
        let has_news = match &self.layout {
            Some(layout) if is_same_schema => layout.has_noted_writes(&self.db)?,
            _ => true,
        };
        let data_version = number(&self.db, "PRAGMA data_version")?;
        self.is_audit_due |= !has_news && data_version != self.data_version;
        self.data_version = data_version;
        Ok(has_news)
    }

    fn load_state(&self) -> Result<State> {
        let state = State::load(&self.db, &self.config.site)?;
        if self.layout.is_some() && state.commit != self.state.commit { Err(Error::Replaced) } else { Ok(state) }
    }

    fn transact(&mut self, event: &Event, doomed: &mut HashMap<AttemptKey, String>) -> Result<Output> {
        let db = &self.db;
        let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
        let (stored, changes_before) = (self.load_state()?, db.total_changes());
        let mut state = stored.clone();
        let is_new_schema = state.schema_version != number(db, "PRAGMA schema_version")?;
        let mut inspected = None;
        let layout = match &self.layout {
            Some(layout) if !is_new_schema => layout,
            _ => inspected.insert(Layout::inspect(self, &mut state)?),
        };
        let mut work = Work::new(self, layout, state, doomed);
        match event {
            Event::Audit if !is_new_schema && self.is_audit_due => work.audit()?,
            _ => work.capture_outside(is_new_schema, self.layout.is_none())?,
        }
        match event {
            Event::Start => work.start(),
            Event::Look | Event::Audit => {}
            Event::Requests(export, arrival) => work.answer(*export, arrival)?,
            Event::Updates(import, arrival) => work.receive(*import, arrival)?,
        }
        work.publish_notices()?;
        work.send_requests()?;
        work.state.schema_version = number(db, "PRAGMA schema_version")?;
        // Writing for nothing would wake the other sites in the file, and they this one.
        if work.state != stored || db.total_changes() != changes_before {
            work.state.commit = work.new_id();
            work.state.save(db, &self.config.site)?;
        }
        let Work { state, next_id, output, .. } = work;
        transaction.commit()?;
        (self.state, self.next_id, self.allow_empty) = (state, next_id, false);
        self.is_audit_due &= !matches!(event, Event::Audit);
        self.layout = inspected.or(self.layout.take());
        Ok(output)
    }
}

fn identity(config: &Config) -> Result<(u64, u64)> {
    let unreadable = |error| Error::Unfit(format!("{}: cannot be opened: {error}", config.database.display()));
    config.database.metadata().map(|file| (file.dev(), file.ino())).map_err(unreadable)
}
