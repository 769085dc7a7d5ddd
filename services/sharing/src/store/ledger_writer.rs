//! Writes a ledger's entries, many to a statement where it can.

use rusqlite::Connection;

use crate::cells::Place;
use crate::error::Result;

const ROWS_PER_STATEMENT: usize = 64;
const MAX_HELD_ENTRY_BYTES: usize = 4096;

pub struct Record {
    pub id: i64,
    pub place: Option<Place>,
    pub is_blocked: bool,
    pub entry: Vec<u8>,
}

pub struct LedgerWriter {
    /// Whether records may wait for others.
    pub is_batching: bool,
    held: Vec<Record>,
    /// A hint that the held records are new or have other places.
    moved: bool,
    one: Statements,
    many: Statements,
}

struct Statements {
    replace: String,
    /// Leaving the indexes alone saves most of the cost. It skips a record that would change them.
    in_place: String,
}

impl LedgerWriter {
    pub fn new(table: &str) -> LedgerWriter {
        let [one, many] = [1, ROWS_PER_STATEMENT].map(|rows| {
            let values = vec!["(?, ?, ?, ?)"; rows].join(", ");
            Statements {
                replace: format!("REPLACE INTO {table} VALUES {values}"),
                in_place: format!(
                    "INSERT INTO {table} VALUES {values} ON CONFLICT DO UPDATE SET entry = excluded.entry \
                     WHERE place = excluded.place AND blocked = excluded.blocked"
                ),
            }
        });
        LedgerWriter { is_batching: false, held: Vec::new(), moved: false, one, many }
    }

    pub fn put(&mut self, db: &Connection, record: Record, moved: bool) -> Result<()> {
        let may_wait = self.is_batching && record.entry.len() <= MAX_HELD_ENTRY_BYTES;
        self.moved |= moved;
        self.held.push(record);
        if may_wait && self.held.len() < ROWS_PER_STATEMENT { Ok(()) } else { self.flush(db) }
    }

    pub fn flush(&mut self, db: &Connection) -> Result<()> {
        let is_full = self.held.len() == ROWS_PER_STATEMENT;
        let (statements, rows) = if is_full { (&self.many, ROWS_PER_STATEMENT) } else { (&self.one, 1) };
        let written = self.held.chunks(rows).try_for_each(|records| {
            if self.moved || write(db, &statements.in_place, records)? < rows {
                write(db, &statements.replace, records)?;
            }
            Ok(())
        });
        self.discard();
        written
    }

    pub fn discard(&mut self) {
        self.held.clear();
        self.moved = false;
    }
}

fn write(db: &Connection, sql: &str, records: &[Record]) -> Result<usize> {
    let mut statement = db.prepare_cached(sql)?;
    for (at, record) in (1..).step_by(4).zip(records) {
        statement.raw_bind_parameter(at, record.id)?;
        statement.raw_bind_parameter(at + 1, record.place.as_ref().map(|place| &place.0[..]))?;
        statement.raw_bind_parameter(at + 2, record.is_blocked)?;
        statement.raw_bind_parameter(at + 3, &record.entry[..])?;
    }
    Ok(statement.raw_execute()?)
}
