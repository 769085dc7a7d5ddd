//! A row of SQLite values, packed so that equal bytes mean exactly equal values.

use bytes::Bytes;
use namering_common::text::JsonBytes;
use rusqlite::ToSql;
use rusqlite::types::{Assign, ValueRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use smallvec::SmallVec;

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 3;
const BLOB: u8 = 4;

/// Where a typical row is put together without allocating.
type Scratch = SmallVec<[u8; 256]>;

/// A rowid fits without allocating.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cells(pub SmallVec<[u8; 16]>);

/// Where a row is in its table: its rowid, or the primary key of a table that has none.
pub type Place = Cells;

/// A tag, and then eight bytes of a number, or a length of four bytes and that many bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a>(&'a [u8]);

impl Cells {
    fn of(packed: &[u8]) -> Cells {
        Cells(SmallVec::from_slice(packed))
    }

    pub fn pack<'a>(values: impl IntoIterator<Item = ValueRef<'a>>) -> Cells {
        let mut packed = Scratch::new();
        for value in values {
            let mut put = |tag, head: &[u8], body: &[u8]| {
                packed.push(tag);
                packed.extend_from_slice(head);
                packed.extend_from_slice(body);
            };
            match value {
                ValueRef::Null => put(NULL, &[], &[]),
                // With the high byte first, rowids sort as they do in their table.
                ValueRef::Integer(number) => put(INTEGER, &number.to_be_bytes(), &[]),
                ValueRef::Real(number) => put(REAL, &number.to_be_bytes(), &[]),
                ValueRef::Text(text) => put(TEXT, &(text.len() as u32).to_be_bytes(), text),
                ValueRef::Blob(blob) => put(BLOB, &(blob.len() as u32).to_be_bytes(), blob),
            }
        }
        Cells::of(&packed)
    }

    /// Some columns of a query's result.
    pub fn read(row: &rusqlite::Row, columns: std::ops::Range<usize>) -> Cells {
        Cells::pack(columns.map(|column| row.get_ref_unwrap(column)))
    }

    /// Ends early if the bytes are malformed.
    pub fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let length = match *rest.first()? {
                NULL => 1,
                INTEGER | REAL => 9,
                TEXT | BLOB => 5 + u32::from_be_bytes(*rest[1..].first_chunk()?) as usize,
                _ => return None,
            };
            rest.split_off(..length).map(Cell)
        })
    }

    /// The cells at `columns`, with NULL for any that the row lacks.
    pub fn pick(&self, columns: impl IntoIterator<Item = usize>) -> Cells {
        let all: SmallVec<[_; 16]> = self.iter().collect();
        columns.into_iter().map(|column| all.get(column).copied().unwrap_or(Cell::NULL)).collect()
    }

    /// The row with `values` in their columns. Of two for one column, the later counts.
    pub fn with(&self, values: &[(usize, Cell)]) -> Cells {
        let newer = |column| values.iter().rfind(|(at, _)| *at == column).map(|&(_, cell)| cell);
        self.iter().enumerate().map(|(column, cell)| newer(column).unwrap_or(cell)).collect()
    }

    /// The columns that both rows have and in which they differ, with the cells of `newer`.
    pub fn changes_to<'a>(&self, newer: &'a Cells) -> impl Iterator<Item = (usize, Cell<'a>)> {
        let pairs = self.iter().zip(newer.iter()).enumerate();
        pairs.filter(|(_, (old, new))| old.0 != new.0).map(|(column, (_, new))| (column, new))
    }

    pub fn has_value_in(&self, columns: &[usize]) -> bool {
        self.iter().enumerate().any(|(column, cell)| cell != Cell::NULL && columns.contains(&column))
    }
}

/// The derived one would copy byte by byte.
impl Clone for Cells {
    fn clone(&self) -> Cells {
        Cells::of(&self.0)
    }
}

impl Serialize for Cells {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Cells, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Cells::of)
    }
}

impl<'a> FromIterator<Cell<'a>> for Cells {
    fn from_iter<I: IntoIterator<Item = Cell<'a>>>(cells: I) -> Cells {
        let mut packed = Scratch::new();
        cells.into_iter().for_each(|cell| packed.extend_from_slice(cell.0));
        Cells::of(&packed)
    }
}

impl<'a> Cell<'a> {
    pub const NULL: Cell<'static> = Cell(&[NULL]);

    pub fn value(self) -> ValueRef<'a> {
        let number = || *self.0[1..].first_chunk().expect("a number has eight bytes");
        match self.0[0] {
            INTEGER => ValueRef::Integer(i64::from_be_bytes(number())),
            REAL => ValueRef::Real(f64::from_be_bytes(number())),
            TEXT => ValueRef::Text(&self.0[5..]),
            BLOB => ValueRef::Blob(&self.0[5..]),
            _ => ValueRef::Null,
        }
    }

    /// What JSON has no form for becomes an object that names the type.
    pub fn json(self) -> Value {
        match self.value() {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) if number.is_finite() => number.into(),
            ValueRef::Real(number) => json!({ "real": number.to_string() }),
            ValueRef::Text(text) => json!(JsonBytes(Bytes::copy_from_slice(text))),
            ValueRef::Blob(blob) => {
                json!({ "blob": blob.iter().map(|byte| format!("{byte:02x}")).collect::<String>() })
            }
        }
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.value().to_sql(parameter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_row_yields_only_its_whole_cells() {
        let values = [ValueRef::Text(b"\xff\0"), ValueRef::Null, ValueRef::Real(-0.5), ValueRef::Blob(b"")];
        let whole = Cells::pack(values);
        for length in 0..=whole.0.len() {
            let cut = Cells::of(&whole.0[..length]);
            let found: Vec<_> = cut.iter().map(Cell::value).collect();
            assert_eq!(found, values[..[7, 8, 17, 22].iter().filter(|&&end| end <= length).count()]);
        }
    }
}
