//! Names and values in a file: `key=value` or `key value` lines, or the JSON Lines of a dump.

use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{FileError, Lines, split_pair};
use crate::op::check_sizes;
use crate::text::{JsonBytes, excerpt};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub name: Bytes,
    pub value: Bytes,
    /// Milliseconds since the Unix epoch.
    pub expires_at_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"{"name": ..., "value": ...}"#)]
struct DumpLine {
    name: JsonBytes,
    value: JsonBytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at_ms: Option<u64>,
}

/// Whether the file's name marks it as a dump.
pub fn is_dump(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
}

impl Record {
    /// Writes one line of a dump.
    pub fn dump(self, mut out: impl Write) -> io::Result<()> {
        let Record { name, value, expires_at_ms } = self;
        serde_json::to_writer(&mut out, &DumpLine { name: JsonBytes(name), value: JsonBytes(value), expires_at_ms })?;
        out.write_all(b"\n")
    }

    fn from_dump(line: &str) -> Result<Record, String> {
        let DumpLine { name, value, expires_at_ms } = serde_json::from_str(line).map_err(|error| {
            // The parser sees one line at a time, so its own line number would mislead.
            let cause = error.to_string().replace(" line 1 column", " column");
            format!("{cause}; each line of a dump is one JSON object with a name and a value")
        })?;
        Ok(Record { name: name.0, value: value.0, expires_at_ms })
    }

    fn from_pair(line: &str) -> Result<Record, String> {
        if line.starts_with(r#"{"name":"#) {
            return Err("this is a line of a dump; give the file a name that ends in .jsonl".into());
        }
        match split_pair(line) {
            None => Err(format!("{} has no value; write `key=value` or `key value`", excerpt(line))),
            Some(("", _)) => Err("there is no key before the `=`".into()),
            Some((name, value)) => {
                Ok(Record { name: name.to_owned().into(), value: value.to_owned().into(), expires_at_ms: None })
            }
        }
    }
}

/// The records of a file in order, each within the size limits. Stop at the first error.
pub struct Records {
    lines: Lines,
    parse: fn(&str) -> Result<Record, String>,
}

impl Records {
    pub fn open(path: &Path) -> Result<Records, FileError> {
        Lines::open(path).map(Records::new)
    }

    /// The file's name decides the format.
    pub fn new(lines: Lines) -> Records {
        Records { parse: if is_dump(lines.path()) { Record::from_dump } else { Record::from_pair }, lines }
    }

    fn read(&mut self) -> Result<Option<Record>, FileError> {
        let Some(line) = self.lines.next_line()? else { return Ok(None) };
        let record = (self.parse)(&line).map_err(|cause| self.lines.error(cause))?;
        check_sizes(&record.name, &record.value).map_err(|rejection| self.lines.error(rejection))?;
        Ok(Some(record))
    }
}

impl Iterator for Records {
    type Item = Result<Record, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
