//! Answers importers: the provider decides which of their edits stand.

use foldhash::HashMap;
use namering_common::text::excerpt;

use super::Arrival;
use super::work::{AttemptKey, Author, Work};
use crate::cells::{Cell, Cells};
use crate::error::{Error, Result};
use crate::store::ledger::Entry;
use crate::store::state::ExportState;
use crate::store::table::{Share, Table};
use crate::wire::{Action, Edit, Hop, LAST_ID, News, Refusal, Request};

/// A verdict that refuses every edit of a batch must still fit in a message.
const MAX_REASON_BYTES: usize = 1000;

impl<'a> Work<'a> {
    pub fn export_state(&mut self, export: &Share) -> &mut ExportState {
        self.state.exports.entry(export.name.clone()).or_default()
    }

    pub fn start_export(&mut self, export: &Share) {
        let inbox = &self.site.topics.inboxes[export.index];
        self.export_state(export).inbox.join(inbox);
        // This also shows importers whether they lack updates that a kill kept from being published.
        self.publish(export, News::Repeat);
    }

    pub fn answer(&mut self, index: usize, arrival: &Arrival<Request>) -> Result<()> {
        let (table, export) = self.layout.exports().find(|(_, export)| export.index == index).expect("it is an export");
        self.export_state(export).inbox.next = arrival.next;
        if arrival.missed {
            self.publish(export, News::Repeat);
        }
        let hop = |importer: &String| Hop { importer: importer.clone(), share: export.name.clone() };
        for request in &arrival.messages {
            match request {
                Request::Notices { importer, last } => self.acknowledge_notices(hop(importer), *last)?,
                Request::Rows { after } => self.publish_spans(table, export, (*after).min(LAST_ID))?,
                Request::Edits { follows: Some(earlier), .. }
                    if self.layout.mail.verdict(self.db, *earlier)?.is_none() => {}
                Request::Edits { importer, batch, edits, .. } => {
                    let refusals = match self.layout.mail.verdict(self.db, *batch)? {
                        Some(refusals) => refusals,
                        None => {
                            let hop = hop(importer);
                            let refusals = self.judge(table, export, &hop, edits)?;
                            self.layout.mail.keep_verdict(self.db, &hop.address(), *batch, &refusals)?;
                            self.conclude(true)?;
                            refusals
                        }
                    };
                    self.publish(export, News::Verdict { batch: *batch, refusals });
                }
            }
        }
        Ok(())
    }

    /// Applies `edits` and runs the application. If that fails, halves them until the edits at fault are found.
    fn judge(&mut self, table: &'a Table, export: &Share, hop: &Hop, edits: &[Edit]) -> Result<Vec<Refusal>> {
        let Some(first) = edits.first() else { return Ok(Vec::new()) };
        let has_application = self.site.config.application.is_some();
        let outcome = self.attempt(AttemptKey::Edits(first.stamp, edits.len()), true, |work| {
            let (mut refusals, mut accepted) = (Vec::new(), Vec::new());
            work.in_bulk(table, edits.iter().map(|edit| edit.row).collect(), |work| {
                edits.iter().try_for_each(|edit| {
                    match work.apply(table, export, hop, edit)? {
                        Some(refusal) => refusals.push(refusal),
                        None => accepted.push(edit),
                    }
                    Ok(())
                })
            })?;
            work.undo_forbidden()?;
            if has_application && !accepted.is_empty() {
                refusals.extend(work.run_policy(table, export, &accepted)?);
            }
            Ok(refusals)
        })?;
        match outcome {
            Ok(refusals) => Ok(refusals),
            Err(reason) if edits.len() == 1 => {
                Ok(vec![refusal(first, format!("the provider's application refused it: {reason}"))])
            }
            Err(_) => {
                let (earlier, later) = edits.split_at(edits.len() / 2);
                Ok([self.judge(table, export, hop, earlier)?, self.judge(table, export, hop, later)?].concat())
            }
        }
    }

    fn apply(&mut self, table: &'a Table, export: &Share, hop: &Hop, edit: &Edit) -> Result<Option<Refusal>> {
        let mut entry = self.entry(table, edit.row)?;
        let values = match permitted(table, export, edit) {
            Ok(values) => values,
            Err(reason) => return Ok(Some(refusal(edit, reason))),
        };
        if let Some(reason) = outdated(table, export, &entry, edit) {
            return Ok(Some(Refusal { lost: true, ..refusal(edit, reason.into()) }));
        }
        let is_insert = matches!(edit.action, Action::Insert { .. });
        let written = self.attempt(AttemptKey::Edit(edit.stamp), is_insert, |work| {
            work.write(|db| match (&edit.action, &entry.place) {
                (Action::Delete { .. }, Some(place)) => table.rows.delete(db, place).map(|()| None),
                _ => match table.rows.put(db, &entry, &values)? {
                    row if is_insert && row.shown & export.bit() == 0 => {
                        Err(Error::Refused("the new row is outside the export's filter".into()))
                    }
                    row => Ok(Some(row)),
                },
            })
        })?;
        match written {
            Ok(row) => {
                if is_insert {
                    (entry.place, entry.source) = (None, None);
                }
                self.observe(table, entry, row, Author::Importer(edit, hop))?;
                self.catch_up().map(|()| None)
            }
            Err(reason) => Ok(Some(refusal(edit, format!("the provider's table refused it: {reason}")))),
        }
    }

    /// Runs the application, and refuses the edits whose values it replaces.
    fn run_policy(&mut self, table: &Table, export: &Share, accepted: &[&Edit]) -> Result<Vec<Refusal>> {
        let db = self.db;
        let read = |edit: &Edit| table.ledger.get(db, edit.row).map(|entry| entry.place.map(|_| entry.cells));
        let before: HashMap<_, Option<Cells>> =
            accepted.iter().map(|edit| Ok((edit.row, read(edit)?))).collect::<Result<_>>()?;
        self.run_application()?;
        let mut refusals = Vec::new();
        for edit in accepted {
            let Some(before) = &before[&edit.row] else { continue };
            let mut values = permitted(table, export, edit).unwrap_or_default();
            // Filling in what a new row left empty takes nothing from it.
            values.retain(|&(_, cell)| cell != Cell::NULL || !matches!(edit.action, Action::Insert { .. }));
            let what = match read(edit)? {
                None => Some("deleted the row".into()),
                Some(after) => {
                    let replaced = before.changes_to(&after).find(|(at, _)| values.iter().any(|(set, _)| set == at));
                    replaced.map(|(at, _)| format!("replaced the value of {}", excerpt(table.rows.name_of(at))))
                }
            };
            refusals.extend(what.map(|what| refusal(edit, format!("the provider's application {what}"))));
        }
        Ok(refusals)
    }
}

fn refusal(edit: &Edit, mut reason: String) -> Refusal {
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    Refusal { edit: edit.stamp, lost: false, reason }
}

/// The cells that the edit may set. Its column names are only ever compared with the export's.
fn permitted<'e>(table: &Table, export: &Share, edit: &'e Edit) -> Result<Vec<(usize, Cell<'e>)>, String> {
    if !matches!(edit.action, Action::Update { .. }) && !export.is_all_writable() {
        return Err(format!("an export with read-only columns allows no {}", edit.action.name()));
    }
    let find = |name: &String| {
        let column = export.columns.iter().copied().find(|&at| table.rows.name_of(at).eq_ignore_ascii_case(name));
        let writable = column.filter(|&at| export.declared(at).is_some_and(|column| column.writable));
        writable.ok_or_else(|| format!("the export has no read-write column {}", excerpt(name)))
    };
    let values = edit.columns.iter().zip(edit.cells.iter()).map(|(name, cell)| Ok((find(name)?, cell)));
    let values: Vec<_> = values.collect::<Result<_, String>>()?;
    let is_repeated = |at: usize| values[..at].iter().any(|(column, _)| *column == values[at].0);
    let is_sound = (1..LAST_ID).contains(&edit.row)
        && !(0..values.len()).any(is_repeated)
        && values.len() == edit.columns.len()
        && values.is_empty() == matches!(edit.action, Action::Delete { .. });
    if is_sound { Ok(values) } else { Err("the edit is malformed".into()) }
}

/// Why the edit comes too late, if it does.
fn outdated(table: &Table, export: &Share, entry: &Entry, edit: &Edit) -> Option<&'static str> {
    match &edit.action {
        Action::Insert { .. } if entry.place.is_none() => None,
        // In a cycle the new row can get here by an import before it is offered as an insert.
        Action::Insert { visited } => {
            let import = entry.source.as_ref().and_then(|source| table.import(source.import));
            import.is_none_or(|import| !visited.contains(&import.name)).then_some("the provider already has the row")
        }
        _ if entry.shown & export.bit() == 0 => Some("the row was no longer in the export"),
        Action::Update { base } | Action::Delete { base } => {
            (*base != entry.stamp).then_some("another edit of the row came first")
        }
    }
}
