//! The two forms that every config file has: `key=value` in any order, or bare values in a fixed order.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{FileError, Lines, split_pair};
use crate::address::{self, Address, parse_host, parse_port};
use crate::text::excerpt;

/// One line of the bare form, with the keys that stand for it in the other.
#[derive(Clone, Copy)]
pub enum Field {
    Value(&'static str),
    Address { host: &'static str, port: &'static str },
}

impl Field {
    fn keys(self) -> Vec<&'static str> {
        match self {
            Field::Value(key) => vec![key],
            Field::Address { host, port } => vec![host, port],
        }
    }
}

/// A value for every field, each with its line number.
pub struct Settings {
    path: PathBuf,
    values: BTreeMap<&'static str, (u64, String)>,
}

impl Settings {
    /// Reads a file that holds `fields` and nothing else.
    pub fn read(mut lines: Lines, fields: &[Field]) -> Result<Settings, FileError> {
        let settings = Settings::read_start(&mut lines, fields)?;
        match lines.next_line()? {
            Some(extra) => Err(lines.error(format!("{} comes after the last setting", excerpt(&extra)))),
            None => Ok(settings),
        }
    }

    /// Reads `fields`. In the bare form, whatever follows them is left in `lines`.
    pub fn read_start(lines: &mut Lines, fields: &[Field]) -> Result<Settings, FileError> {
        let mut settings = Settings { path: lines.path().into(), values: BTreeMap::new() };
        let keys: Vec<_> = fields.iter().flat_map(|field| field.keys()).collect();
        let mut bare_fields = fields.iter();
        let mut keyed = None;
        while let Some(line) = lines.next_line()? {
            let line = without_comment(&line);
            // The bare form always starts with a number.
            let pairs = if *keyed.get_or_insert(line.starts_with(char::is_alphabetic)) {
                keyed_pair(line, &keys).map(|pair| vec![pair])
            } else {
                bare_pairs(line, *bare_fields.next().expect("reading stops at the last field"))
            };
            for (key, value) in pairs.map_err(|cause| lines.error(cause))? {
                if let Some((earlier, _)) = settings.values.insert(key, (lines.number(), value.into())) {
                    return Err(lines.error(format!("{key} is already set on line {earlier}")));
                }
            }
            if bare_fields.len() == 0 {
                break;
            }
        }
        match keys.iter().find(|key| !settings.values.contains_key(*key)) {
            Some(key) => {
                let cause = format!("{key} is missing; the file needs {}", keys.join(", "));
                Err(FileError { path: settings.path, line: None, cause })
            }
            None => Ok(settings),
        }
    }

    /// The value of `key`, which must be among the fields that were read.
    pub fn get<T>(&self, key: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, FileError> {
        let (line, value) = &self.values[key];
        parse(value).map_err(|cause| FileError { path: self.path.clone(), line: Some(*line), cause })
    }

    pub fn address(&self, host: &str, port: &str) -> Result<Address, FileError> {
        Ok(Address { host: self.get(host, parse_host)?, port: self.get(port, parse_port)? })
    }
}

fn without_comment(line: &str) -> &str {
    let mut before_marks = line.match_indices('#').map(|(at, _)| &line[..at]);
    before_marks.find(|before| before.ends_with(char::is_whitespace)).map_or(line, str::trim_end)
}

fn keyed_pair<'a>(line: &'a str, keys: &[&'static str]) -> Result<(&'static str, &'a str), String> {
    let (written, value) = split_pair(line).unwrap_or((line, ""));
    match keys.iter().find(|key| key.eq_ignore_ascii_case(written)) {
        Some(key) if value.is_empty() => Err(format!("{key} has no value")),
        Some(key) => Ok((key, value)),
        None => Err(format!("{} is not one of this file's settings: {}", excerpt(written), keys.join(", "))),
    }
}

fn bare_pairs(line: &str, field: Field) -> Result<Vec<(&'static str, &str)>, String> {
    match field {
        Field::Value(key) => Ok(vec![(key, line)]),
        Field::Address { host, port } => match address::split(line) {
            Some(parts) => Ok(vec![(host, parts.0), (port, parts.1)]),
            None => Err(format!("{} is not `host port` or `host:port`", excerpt(line))),
        },
    }
}
