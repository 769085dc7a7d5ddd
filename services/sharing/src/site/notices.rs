//! Tells the sites that an edit came through that it was refused further up.

use super::work::Work;
use crate::error::Result;
use crate::store::table::{Share, Table};
use crate::wire::{Conflict, Hop, News, Notice};

const NOTICE_BYTES: usize = 256 << 10;

impl Work<'_> {
    /// Keeps a refused edit, and a notice for the importer that it came from, if any.
    pub fn overrule(&mut self, table: &Table, import: &Share, mut trail: Vec<Hop>, conflict: Conflict) -> Result<()> {
        self.keep_conflict(&import.name, &table.name, &conflict)?;
        let Some(hop) = trail.pop() else { return Ok(()) };
        let Some(export) = table.exports.iter().find(|export| export.name == hop.share) else { return Ok(()) };
        let is_exported = |name: &str| export.declared.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let exported = || (0..conflict.columns.len()).filter(|&at| is_exported(&conflict.columns[at]));
        let columns = exported().map(|at| conflict.columns[at].clone()).collect();
        let cells = conflict.cells.pick(exported());
        let notice = Notice { id: self.new_id(), trail, conflict: Conflict { columns, cells, ..conflict } };
        self.layout.mail.notices.push(self.db, &hop.address(), &notice)?;
        self.to_notify.insert(hop);
        Ok(())
    }

    pub fn publish_notices(&mut self) -> Result<()> {
        for hop in std::mem::take(&mut self.to_notify) {
            let notices = self.oldest_notices(&hop)?;
            let export = self.layout.exports().find(|(_, export)| export.name == hop.share);
            if let Some((_, export)) = export.filter(|_| !notices.is_empty()) {
                self.publish(export, News::Notices { importer: hop.importer, notices });
            }
        }
        Ok(())
    }

    /// Forgets the notices up to `last`, and has the next ones published.
    pub fn acknowledge_notices(&mut self, hop: Hop, last: u64) -> Result<()> {
        let heard = count_through(&self.oldest_notices(&hop)?, last);
        self.layout.mail.notices.remove_oldest(self.db, &hop.address(), heard)?;
        self.to_notify.insert(hop);
        Ok(())
    }

    /// Those that were taken before come again until the provider has the acknowledgement.
    pub fn take_notices(&mut self, table: &Table, import: &Share, notices: &[Notice]) -> Result<()> {
        let heard = self.import_state(import).last_notice.map_or(0, |last| count_through(notices, last));
        for Notice { id, trail, conflict } in &notices[heard..] {
            self.overrule(table, import, trail.clone(), conflict.clone())?;
            self.import_state(import).last_notice = Some(*id);
            self.to_acknowledge.insert(import.index);
        }
        Ok(())
    }

    fn oldest_notices(&self, hop: &Hop) -> Result<Vec<Notice>> {
        self.layout.mail.notices.read(self.db, &hop.address(), 0..usize::MAX, NOTICE_BYTES)
    }
}

fn count_through(notices: &[Notice], last: u64) -> usize {
    notices.iter().position(|notice| notice.id == last).map_or(0, |at| at + 1)
}
