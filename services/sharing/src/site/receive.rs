//! Follows the feeds of a site's imports.

use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};

use super::Arrival;
use super::work::{Work, conflict};
use crate::cells::Cell;
use crate::error::Result;
use crate::store::ledger::{Offer, Source};
use crate::store::mail::WaitingEdit;
use crate::store::state::{Batch, Cursor, ImportState};
use crate::store::table::{Share, Table};
use crate::wire::{News, Refusal, RowId, RowState, Update, locate};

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

    pub fn importer(&self, table: &Table) -> String {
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
                self.take_rows(intake, rows)?;
                self.conclude(state.is_synced() && !more)?;
            }
            News::Span { rows, after, through, paused } if (*after..*through).contains(&state.synced_through) => {
                self.withdraw_unlisted(intake, rows, *after, *through)?;
                self.take_rows(intake, rows)?;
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
                if let Some(sent) = state.batches.first().filter(|sent| sent.id == *batch) {
                    self.take_verdict(table, import, *sent, refusals)?;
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
        let (gone, others): (Vec<_>, _) = rows.iter().partition(|(_, state)| matches!(state, RowState::Gone));
        self.in_bulk(table, gone.iter().map(|(id, _)| *id).collect(), |work| {
            gone.iter().try_for_each(|(id, _)| work.take_offer(intake, *id, None))
        })?;
        let present = others.iter().filter(|(_, state)| matches!(state, RowState::Present { .. }));
        self.in_bulk(table, present.map(|(id, _)| *id).collect(), |work| {
            for (id, state) in &others {
                let RowState::Present { stamp, route, cells } = state else { continue };
                let cells = cells.pick(picks.iter().copied());
                let has_come_back = is_mine(&import.name) || route.iter().any(is_mine);
                let is_wanted = !has_come_back && cells.iter().any(|cell| cell != Cell::NULL);
                let source = Source { import: import.number, base: *stamp, route: route.clone() };
                work.take_offer(intake, *id, is_wanted.then_some(Offer { source, cells }))?;
            }
            Ok(())
        })
    }

    fn take_offer(
        &mut self,
        &Intake { table, import, .. }: &Intake<'a>,
        id: RowId,
        offer: Option<Offer>,
    ) -> Result<()> {
        let mut entry = self.entry(table, id)?;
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
        let decided = edits.read(self.db, &label, 0..sent.edits, usize::MAX)?;
        edits.remove_oldest(self.db, &label, sent.edits)?;
        self.import_state(import).batches.remove(0);
        self.in_bulk(table, decided.iter().map(|waiting| waiting.edit.row).collect(), |work| {
            decided
                .iter()
                .try_for_each(|waiting| work.decide(table, import, waiting, refusals.get(&waiting.edit.stamp).copied()))
        })
    }

    fn decide(
        &mut self,
        table: &'a Table,
        import: &Share,
        waiting: &WaitingEdit,
        refusal: Option<&Refusal>,
    ) -> Result<()> {
        let edit = &waiting.edit;
        if let Some(Refusal { reason, .. }) = refusal {
            let conflict = conflict(table, edit.action.name(), &waiting.row, reason.clone());
            self.overrule(table, import, edit.trail.clone(), conflict)?;
        }
        let (mut entry, was_due) = (self.entry(table, edit.row)?, self.state.application_due);
        entry.waiting_edits = entry.waiting_edits.saturating_sub(1);
        entry.draft.take_if(|_| entry.waiting_edits == 0);
        self.settle(table, entry)?;
        // The application would only make the same edit again.
        if waiting.by_application && refusal.is_some_and(|refusal| !refusal.lost) {
            self.state.application_due = was_due;
        }
        Ok(())
    }
}
