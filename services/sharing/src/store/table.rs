//! A shared table as the site file and the schema describe it.

use namering_common::text::excerpt;
use rusqlite::{Connection, OptionalExtension};

use super::journal::Journal;
use super::ledger::Ledger;
use super::quote;
use super::rows::Rows;
use super::state::TableState;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::wire::Column;

/// Columns are given by their place in [`Rows::columns`].
pub struct Table {
    pub name: String,
    /// Empty if rows are told apart only by their values.
    pub key: Vec<usize>,
    pub exports: Vec<Share>,
    pub imports: Vec<Share>,
    pub exported: Vec<usize>,
    /// `REPLACE` can delete a row without a trigger firing.
    pub has_unique_index: bool,
    /// A filter has a subquery, so a change elsewhere can move any row in or out.
    pub has_wide_filter: bool,
    pub rows: Rows,
    pub journal: Journal,
    pub ledger: Ledger,
}

/// An export or an import of one table.
pub struct Share {
    /// `SITE/EXPORT`.
    pub name: String,
    /// Its place in the site file.
    pub index: usize,
    /// How the ledger refers to it.
    pub number: usize,
    pub declared: Vec<Column>,
    pub columns: Vec<usize>,
}

struct SchemaColumn {
    name: String,
    in_primary_key: bool,
    generated: bool,
}

impl Share {
    pub fn is_all_writable(&self) -> bool {
        self.declared.iter().all(|column| column.writable)
    }

    pub fn declared(&self, column: usize) -> Option<&Column> {
        self.columns.iter().position(|&own| own == column).map(|at| &self.declared[at])
    }

    pub fn has_columns_of(&self, other: &Share) -> bool {
        self.columns.len() == other.columns.len() && self.columns.iter().all(|column| other.columns.contains(column))
    }

    /// For an export, its bit in a row's `shown`.
    pub fn bit(&self) -> u64 {
        1 << self.number
    }
}

impl Table {
    /// Checks the table against the site file, and extends `state` with what is new.
    pub fn inspect(db: &Connection, config: &Config, name: &str, state: &mut TableState) -> Result<Table> {
        let unfit =
            |cause: String| Error::Unfit(format!("{}: table {} {cause}", config.database.display(), excerpt(name)));
        let without_rowid = match kind_of(db, name)? {
            Some((kind, without_rowid)) if kind == "table" => without_rowid,
            Some((kind, _)) => return Err(unfit(format!("is of type {kind}; only ordinary tables can be shared"))),
            None => return Err(unfit("does not exist; create or restore it, or correct the site file".into())),
        };
        let schema = columns_of(db, name)?;
        let primary_key: Vec<_> = schema.iter().filter(|c| c.in_primary_key).map(|c| c.name.clone()).collect();
        let is_here = |table: &str| table.eq_ignore_ascii_case(name);
        let exports: Vec<_> = config.exports.iter().enumerate().filter(|(_, export)| is_here(&export.table)).collect();
        let imports: Vec<_> = config.imports.iter().enumerate().filter(|(_, import)| is_here(&import.table)).collect();

        let mut tracked = Vec::new();
        let mut track = |column: &str, written: bool| match schema.iter().find(|c| c.name.eq_ignore_ascii_case(column))
        {
            None => Err(unfit(format!("has no column {}", excerpt(column)))),
            Some(found) if found.generated && written => {
                Err(unfit(format!("generates its column {}, so other sites cannot write it", excerpt(column))))
            }
            Some(found) => {
                let same =
                    |known: &Option<String>| known.as_ref().is_some_and(|known| known.eq_ignore_ascii_case(column));
                tracked.push(find_or_push(&mut state.columns, same, Some(found.name.clone())));
                Ok(tracked[tracked.len() - 1])
            }
        };
        // Undoing a delete takes the private columns too.
        let restorable = schema.iter().filter(|column| !imports.is_empty() && !column.generated);
        let restorable = restorable.map(|column| track(&column.name, true)).collect::<Result<_>>()?;
        let mut keys = exports.iter().map(|(_, export)| &export.key).filter(|key| !key.is_empty());
        let key = keys.next().unwrap_or(&primary_key);
        if keys.any(|other| other != key) {
            return Err(unfit("has exports with different keys; give them the same one".into()));
        }
        let key = key.iter().map(|column| track(column, false)).collect::<Result<_>>()?;
        let mut share = |name, index, number, declared: Vec<Column>, imported: bool| {
            let columns = declared.iter().map(|column| track(&column.name, imported || column.writable));
            Ok(Share { name, index, number, columns: columns.collect::<Result<_>>()?, declared })
        };
        state.exports = exports.iter().map(|(_, export)| (*export).clone()).collect();
        let exports = exports
            .iter()
            .enumerate()
            .map(|(number, &(index, export))| share(config.share_of(export), index, number, export.columns(), false));
        let exports: Vec<_> = exports.collect::<Result<_>>()?;
        let imports = imports.iter().map(|&(index, import)| {
            let number = find_or_push(&mut state.imports, |from| *from == import.from, import.from.clone());
            share(import.from.clone(), index, number, import.columns(), true)
        });
        let imports = imports.collect::<Result<_>>()?;
        state.columns.iter_mut().enumerate().filter(|(at, _)| !tracked.contains(at)).for_each(|(_, name)| *name = None);

        let is_free = |alias: &&str| !schema.iter().any(|column| column.name.eq_ignore_ascii_case(alias));
        let locator: Vec<_> = match ["rowid", "_rowid_", "oid"].into_iter().find(is_free) {
            _ if without_rowid => primary_key.iter().map(|column| quote(column)).collect(),
            Some(alias) => vec![alias.into()],
            None => return Err(unfit("hides its rowid with columns called rowid, _rowid_ and oid; rename one".into())),
        };
        let unique = "SELECT 1 FROM pragma_index_list(?) WHERE \"unique\" AND NOT (origin = 'pk' AND ?)";
        Ok(Table {
            name: name.into(),
            key,
            exported: exports.iter().flat_map(|export| export.columns.clone()).collect(),
            exports,
            imports,
            has_unique_index: db.prepare(unique)?.exists((name, without_rowid))?,
            has_wide_filter: false,
            journal: Journal::new(&config.site, name, locator.clone()),
            ledger: Ledger::open(db, &config.site, name)?,
            rows: Rows::new(db, name, state, locator, primary_key, without_rowid, restorable)?,
        })
    }

    /// The columns that a provider could not give back for a deleted row, with their names.
    pub fn private_columns(&self) -> Vec<(usize, &str)> {
        let is_private = |column: &&usize| self.imports.iter().any(|import| !import.columns.contains(column));
        self.rows.restorable.iter().filter(is_private).map(|&column| (column, self.rows.name_of(column))).collect()
    }

    /// `None` for one that the site file no longer has.
    pub fn import(&self, number: usize) -> Option<&Share> {
        self.imports.iter().find(|import| import.number == number)
    }
}

/// The type of a table or view, and whether it is `WITHOUT ROWID`.
pub fn kind_of(db: &Connection, name: &str) -> Result<Option<(String, bool)>> {
    let sql = "SELECT type, wr FROM pragma_table_list(?) WHERE schema = 'main'";
    Ok(db.query_row(sql, [name], |row| row.try_into()).optional()?)
}

fn columns_of(db: &Connection, table: &str) -> Result<Vec<SchemaColumn>> {
    let mut select = db.prepare("SELECT name, pk > 0, hidden > 1 FROM pragma_table_xinfo(?)")?;
    let columns = select.query_map([table], |row| {
        Ok(SchemaColumn { name: row.get(0)?, in_primary_key: row.get(1)?, generated: row.get(2)? })
    })?;
    Ok(columns.collect::<Result<_, _>>()?)
}

fn find_or_push<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool, item: T) -> usize {
    list.iter().position(is_it).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
