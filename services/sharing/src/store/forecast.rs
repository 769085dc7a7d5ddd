//! Says what a table will hold after a write, where that is certain, so that the row need not be read back.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::cells::{Cell, Cells};
use crate::error::Result;

/// Follows the table's tracked columns.
pub struct Forecast(Vec<Column>);

#[derive(Clone, Copy)]
struct Column {
    affinity: Affinity,
    /// It gets a value of its own if it is given none, or is part of the primary key.
    fills_itself: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Affinity {
    /// Integer or numeric, which convert alike.
    Numeric,
    Text,
    Blob,
    Real,
}

impl Forecast {
    /// `None` if the table generates a column, or the file converts text.
    pub fn of(db: &Connection, table: &str, tracked: &[Option<String>]) -> Result<Option<Forecast>> {
        let odd = "SELECT 1 FROM pragma_table_xinfo(?), pragma_encoding WHERE hidden OR encoding <> 'UTF-8'";
        if db.prepare(odd)?.exists([table])? {
            return Ok(None);
        }
        let sql =
            "SELECT upper(type), pk OR dflt_value NOT NULL FROM pragma_table_info(?) WHERE name = ? COLLATE NOCASE";
        let mut select = db.prepare(sql)?;
        let columns = tracked.iter().map(|name| {
            let (declared, fills_itself): (String, bool) = match name {
                Some(name) => select.query_row((table, name), |row| row.try_into())?,
                None => Default::default(),
            };
            Ok(Column { affinity: Affinity::of(&declared), fills_itself })
        });
        columns.collect::<Result<_>>().map(|columns| Some(Forecast(columns)))
    }

    /// The row once `values` have been written over `before`, or inserted.
    pub fn after(&self, before: Option<&Cells>, values: &[(usize, Cell)]) -> Option<Cells> {
        let mut before = before.map(Cells::iter);
        let cell = |(at, column): (usize, &Column)| {
            let old = before.as_mut().map(Iterator::next);
            match (values.iter().find(|(written, _)| *written == at), old) {
                (Some(&(_, cell)), _) => column.keeps(cell.value()).then_some(cell),
                (None, Some(old)) => old,
                (None, None) => (!column.fills_itself).then_some(Cell::NULL),
            }
        };
        self.0.iter().enumerate().map(cell).collect()
    }
}

impl Column {
    fn keeps(&self, value: ValueRef) -> bool {
        use Affinity::*;
        match value {
            ValueRef::Null => !self.fills_itself,
            ValueRef::Integer(_) => matches!(self.affinity, Numeric | Blob),
            // NaN becomes NULL, and a zero may lose its sign.
            ValueRef::Real(number) => matches!(self.affinity, Real | Blob) && number.abs() > 0.0,
            ValueRef::Text(_) => matches!(self.affinity, Text | Blob),
            ValueRef::Blob(_) => true,
        }
    }
}

impl Affinity {
    /// SQLite's rules, in their order.
    fn of(declared: &str) -> Affinity {
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match () {
            () if has(&["INT"]) => Affinity::Numeric,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
            () if has(&["BLOB"]) || declared.is_empty() => Affinity::Blob,
            () if has(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
            () => Affinity::Numeric,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forecast_is_what_sqlite_stores() {
        use ValueRef::*;
        let values = [Null, Integer(1), Real(1.0), Real(-0.0), Real(f64::NAN), Text(b"1"), Text(b"\xff"), Blob(b"1")];
        let values = Cells::pack(values);
        let mut made = 0;
        for declared in ["", "int", "varchar(9)", "blob", "double", "floating point", "date", "integer primary key"] {
            let db = Connection::open_in_memory().unwrap();
            db.execute_batch(&format!("CREATE TABLE t(v {declared}, other)")).unwrap();
            let forecast = Forecast::of(&db, "t", &[Some("v".into()), Some("other".into())]).unwrap().unwrap();
            for cell in values.iter() {
                let Some(expected) = forecast.after(None, &[(0, cell)]) else { continue };
                let Ok(_) = db.execute("INSERT INTO t(v) VALUES (?)", [cell]) else { continue };
                let stored = db.query_one("DELETE FROM t RETURNING *", [], |row| Ok(Cells::read(row, 0..2)));
                assert_eq!(stored, Ok(expected), "{declared}: {:?}", cell.value());
                made += 1;
            }
        }
        assert!(made > 20);
    }
}
