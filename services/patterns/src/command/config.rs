//! The query file and the streams file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use namering_common::files::read_text;
use namering_common::text::excerpt;

use super::source::{Entry, Kind};
use crate::{MAX_TEXT_BYTES, Query, Schema};

const MAX_SOURCES: usize = 256;

pub enum Queries {
    Listed(Vec<Query>),
    Typed,
}

pub fn read_query_file(path: &Path) -> Result<(Schema, Queries)> {
    let (declarations, queries) = read(path, |text| {
        let lines: Vec<_> = meaningful_lines(text).collect();
        let [declarations, queries] = lines[..] else {
            bail!("expected two lines: FILE:<declarations>, then FILE:<queries> or CLI");
        };
        let is_typed = queries.1.eq_ignore_ascii_case("CLI");
        Ok((named_file(declarations)?, (!is_typed).then(|| named_file(queries)).transpose()?))
    })?;
    let schema = read(declarations.as_ref(), |text| Ok(Schema::parse(text)?))?;
    let Some(queries) = queries else { return Ok((schema, Queries::Typed)) };
    let queries = read(queries.as_ref(), |text| {
        let queries = Query::parse_all(text, &schema)?;
        ensure!(!queries.is_empty(), "it holds no query");
        Ok(queries)
    })?;
    Ok((schema, Queries::Listed(queries)))
}

pub fn read_streams_file(path: &Path, schema: &Schema) -> Result<Vec<Entry>> {
    read(path, |text| {
        let entries = meaningful_lines(text)
            .map(|(number, line)| entry(line, schema).with_context(|| format!("line {number}")))
            .collect::<Result<Vec<_>>>()?;
        ensure!(!entries.is_empty(), "expected a line STREAM:TYPE:ADDRESS, found none");
        ensure!(entries.len() <= MAX_SOURCES, "it lists more than {MAX_SOURCES} sources");
        Ok(entries)
    })
}

fn entry(line: &str, schema: &Schema) -> Result<Entry> {
    let parts: Vec<_> = line.splitn(3, ':').map(str::trim).collect();
    match parts[..] {
        [stream, kind, address] if !address.is_empty() => {
            Ok(Entry { stream: schema.stream(stream)?, kind: Kind::named(kind)?, address: address.into() })
        }
        _ => bail!("expected STREAM:TYPE:ADDRESS, found {}", excerpt(line)),
    }
}

fn named_file((number, line): (usize, &str)) -> Result<String> {
    match line.split_once(':') {
        Some((tag, path)) if tag.trim().eq_ignore_ascii_case("FILE") && !path.is_empty() => Ok(path.trim().into()),
        _ => bail!("line {number}: expected FILE:<path>, found {}", excerpt(line)),
    }
}

fn meaningful_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Parses a whole file, and names it in any error.
fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    parse(&read_text(path, MAX_TEXT_BYTES)?).with_context(|| path.display().to_string())
}
