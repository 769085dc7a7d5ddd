//! Follows the feeds of a site's imports, and asks their providers for rows and verdicts.

use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};

use super::Arrival;
use super::work::{Work, conflict};
use crate::cells::Cell;
use crate::error::Result;
use crate::store::ledger::{Offer, Source};
use crate::store::state::{Batch, Cursor, ImportState};
use crate::store::table::{Share, Table};
use crate::wire::{News, Refusal, Request, RowId, RowState, Update, encode, inbox_of, locate};

const BATCH_EDITS: usize = 16_384;
const BATCH_BYTES: usize = 2 << 20;

/// An import, and how the rows of one update fit its table.
struct Intake<'a> {
    table: &'a Table,
    import: &'a Share,
    /// For each of the table's columns, its place in the update's rows.
    picks: Vec<usize>,
}

impl<'a> Work<'a> {
    pub fn import_state(&mut self, import: &Share) -> &mut ImportState {
        self.state.imports.entry(self.label(import)).or_default()
    }

    pub fn label(&self, import: &Share) -> String {
        self.site.config.imports[import.index].label()
    }

    fn importer(&self, table: &Table) -> String {
        format!("{}/{}", self.site.config.site, table.name)
    }

    pub fn start(&mut self) {
        self.layout.exports().for_each(|(_, export)| self.start_export(export));
        for (_, import) in self.layout.imports() {
            let feed = &self.site.topics.sources[import.index];
            let state = self.import_state(import);
            if state.columns != import.declared {
                (state.columns, state.feed) = (import.declared.clone(), Cursor::default());
            }
            if state.feed.join(feed) {
                self.lose_sync(import);
            }
            self.to_repeat.insert(import.index);
        }
    }

    fn lose_sync(&mut self, import: &Share) {
        let state = self.import_state(import);
        (state.synced_through, state.last_update) = (0, None);
        self.to_repeat.insert(import.index);
    }

    pub fn receive(&mut self, index: usize, arrival: &Arrival<Update>) -> Result<()> {
        let (table, import) = self.layout.imports().find(|(_, import)| import.index == index).expect("it is an import");
        self.import_state(import).feed.next = arrival.next;
        if arrival.missed {
            self.lose_sync(import);
        }
        for update in &arrival.messages {
            if self.import_state(import).last_update.is_some_and(|last| last != update.previous) {
                self.lose_sync(import);
            }
            self.import_state(import).last_update = Some(update.id);
            let Ok(places) = locate(&import.declared, &update.columns) else {
                self.import_state(import).synced_through = 0;
                self.output.doubts_provider = true;
                continue;
            };
            let mut picks = vec![usize::MAX; table.rows.columns.len()];
            import.columns.iter().zip(places).for_each(|(&column, place)| picks[column] = place);
            self.take(&Intake { table, import, picks }, &update.news)?;
        }
        Ok(())
    }

    fn take(&mut self, intake: &Intake<'a>, news: &News) -> Result<()> {
        let Intake { table, import, .. } = *intake;
        let state = self.import_state(import).clone();
        match news {
            News::Repeat => drop(self.to_repeat.insert(import.index)),
            News::Changes { rows, more } => {
                self.in_bulk(rows.len(), |work| work.take_rows(intake, rows))?;
                self.conclude(state.is_synced() && !more)?;
            }
            News::Span { rows, after, through, paused } if (*after..*through).contains(&state.synced_through) => {
                self.withdraw_unlisted(intake, rows, *after, *through)?;
                self.in_bulk(rows.len(), |work| work.take_rows(intake, rows))?;
                self.import_state(import).synced_through = *through;
                let is_synced = self.import_state(import).is_synced();
                self.output.synced.extend(is_synced.then(|| self.label(import)));
                if *paused || is_synced {
                    self.to_repeat.insert(import.index);
                }
                self.conclude(is_synced)?;
            }
            // Out of sync, the rows that the verdict goes with may be missing. The batch is sent again later.
            News::Verdict { batch, refusals } if state.is_synced() => {
                if let Some(sent) = state.batch.filter(|sent| sent.id == *batch) {
                    self.take_verdict(table, import, sent, refusals)?;
                    self.conclude(true)?;
                }
            }
            News::Notices { importer, notices } if *importer == self.importer(table) => {
                self.take_notices(table, import, notices)?
            }
            News::Span { .. } | News::Verdict { .. } | News::Notices { .. } => {}
        }
        Ok(())
    }

    fn take_rows(&mut self, intake: &Intake<'a>, rows: &[(RowId, RowState)]) -> Result<()> {
        let Intake { table, import, picks } = intake;
        let is_mine = |share: &String| table.exports.iter().any(|export| export.name == *share);
        // Rows that go may free a key for those that come.
        for (id, _) in rows.iter().filter(|(_, state)| matches!(state, RowState::Gone)) {
            self.take_offer(intake, *id, None)?;
        }
        for (id, state) in rows {
            let RowState::Present { stamp, route, cells } = state else { continue };
            let cells = cells.pick(picks.iter().copied());
            let has_come_back = is_mine(&import.name) || route.iter().any(is_mine);
            let is_wanted = !has_come_back && cells.iter().any(|cell| cell != Cell::NULL);
            let source = Source { import: import.number, base: *stamp, route: route.clone() };
            self.take_offer(intake, *id, is_wanted.then_some(Offer { source, cells }))?;
        }
        Ok(())
    }

    fn take_offer(
        &mut self,
        &Intake { table, import, .. }: &Intake<'a>,
        id: RowId,
        offer: Option<Offer>,
    ) -> Result<()> {
        let mut entry = table.ledger.get(self.db, id)?;
        let earlier = entry.offers.extract_if(.., |offer| offer.source.import == import.number).last();
        let mut others = entry.offers.iter().filter_map(|offer| table.import(offer.source.import));
        match (&earlier, &offer) {
            (None, None) => return Ok(()),
            (None, Some(offer)) if let Some(other) = others.find(|other| !other.has_columns_of(import)) => {
                let reason =
                    format!("{} has the same row with other columns, and a table holds a row once", other.name);
                self.keep_conflict(&import.name, &table.name, &conflict(table, "receive", &offer.cells, reason))?;
            }
            _ => {}
        }
        entry.offers.extend(offer);
        self.settle(table, entry).map(drop)
    }

    fn withdraw_unlisted(
        &mut self,
        intake: &Intake<'a>,
        rows: &[(RowId, RowState)],
        after: RowId,
        through: RowId,
    ) -> Result<()> {
        let (listed, mut unlisted): (HashSet<_>, _) = (rows.iter().map(|(id, _)| *id).collect(), Vec::new());
        intake.table.ledger.each(self.db, after, |entry| {
            if entry.id > through {
                return Ok(ControlFlow::Break(()));
            }
            unlisted.extend((!entry.offers.is_empty() && !listed.contains(&entry.id)).then_some(entry.id));
            Ok(ControlFlow::Continue(()))
        })?;
        unlisted.into_iter().try_for_each(|id| self.take_offer(intake, id, None))
    }

    fn take_verdict(&mut self, table: &'a Table, import: &Share, sent: Batch, refusals: &[Refusal]) -> Result<()> {
        let (edits, label) = (&self.layout.mail.edits, self.label(import));
        let refusals: HashMap<_, _> = refusals.iter().map(|refusal| (refusal.edit, refusal)).collect();
        let decided = edits.oldest(self.db, &label, sent.edits, usize::MAX)?;
        edits.remove_oldest(self.db, &label, sent.edits)?;
        self.import_state(import).batch = None;
        for waiting in decided {
            let (edit, refusal) = (&waiting.edit, refusals.get(&waiting.edit.stamp));
            if let Some(Refusal { reason, .. }) = refusal {
                let conflict = conflict(table, edit.action.name(), &waiting.row, reason.clone());
                self.overrule(table, import, edit.trail.clone(), conflict)?;
            }
            let (mut entry, was_due) = (table.ledger.get(self.db, edit.row)?, self.state.application_due);
            entry.waiting_edits = entry.waiting_edits.saturating_sub(1);
            entry.draft.take_if(|_| entry.waiting_edits == 0);
            self.settle(table, entry)?;
            // The application would only make the same edit again.
            if waiting.by_application && refusal.is_some_and(|refusal| !refusal.lost) {
                self.state.application_due = was_due;
            }
        }
        Ok(())
    }

    /// An import asks for rows until it has them all, and then for a verdict on one batch at a time.
    pub fn send_requests(&mut self) -> Result<()> {
        for (table, import) in self.layout.imports() {
            let (state, repeats) = (self.import_state(import).clone(), self.to_repeat.contains(&import.index));
            let asks_for_notices = repeats && state.is_synced() || self.to_acknowledge.contains(&import.index);
            if let Some(last) = state.last_notice.filter(|_| asks_for_notices) {
                self.request(import, &Request::Notices { importer: self.importer(table), last });
            }
            if !repeats && (state.batch.is_some() || !state.is_synced()) {
                continue;
            }
            let request = if state.is_synced() {
                let (count, bytes) = state.batch.map_or((BATCH_EDITS, BATCH_BYTES), |batch| (batch.edits, usize::MAX));
                let waiting = self.layout.mail.edits.oldest(self.db, &self.label(import), count, bytes)?;
                if waiting.is_empty() {
                    continue;
                }
                let batch = state.batch.unwrap_or_else(|| Batch { id: self.new_id(), edits: waiting.len() });
                self.import_state(import).batch = Some(batch);
                self.import_state(import).last_notice.get_or_insert_default();
                let edits = waiting.into_iter().map(|waiting| waiting.edit).collect();
                Request::Edits { importer: self.importer(table), batch: batch.id, edits }
            } else {
                Request::Rows { after: state.synced_through }
            };
            self.request(import, &request);
        }
        Ok(())
    }

    fn request(&mut self, import: &Share, request: &Request) {
        self.output.messages.push((inbox_of(&import.name), encode(request)));
    }
}
