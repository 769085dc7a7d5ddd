//! Fits the site file to the database: at the start, and whenever the schema has changed.

use std::collections::BTreeSet;

use namering_common::text::excerpt;
use rusqlite::Connection;

use super::Site;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::store::journal::Journal;
use crate::store::mail::Mail;
use crate::store::state::State;
use crate::store::table::{Share, Table, kind_of};
use crate::store::{conflicts, has_late_checks, has_plain_writes};

pub struct Layout {
    pub tables: Vec<Table>,
    /// For each table, what the inspection found.
    pub findings: Vec<Finding>,
    /// Of the other tables that the application or a filter reads.
    pub inputs: Vec<Journal>,
    pub mail: Mail,
    pub has_late_checks: bool,
    pub has_plain_writes: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Finding {
    /// The table was not shared before.
    pub is_new: bool,
    pub has_new_import: bool,
    pub has_new_exports: bool,
    /// It was dropped, and an empty one has taken its place.
    pub was_emptied: bool,
}

/// In lower case.
pub fn shared_tables(config: &Config) -> Vec<String> {
    let named =
        config.exports.iter().map(|export| &export.table).chain(config.imports.iter().map(|import| &import.table));
    named.map(|table| table.to_ascii_lowercase()).collect::<BTreeSet<_>>().into_iter().collect()
}

impl Layout {
    pub fn inspect(site: &Site, state: &mut State) -> Result<Layout> {
        let Site { db, config, warden, .. } = site;
        State::create_table(db, &config.site)?;
        conflicts::create_table(db)?;
        let (shared, mut read) = (shared_tables(config), BTreeSet::new());
        let (mut tables, mut findings) = (Vec::new(), Vec::new());
        for name in &shared {
            let (table, finding) = inspect_table(site, name, state, &mut read)?;
            tables.push(table);
            findings.push(finding);
        }
        state.tables.iter_mut().filter(|(name, _)| !shared.contains(name)).for_each(|(_, table)| table.exports.clear());
        for (label, import) in &mut state.imports {
            if !config.imports.iter().any(|wanted| wanted.label() == *label) {
                import.columns.clear();
            }
        }
        if let Some(path) = &config.application {
            let checked = warden.check_application(db, &config.application_sql);
            read.extend(checked.map_err(|error| blame(error, path.display()))?.tables_read);
        }
        let (mut watched, mut inputs): (Vec<_>, _) = (shared.iter().map(String::as_str).collect(), Vec::new());
        for name in read.iter().filter(|name| !shared.contains(name) && !name.starts_with("sqlite_")) {
            if kind_of(db, name)?.is_some_and(|(kind, _)| kind == "table") {
                let journal = Journal::new(&config.site, name, Vec::new());
                journal.install(db)?;
                journal.keep_last_values(db, &[])?;
                inputs.push(journal);
                watched.push(name);
            }
        }
        Journal::remove_others(db, &config.site, &watched)?;
        let has_plain_writes = has_plain_writes(db, &config.site)?;
        if !has_plain_writes {
            tables.iter_mut().for_each(|table| table.rows.always_read_back());
        }
        // A filter can fail on a value that has just been written.
        let has_late_checks = has_late_checks(db)? || config.exports.iter().any(|export| export.filter.is_some());
        Ok(Layout { tables, findings, inputs, mail: Mail::open(db, &config.site)?, has_late_checks, has_plain_writes })
    }

    pub fn journals(&self) -> impl Iterator<Item = &Journal> {
        self.tables.iter().map(|table| &table.journal).chain(&self.inputs)
    }

    pub fn has_noted_writes(&self, db: &Connection) -> Result<bool> {
        self.journals().try_fold(false, |found, journal| Ok(found || !journal.is_empty(db)?))
    }

    /// Each export with its table.
    pub fn exports(&self) -> impl Iterator<Item = (&Table, &Share)> {
        self.tables.iter().flat_map(|table| table.exports.iter().map(move |export| (table, export)))
    }

    /// Each import with its table.
    pub fn imports(&self) -> impl Iterator<Item = (&Table, &Share)> {
        self.tables.iter().flat_map(|table| table.imports.iter().map(move |import| (table, import)))
    }
}

/// Adds the tables that its filters read to `read`.
fn inspect_table(site: &Site, name: &str, state: &mut State, read: &mut BTreeSet<String>) -> Result<(Table, Finding)> {
    let Site { db, config, warden, topics, .. } = site;
    let before = state.tables.get(name).cloned();
    let known = state.tables.entry(name.into()).or_default();
    let mut table = Table::inspect(db, config, name, known)?;
    for export in &known.exports {
        let Some(filter) = &export.filter else { continue };
        let checked = warden.check_filter(db, name, filter);
        let at_fault = format_args!("{}: the `where` of export {}", config.path.display(), export.name);
        let found = checked.map_err(|error| blame(error, at_fault))?;
        table.rows.bound_filters(&warden.time_limit);
        table.has_wide_filter |= found.selects > 1;
        read.extend(found.tables_read);
    }
    let had_rows = |table: &Table| match &before {
        Some(_) => Ok::<_, Error>(table.ledger.placed(db)? > 0),
        // The feed shows that another file was shared under this name.
        None => Ok(table.imports.is_empty() && table.exports.iter().any(|export| topics.feeds[export.index].next > 1)),
    };
    let was_emptied = !table.journal.install(db)? && table.rows.count(db)? == 0 && had_rows(&table)?;
    table.journal.keep_last_values(db, &table.private_columns())?;
    if was_emptied && !site.allow_empty {
        return Err(Error::Unfit(format!(
            "{}: table {} was replaced by an empty one; restore its rows, or pass --allow-empty to share it as it is",
            config.database.display(),
            excerpt(name)
        )));
    }
    let finding = Finding {
        is_new: before.is_none(),
        has_new_import: before.as_ref().is_none_or(|before| before.imports != known.imports),
        has_new_exports: before.as_ref().is_none_or(|before| before.exports != known.exports),
        was_emptied,
    };
    Ok((table, finding))
}

fn blame(error: Error, at_fault: impl std::fmt::Display) -> Error {
    if error.is_refusal() { Error::Unfit(format!("{at_fault}: {error}")) } else { error }
}
