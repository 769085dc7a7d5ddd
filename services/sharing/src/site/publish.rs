//! Writes the feeds of a site's exports.

use std::ops::ControlFlow;

use namering_client::Retention;
use namering_common::codec::encode;

use super::work::{Work, conflict};
use crate::error::Result;
use crate::store::ledger::Entry;
use crate::store::read_ahead::ReadAhead;
use crate::store::table::{Share, Table};
use crate::wire::{LAST_ID, MAX_ROW_BYTES, News, RowId, RowState, Update, feed_of};

/// An importer takes an update in one transaction, which should be short.
const UPDATE_BYTES: usize = 1 << 20;
const SPANS_PER_REQUEST: usize = 8;
const ROW_OVERHEAD_BYTES: usize = 24;

/// The rows of one update.
#[derive(Default)]
struct Load {
    rows: Vec<(RowId, RowState)>,
    bytes: usize,
}

impl<'a> Work<'a> {
    pub fn publish(&mut self, export: &Share, news: News) {
        let id = self.new_id();
        let previous = std::mem::replace(&mut self.export_state(export).last_update, id);
        let update = Update { id, previous, columns: export.declared.clone(), news };
        self.output.messages.push((feed_of(&export.name), encode(&update)));
    }

    /// Breaks the chain of updates, so that importers fetch the rows anew.
    pub fn restart_feeds(&mut self, table: &Table) {
        self.unannounced.remove(table.name.as_str());
        for export in &table.exports {
            self.export_state(export).last_update = self.new_id();
        }
    }

    /// Publishes the rows as they are now, so that no value which was set and replaced meanwhile leaves the site.
    pub fn announce(&mut self) -> Result<()> {
        for table in &self.layout.tables {
            let Some(mut changed) = self.unannounced.remove(table.name.as_str()) else { continue };
            changed.sort_by_key(|&(id, _)| id);
            changed.dedup_by_key(|&mut (id, _)| id);
            for export in &table.exports {
                let mut load = Load::default();
                let mut entries = ReadAhead::of(changed.iter().map(|&(id, _)| id).collect());
                for &(id, shown_before) in &changed {
                    let entry = entries.get(self.db, &table.ledger, id)?;
                    if (entry.shown | shown_before) & export.bit() == 0 {
                        continue;
                    } else if load.bytes >= UPDATE_BYTES {
                        self.publish(export, News::Changes { rows: std::mem::take(&mut load).rows, more: true });
                    }
                    self.add(&mut load, table, export, &entry)?;
                }
                if !load.rows.is_empty() {
                    self.publish(export, News::Changes { rows: load.rows, more: false });
                }
            }
        }
        Ok(())
    }

    /// Sends only as much as the feed can keep until a slow importer has read it.
    pub fn publish_spans(&mut self, table: &Table, export: &Share, mut after: RowId) -> Result<()> {
        let (spans, span_bytes) = match self.site.topics.feeds[export.index].retention {
            Retention::Persistent { max_bytes, .. } if (max_bytes as usize) < 4 * SPANS_PER_REQUEST * UPDATE_BYTES => {
                (1, (max_bytes as usize / 4).min(UPDATE_BYTES))
            }
            _ => (SPANS_PER_REQUEST, UPDATE_BYTES),
        };
        let mut room = spans * span_bytes;
        loop {
            let (mut load, mut through) = (Load::default(), LAST_ID);
            table.ledger.each(self.db, after, |entry| {
                if entry.shown & export.bit() != 0 {
                    self.add(&mut load, table, export, &entry)?;
                }
                if load.bytes <= span_bytes {
                    return Ok(ControlFlow::Continue(()));
                }
                through = entry.id;
                Ok(ControlFlow::Break(()))
            })?;
            room = room.saturating_sub(load.bytes);
            self.publish(export, News::Span { rows: load.rows, after, through, paused: room == 0 });
            if room == 0 || through == LAST_ID {
                return Ok(());
            }
            after = through;
        }
    }

    fn add(&mut self, load: &mut Load, table: &Table, export: &Share, entry: &Entry) -> Result<()> {
        let cells = entry.cells.pick(export.columns.iter().copied());
        let state = if entry.shown & export.bit() == 0 {
            RowState::Gone
        } else if cells.0.len() > MAX_ROW_BYTES {
            let key = entry
                .cells
                .pick((0..table.rows.columns.len()).map(|c| if table.key.contains(&c) { c } else { usize::MAX }));
            let reason = format!("the row is not sent while it is over the limit of {} MiB", MAX_ROW_BYTES >> 20);
            self.keep_conflict(&export.name, &table.name, &conflict(table, "send", &key, reason))?;
            RowState::TooLarge
        } else {
            let way = entry.source.as_ref().and_then(|source| Some((&source.route, table.import(source.import)?)));
            let route =
                way.map_or_else(Vec::new, |(route, import)| route.iter().chain([&import.name]).cloned().collect());
            load.bytes += cells.0.len() + route.iter().map(String::len).sum::<usize>();
            RowState::Present { stamp: entry.stamp, route, cells }
        };
        load.bytes += ROW_OVERHEAD_BYTES;
        load.rows.push((entry.id, state));
        Ok(())
    }
}
