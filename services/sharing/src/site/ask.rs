//! Asks the providers of a site's imports for rows, verdicts and notices.

use namering_common::codec::encode;

use super::work::Work;
use crate::error::Result;
use crate::store::state::Batch;
use crate::store::table::{Share, Table};
use crate::wire::{Request, inbox_of};

const BATCH_EDITS: usize = 16_384;
const BATCH_BYTES: usize = 2 << 20;
/// The provider judges one while the importer takes in the verdict on the other.
const BATCHES_OUT: usize = 2;

impl Work<'_> {
    /// An import asks for rows until it has them all, and only then for verdicts.
    pub fn send_requests(&mut self) -> Result<()> {
        for (table, import) in self.layout.imports() {
            let (state, repeats) = (self.import_state(import).clone(), self.to_repeat.contains(&import.index));
            let asks_for_notices = repeats && state.is_synced() || self.to_acknowledge.contains(&import.index);
            if let Some(last) = state.last_notice.filter(|_| asks_for_notices) {
                self.request(import, &Request::Notices { importer: self.importer(table), last });
            }
            if state.is_synced() {
                self.send_edits(table, import, repeats)?;
            } else if repeats {
                self.request(import, &Request::Rows { after: state.synced_through });
            }
        }
        Ok(())
    }

    fn send_edits(&mut self, table: &Table, import: &Share, repeats: bool) -> Result<()> {
        let mut batches = std::mem::take(&mut self.import_state(import).batches);
        batches.iter_mut().for_each(|batch| batch.is_out &= !repeats);
        // After a loss the first goes alone, for in a small inbox the second could push it out each time.
        let room = if batches.last().is_some_and(|last| !last.is_out) { 1 } else { BATCHES_OUT };
        for at in 0..room {
            let (known, first) = (batches.get(at).copied(), batches[..at].iter().map(|batch| batch.edits).sum());
            if known.is_some_and(|batch| batch.is_out) {
                continue;
            }
            let (count, bytes) = known.map_or((BATCH_EDITS, BATCH_BYTES), |batch| (batch.edits, usize::MAX));
            let waiting = self.layout.mail.edits.read(self.db, &self.label(import), first..first + count, bytes)?;
            if waiting.is_empty() {
                break;
            }
            let id = known.map_or_else(|| self.new_id(), |batch| batch.id);
            batches.splice(at..batches.len().min(at + 1), [Batch { id, edits: waiting.len(), is_out: true }]);
            let follows = batches[..at].last().map(|earlier| earlier.id);
            let edits = waiting.into_iter().map(|waiting| waiting.edit).collect();
            self.request(import, &Request::Edits { importer: self.importer(table), batch: id, follows, edits });
            self.import_state(import).last_notice.get_or_insert_default();
        }
        self.import_state(import).batches = batches;
        Ok(())
    }

    fn request(&mut self, import: &Share, request: &Request) {
        self.output.messages.push((inbox_of(&import.name), encode(request)));
    }
}
