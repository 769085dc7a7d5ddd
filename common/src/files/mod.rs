//! Config files, data files, dumps and backups. All are read in bounded memory.

pub mod backup;
mod config;
mod data;
mod lines;
mod settings;
mod text;

use std::fmt;
use std::path::PathBuf;

pub use config::{BootstrapConfig, NameServerConfig, parse_bootstrap_id, parse_name_server_id};
pub use data::{Record, Records, is_dump};
pub use lines::Lines;
pub use settings::{Field, Settings};
pub use text::{line_at, read_text, without_mark};

#[derive(Debug, thiserror::Error)]
pub struct FileError {
    pub path: PathBuf,
    /// Counted from 1. `None` if the fault is in no one line.
    pub line: Option<u64>,
    pub cause: String,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.path.display(), self.cause),
            None => write!(f, "{}: {}", self.path.display(), self.cause),
        }
    }
}

/// The key ends at the first `=` or white space. The value is the rest, trimmed, less one separating `=`.
fn split_pair(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_at(line.find(|c: char| c == '=' || c.is_whitespace())?);
    let rest = rest.trim_start();
    Some((key, rest.strip_prefix('=').unwrap_or(rest).trim_start()))
}
