//! What a command has to say, as text and as JSON.

use std::fmt::Display;

use namering_client::Path;
use namering_common::files::FileError;
use namering_common::text::one_line;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub struct Report {
    pub(crate) lines: Vec<String>,
    pub(crate) fields: Map<String, Value>,
    pub(crate) negative: bool,
    pub(crate) last: bool,
}

impl Report {
    pub fn new() -> Report {
        Report::default()
    }

    /// Adds a line to the text form. It is made safe to print; `text::shown` also makes users' bytes exact.
    pub fn line(mut self, line: impl Display) -> Report {
        self.lines.push(one_line(&line.to_string()));
        self
    }

    /// Adds a field to the JSON form.
    pub fn field(mut self, name: &str, value: impl Serialize) -> Report {
        self.fields.insert(name.into(), serde_json::to_value(value).expect("a field has a JSON form"));
        self
    }

    /// Adds `value` to both forms.
    pub fn labelled(self, label: &str, field: &str, value: impl Display + Serialize) -> Report {
        self.line(format_args!("{label}: {value}")).field(field, value)
    }

    pub fn path(self, path: &Path) -> Report {
        self.line(format_args!("Path: {path}")).field("path", path.servers()).labelled(
            "Server",
            "server",
            path.server(),
        )
    }

    /// Adds aligned columns to the text form.
    pub fn table<const COLUMNS: usize>(self, rows: &[[String; COLUMNS]]) -> Report {
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; COLUMNS] = std::array::from_fn(width);
        rows.iter().fold(self, |report, row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            report.line(cells.collect::<String>().trim_end())
        })
    }

    /// Marks the answer as a "no": a name was not found, or a condition did not hold.
    pub fn negative(self) -> Report {
        Report { negative: true, ..self }
    }

    /// Ends the shell once this is printed.
    pub fn last(self) -> Report {
        Report { last: true, ..self }
    }
}

/// Why a command did not succeed. The shell prints it on one line and goes on.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub may_have_applied: bool,
}

impl Failure {
    /// Nothing was written.
    pub fn new(message: impl Display) -> Failure {
        Failure { message: message.to_string(), may_have_applied: false }
    }

    /// Something may have been written, or may yet be.
    pub fn unsure(message: impl Display) -> Failure {
        Failure { may_have_applied: true, ..Failure::new(message) }
    }

    /// The failure of a write also says whether it was applied.
    pub fn report(&self, of_write: bool) -> Report {
        let report = Report::new().labelled("Error", "error", &self.message).field("ok", false);
        if of_write { report.field("applied", if self.may_have_applied { "unknown" } else { "no" }) } else { report }
    }
}

impl From<namering_client::Error> for Failure {
    fn from(error: namering_client::Error) -> Failure {
        Failure { may_have_applied: error.may_have_applied(), message: error.to_string() }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Failure {
        Failure::new(error)
    }
}

/// "1 name", "2 names".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
