//! Turns what was written to a table into news for its importers and edits for its providers.

use namering_common::text::excerpt;

use super::work::{Author, Work, conflict};
use crate::cells::Cells;
use crate::error::Result;
use crate::store::compare::{Differences, Scope, compare};
use crate::store::ledger::{Entry, Source};
use crate::store::mail::WaitingEdit;
use crate::store::rows::Row;
use crate::store::table::{Share, Table};
use crate::wire::{Action, Edit, MAX_ROW_BYTES};

const MAX_WAITING_EDITS: i64 = 1_000_000;
/// Larger tables would be locked for too long to compare them on suspicion.
const MAX_AUDITED_ROWS: i64 = 50_000;

impl<'a> Work<'a> {
    /// Takes in what other programs have written since the last transaction.
    pub fn capture_outside(&mut self, is_new_schema: bool, is_start: bool) -> Result<()> {
        let is_noted = self.layout.has_noted_writes(self.db)?;
        if is_new_schema || is_start {
            // A file that was dumped and read back is renumbered too, and may have the same schema version.
            let scope = if is_new_schema || !is_noted { Scope::Renumbered } else { Scope::Everything };
            for (table, found) in self.layout.tables.iter().zip(&self.layout.findings) {
                let author = match found {
                    _ if found.was_emptied => Author::Nobody,
                    _ if found.has_new_import => Author::Earlier,
                    _ => Author::User,
                };
                let has_changed = self.capture(table, scope, author)?;
                self.state.application_due |= has_changed && !found.is_new && !found.has_new_exports;
                if found.has_new_exports {
                    self.restart_feeds(table);
                }
            }
        } else if is_noted {
            self.capture_all(Scope::Written, Author::User)?;
        } else {
            return Ok(());
        }
        self.state.application_due |= is_noted;
        self.conclude(true)
    }

    /// Finds the writes that fire no trigger, such as those to part of a blob.
    pub fn audit(&mut self) -> Result<()> {
        self.capture_outside(false, false)?;
        let mut has_changed = false;
        for table in &self.layout.tables {
            if table.ledger.placed(self.db)? <= MAX_AUDITED_ROWS {
                has_changed |= self.capture(table, Scope::Everything, Author::User)?;
            }
        }
        self.state.application_due |= has_changed;
        if has_changed { self.conclude(true) } else { Ok(()) }
    }

    pub fn capture_all(&mut self, scope: Scope, author: Author) -> Result<()> {
        self.layout.tables.iter().try_for_each(|table| self.capture(table, scope, author).map(drop))
    }

    fn capture(&mut self, table: &'a Table, scope: Scope, author: Author) -> Result<bool> {
        let differences = compare(self.db, table, scope)?;
        let has_changed = differences.has_new_values();
        let Differences { deleted, updated, inserted } = differences;
        table.ledger.batched(self.db, || {
            for entry in deleted {
                self.observe(table, entry, None, author)?;
            }
            for (entry, row) in updated {
                self.observe(table, entry, Some(row), author)?;
            }
            inserted.into_iter().try_for_each(|row| {
                let entry = Entry { id: self.new_id(), ..Entry::default() };
                self.observe(table, entry, Some(row), author)
            })
        })?;
        Ok(has_changed)
    }

    /// Takes in that the row of `entry` has become `row`.
    pub fn observe(&mut self, table: &'a Table, mut entry: Entry, row: Option<Row>, author: Author) -> Result<()> {
        let cells = row.as_ref().map(|row| &row.cells);
        let source = entry.source.as_ref().and_then(|source| Some((table.import(source.import)?, source.base)));
        match (author, source, cells) {
            (Author::Nobody, Some(_), _) => self.unsettled.push((table, entry.id)),
            (Author::Earlier, _, _) if entry.place.is_none() => {}
            (_, None, Some(cells)) if entry.place.is_none() => {
                let mut visited = match author {
                    Author::Importer(Edit { action: Action::Insert { visited }, .. }, _) => visited.clone(),
                    _ => Vec::new(),
                };
                if let Some(import) = claimant(table, cells, &visited) {
                    visited.extend(table.exports.iter().map(|export| export.name.clone()));
                    entry.source = Some(Source { import: import.number, base: 0, route: Vec::new() });
                    self.edit(table, import, &mut entry, Action::Insert { visited }, Some(cells), author)?;
                }
            }
            (_, Some((import, base)), _) => {
                let action = if cells.is_some() { Action::Update { base } } else { Action::Delete { base } };
                self.edit(table, import, &mut entry, action, cells, author)?;
            }
            _ => {}
        }
        let stamp = if let Author::Importer(edit, _) = author { Some(edit.stamp) } else { None };
        self.record(table, entry, row, stamp)
    }

    /// Queues the edit for its provider, or has it undone if it is forbidden.
    fn edit(
        &mut self,
        table: &'a Table,
        import: &Share,
        entry: &mut Entry,
        action: Action,
        now: Option<&Cells>,
        author: Author,
    ) -> Result<()> {
        let row = now.unwrap_or(&entry.cells).clone();
        let columns: Vec<_> = match action {
            Action::Insert { .. } => import.columns.clone(),
            Action::Update { .. } => {
                entry.cells.changes_to(&row).map(|(column, _)| column).filter(|c| import.columns.contains(c)).collect()
            }
            Action::Delete { .. } => Vec::new(),
        };
        if columns.is_empty() && now.is_some() {
            return Ok(());
        }
        let trail = match author {
            Author::Importer(edit, hop) => edit.trail.iter().chain([hop]).cloned().collect(),
            _ => Vec::new(),
        };
        let declared = || columns.iter().filter_map(|&column| import.declared(column));
        let cells = row.pick(columns.iter().copied());
        let label = self.label(import);
        let objection = if !matches!(action, Action::Update { .. }) && !import.is_all_writable() {
            Some(format!("an import with read-only columns allows no {}", action.name()))
        } else if let Some(column) = declared().find(|column| !column.writable) {
            Some(format!("the column {} is read-only", excerpt(&column.name)))
        } else if cells.0.len() > MAX_ROW_BYTES {
            Some(format!("the values are over the limit of {} MiB", MAX_ROW_BYTES >> 20))
        } else if self.backlog(import.index, &label)? >= MAX_WAITING_EDITS {
            Some(format!("{MAX_WAITING_EDITS} edits are already waiting for the provider"))
        } else {
            None
        };
        if let Some(reason) = objection {
            self.unsettled.push((table, entry.id));
            return self.overrule(table, import, trail, conflict(table, action.name(), &row, reason));
        }
        let (stamp, columns) = (self.new_id(), declared().map(|column| column.name.clone()).collect());
        entry.source.iter_mut().for_each(|source| source.base = stamp);
        entry.waiting_edits += 1;
        entry.draft = now.cloned();
        let edit = Edit { row: entry.id, stamp, action, columns, cells, trail };
        let by_application = matches!(author, Author::Application);
        self.layout.mail.edits.push(self.db, &label, &WaitingEdit { edit, row, by_application })
    }

    fn backlog(&mut self, import: usize, label: &str) -> Result<i64> {
        if !self.backlogs.contains_key(&import) {
            self.backlogs.insert(import, self.layout.mail.edits.count(self.db, label)?);
        }
        Ok(self.backlogs[&import])
    }
}

/// The import that a new row is an edit of, or `None` if the row is the site's own.
fn claimant<'t>(table: &'t Table, cells: &Cells, visited: &[String]) -> Option<&'t Share> {
    let mut filled = table.imports.iter().filter(|import| cells.has_value_in(&import.columns));
    let writable = filled.clone().find(|import| import.is_all_writable() && !visited.contains(&import.name));
    writable.or_else(|| filled.next().filter(|_| visited.is_empty() && !cells.has_value_in(&table.exported)))
}
