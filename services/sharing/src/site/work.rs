//! One transaction, and the steps that all its parts share.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::layout::Layout;
use super::{Output, Site};
use crate::cells::Cells;
use crate::error::{Error, Result};
use crate::store::compare::Scope;
use crate::store::ledger::Entry;
use crate::store::read_ahead::ReadAhead;
use crate::store::rows::Row;
use crate::store::state::State;
use crate::store::table::Table;
use crate::store::{check_deferred_keys, conflicts, run};
use crate::wire::{Conflict, Edit, Hop, RowId, Stamp};

const MAX_WARNINGS: usize = 5;
const BULK_ROWS: usize = 128;
/// How often triggers, constraints and the application may answer each other in one transaction.
pub const MAX_ROUNDS: usize = 16;

/// Names an attempt in the same way each time that a transaction is run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AttemptKey {
    Row(RowId),
    Edit(Stamp),
    /// So many edits from this one on, and the application's run after them.
    Edits(Stamp, usize),
    Swap,
    Application,
}

#[derive(Clone, Copy)]
pub enum Author<'e> {
    User,
    /// The user, before the table had one of its imports. New rows are the site's own.
    Earlier,
    /// The table was dropped, which is no edit of its imported rows.
    Nobody,
    Application,
    Importer(&'e Edit, &'e Hop),
}

pub struct Work<'a> {
    pub site: &'a Site,
    pub db: &'a Connection,
    pub layout: &'a Layout,
    pub state: State,
    pub next_id: u64,
    pub output: Output,
    /// By table, the rows that importers have yet to hear of, and the exports that showed each before.
    pub unannounced: BTreeMap<&'a str, Vec<(RowId, u64)>>,
    /// The importers that may have notices waiting.
    pub to_notify: BTreeSet<Hop>,
    /// The imports that have brought new notices.
    pub to_acknowledge: BTreeSet<usize>,
    /// Rows with a forbidden edit to undo.
    pub unsettled: Vec<(&'a Table, RowId)>,
    /// The imports whose request must go out again.
    pub to_repeat: BTreeSet<usize>,
    /// By import, how many edits waited when the transaction first had one to add.
    pub backlogs: HashMap<usize, i64>,
    /// A write set off a trigger or a foreign key, which may have changed other rows.
    stirred: bool,
    is_journal_off: bool,
    ahead: ReadAhead,
    doomed: &'a mut HashMap<AttemptKey, String>,
}

impl<'a> Work<'a> {
    pub fn new(site: &'a Site, layout: &'a Layout, state: State, doomed: &'a mut HashMap<AttemptKey, String>) -> Self {
        let (output, unannounced, to_notify, to_acknowledge, unsettled, to_repeat, backlogs, stirred) =
            Default::default();
        let (db, next_id) = (&site.db, site.next_id);
        Work {
            site,
            db,
            layout,
            state,
            next_id,
            output,
            unannounced,
            to_notify,
            to_acknowledge,
            unsettled,
            to_repeat,
            backlogs,
            stirred,
            doomed,
            is_journal_off: false,
            ahead: ReadAhead::default(),
        }
    }

    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    /// Runs `task`, or gives the reason why it was refused and has left no trace. `is_compound` says that it may
    /// fail after its first write.
    pub fn attempt<T>(
        &mut self,
        key: AttemptKey,
        is_compound: bool,
        task: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T, String>> {
        if let Some(reason) = self.doomed.get(&key) {
            return Ok(Err(reason.clone()));
        }
        let (db, is_guarded) = (self.db, is_compound || self.layout.has_late_checks);
        let guard = |sql| if is_guarded { run(db, sql) } else { Ok(()) };
        let before = (self.output.warnings.len(), self.output.conflicts, self.state.application_due);
        guard("SAVEPOINT attempt")?;
        let outcome = match task(self).and_then(|done| check_deferred_keys(db).map(|()| done)) {
            Ok(done) => Ok(done),
            Err(error) if !error.is_refusal() => return Err(error),
            Err(refusal) if db.is_autocommit() => {
                self.doomed.insert(key, refusal.to_string());
                return Err(Error::RolledBack);
            }
            Err(refusal) => {
                guard("ROLLBACK TO attempt")?;
                self.output.warnings.truncate(before.0);
                (self.output.conflicts, self.state.application_due) = (before.1, before.2);
                Err(refusal.to_string())
            }
        };
        guard("RELEASE attempt")?;
        Ok(outcome)
    }

    /// Writes one row of a user's table. [`Work::record`] must follow, and then [`Work::catch_up`].
    pub fn write<T>(&mut self, statement: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let before = self.db.total_changes();
        let written = statement(self.db)?;
        // The row and its line in the journal.
        self.stirred |= self.db.total_changes() != before + if self.is_journal_off { 1 } else { 2 };
        self.state.application_due = true;
        Ok(written)
    }

    /// Runs `task`, which takes up the rows `ids` in turn. If there are many, and writing one changes no other, it
    /// has no journal and their entries are read together.
    pub fn in_bulk<T>(
        &mut self,
        table: &Table,
        ids: Vec<RowId>,
        task: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if ids.len() < BULK_ROWS || !self.layout.has_plain_writes {
            return task(self);
        }
        self.ahead = ReadAhead::of(ids);
        self.is_journal_off = !self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        let result = table.ledger.batched(self.db, || task(self));
        self.ahead = ReadAhead::default();
        self.is_journal_off = !self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
        result
    }

    pub fn entry(&mut self, table: &Table, id: RowId) -> Result<Entry> {
        self.ahead.get(self.db, &table.ledger, id)
    }

    /// Captures whatever else the last write changed.
    pub fn catch_up(&mut self) -> Result<()> {
        if std::mem::take(&mut self.stirred) { self.capture_all(Scope::Noted, Author::User) } else { Ok(()) }
    }

    /// Stores `entry` with the row as the table now has it. It becomes a new version if importers would see a
    /// difference, or if there is a `stamp` for it.
    pub fn record(&mut self, table: &'a Table, entry: Entry, row: Option<Row>, stamp: Option<Stamp>) -> Result<()> {
        let (place, cells, shown) = match row {
            Some(Row { place, cells, shown }) => (Some(place), cells, shown),
            None => (None, entry.cells.clone(), 0),
        };
        let is_news = || entry.cells.changes_to(&cells).any(|(column, _)| table.exported.contains(&column));
        let is_news = entry.shown | shown != 0 && (stamp.is_some() || entry.shown != shown || is_news());
        let stamp = if is_news { stamp.unwrap_or_else(|| self.new_id()) } else { entry.stamp };
        let (moved, shown_before) = (entry.place != place, entry.shown);
        let entry = Entry { place, cells, shown, stamp, ..entry };
        table.ledger.put(self.db, &entry, moved)?;
        if is_news {
            self.unannounced.entry(&table.name).or_default().push((entry.id, shown_before));
        }
        Ok(())
    }

    /// Ends a change. Only once all of it has arrived can it be held against constraints and the application.
    pub fn conclude(&mut self, is_whole: bool) -> Result<()> {
        self.undo_forbidden()?;
        for _ in 0..if is_whole { MAX_ROUNDS } else { 0 } {
            self.retry_blocked()?;
            if !self.state.application_due {
                break;
            }
            if let Err(reason) = self.attempt(AttemptKey::Application, true, Work::run_application)? {
                let (columns, cells) = Default::default();
                let reason = format!("the application failed, and the change stands without it: {reason}");
                self.keep_conflict("", "", &Conflict { action: "application".into(), columns, cells, reason })?;
                self.state.application_due = false;
                self.capture_all(Scope::Written, Author::User)?;
            }
        }
        self.clear_journals()?;
        self.announce()
    }

    /// Also brings up to date the filters that read other rows, which a site needs with or without an application.
    pub fn run_application(&mut self) -> Result<()> {
        self.clear_journals()?;
        if self.site.config.application.is_some() {
            self.site.warden.run_application(self.db, &self.site.config.application_sql)?;
            check_deferred_keys(self.db)?;
        }
        self.capture_all(Scope::Written, Author::Application)?;
        self.undo_forbidden()?;
        self.state.application_due = false;
        Ok(())
    }

    /// What they hold is this transaction's own writes, which are in the ledger.
    fn clear_journals(&self) -> Result<()> {
        self.layout.journals().try_for_each(|journal| journal.clear(self.db))
    }

    pub fn keep_conflict(&mut self, share: &str, table: &str, conflict: &Conflict) -> Result<()> {
        self.output.conflicts += 1;
        if self.output.warnings.len() < MAX_WARNINGS {
            let Conflict { action, reason, .. } = conflict;
            let subject = if table.is_empty() { String::new() } else { format!("{share}: {action} in {table}: ") };
            self.output.warnings.push(subject + reason);
        }
        conflicts::keep(self.db, &self.site.config.site, share, table, conflict)
    }
}

/// A conflict about a row whose `cells` follow the table's columns.
pub fn conflict(table: &Table, action: &str, cells: &Cells, reason: String) -> Conflict {
    let named = || table.rows.columns.iter().zip(cells.iter()).filter_map(|(name, cell)| Some((name.as_ref()?, cell)));
    let columns = named().map(|(name, _)| name.clone()).collect();
    Conflict { action: action.into(), columns, cells: named().map(|(_, cell)| cell).collect(), reason }
}
