//! The site file, and the application that it names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use namering_common::files::{FileError, line_at, read_text};
use namering_common::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::wire::Column;

const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 200;
/// Each of a table's exports has a bit in its rows.
const MAX_EXPORTS: usize = 64;

/// A site file that has been read and checked.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub(crate) site: String,
    pub(crate) database: PathBuf,
    pub(crate) application: Option<PathBuf>,
    #[serde(default, rename = "export")]
    pub(crate) exports: Vec<Export>,
    #[serde(default, rename = "import")]
    pub(crate) imports: Vec<Import>,
    #[serde(skip)]
    pub(crate) path: PathBuf,
    #[serde(skip)]
    pub(crate) application_sql: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub name: String,
    pub table: String,
    #[serde(default)]
    pub key: Vec<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    #[serde(default)]
    read_only: Vec<String>,
    #[serde(default)]
    read_write: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// `SITE/EXPORT`.
    pub from: String,
    pub table: String,
    #[serde(default)]
    read_only: Vec<String>,
    #[serde(default)]
    read_write: Vec<String>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Config, FileError> {
        let text = read_text(path, MAX_FILE_BYTES)?;
        let mut config: Config = toml::from_str(&text).map_err(|error| {
            let line = error.span().filter(|span| span.end > 0).map(|span| line_at(&text, span.start));
            FileError { path: path.into(), line, cause: error.message().into() }
        })?;
        config.check().map_err(|cause| FileError { path: path.into(), line: None, cause })?;
        let folder = path.parent().unwrap_or(path);
        config.path = path.into();
        config.database = folder.join(&config.database);
        if let Some(application) = &mut config.application {
            *application = folder.join(&application);
            config.application_sql = read_text(application, MAX_FILE_BYTES)?;
        }
        Ok(config)
    }

    /// What importers call one of this site's exports.
    pub(crate) fn share_of(&self, export: &Export) -> String {
        format!("{}/{}", self.site, export.name)
    }

    fn check(&self) -> Result<(), String> {
        check_name("site", &self.site)?;
        if self.exports.is_empty() && self.imports.is_empty() {
            return Err("there is nothing to share; add an [[export]] or an [[import]]".into());
        } else if self.exports.len() > MAX_EXPORTS {
            return Err(format!("a site may have up to {MAX_EXPORTS} exports"));
        }
        for export in &self.exports {
            check_name("export", &export.name)?;
            check_columns(&format!("export {}", export.name), &export.columns())?;
        }
        for import in &self.imports {
            let parts = import.from.split_once('/');
            let (site, export) = parts.ok_or(format!("from = {} is not SITE/EXPORT", excerpt(&import.from)))?;
            check_name("site", site).and(check_name("export", export))?;
            check_columns(&format!("import {}", import.from), &import.columns())?;
        }
        if let Some(name) = repeated(self.exports.iter().map(|export| export.name.clone())) {
            return Err(format!("two exports are called {name}"));
        }
        repeated(self.imports.iter().map(Import::label))
            .map_or(Ok(()), |label| Err(format!("{label} is imported twice")))
    }
}

impl Export {
    pub fn columns(&self) -> Vec<Column> {
        columns(&self.read_only, &self.read_write)
    }
}

impl Import {
    pub fn columns(&self) -> Vec<Column> {
        columns(&self.read_only, &self.read_write)
    }

    /// Tells this import from the site's others.
    pub fn label(&self) -> String {
        format!("{} into {}", self.from, self.table.to_ascii_lowercase())
    }

    /// The site and its export.
    pub fn provider(&self) -> (&str, &str) {
        self.from.split_once('/').expect("the file has been checked")
    }
}

fn columns(read_only: &[String], read_write: &[String]) -> Vec<Column> {
    let column = |writable| move |name: &String| Column { name: name.clone(), writable };
    read_only.iter().map(column(false)).chain(read_write.iter().map(column(true))).collect()
}

fn check_name(kind: &str, name: &str) -> Result<(), String> {
    let is_odd = name.trim() != name || name.contains(|c: char| c == '/' || c.is_control());
    if is_odd || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        let rule = format!("1 to {MAX_NAME_BYTES} bytes, with no slash, control character or outer space");
        return Err(format!("the {kind} name {} must have {rule}", excerpt(name)));
    }
    Ok(())
}

fn check_columns(owner: &str, columns: &[Column]) -> Result<(), String> {
    match repeated(columns.iter().map(|column| column.name.to_ascii_lowercase())) {
        Some(name) => Err(format!("{owner} lists the column {} twice", excerpt(&name))),
        None if columns.is_empty() => Err(format!("{owner} has no columns; list them in read_only or read_write")),
        None => Ok(()),
    }
}

fn repeated(mut names: impl Iterator<Item = String>) -> Option<String> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(name.clone()))
}
