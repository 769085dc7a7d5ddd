//! Text, however an editor saved it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::FileError;

/// Drops a byte-order mark, and decodes UTF-16 if the mark says so.
pub fn without_mark(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// A whole file, with every line end as LF.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String, FileError> {
    let fault = |line, cause| FileError { path: path.into(), line, cause };
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| without_mark(file).take(max_bytes as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| fault(None, format!("cannot be read: {error}")))? > max_bytes {
        return Err(fault(None, format!("it is longer than {max_bytes} bytes")));
    }
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    // A NUL betrays UTF-16 without a mark, and SQLite would take it for the end of the text.
    match text.find('\0').or_else(|| str::from_utf8(&bytes).err().and(text.find(char::REPLACEMENT_CHARACTER))) {
        Some(at) => Err(fault(Some(line_at(&text, at)), "this is not UTF-8 text; save the file as UTF-8".into())),
        None => Ok(text),
    }
}

/// The number of the line that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> u64 {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64
}
