//! Users' bytes as text: for a terminal, for a message, and for JSON.

use std::borrow::Cow;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const EXCERPT_CHARS: usize = 40;

/// Whether `c` could steer a terminal, break a line or reorder the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Spells out unsafe characters and invalid UTF-8, and puts a backslash before each of `marked`.
fn escape(bytes: &[u8], marked: &[char]) -> String {
    fn push_hex(out: &mut String, bytes: &[u8]) {
        for byte in bytes {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    let mut out = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' | '\r' | '\t' => out.extend(c.escape_default()),
                _ if is_unsafe(c) => push_hex(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes()),
                _ if marked.contains(&c) => out.extend(['\\', c]),
                _ => out.push(c),
            }
        }
        push_hex(&mut out, chunk.invalid());
    }
    out
}

/// `message` as one line that is safe to print, whatever went into it.
pub fn one_line(message: &str) -> String {
    escape(message.as_bytes(), &[])
}

/// `bytes` in double quotes, with the escapes that the shell reads.
pub fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", escape(bytes, &['"', '\\']))
}

/// A name or value as it is, or quoted where that would be unsafe or misleading.
pub fn shown(bytes: &[u8]) -> Cow<'_, str> {
    let is_plain = |text: &str| {
        !text.is_empty() && text.trim() == text && !text.starts_with(['"', '\'']) && !text.contains(is_unsafe)
    };
    match str::from_utf8(bytes) {
        Ok(text) if is_plain(text) => text.into(),
        _ => quoted(bytes).into(),
    }
}

/// The start of `text`, quoted, for an error message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => quoted(&text.as_bytes()[..end]) + "...",
        None => quoted(text.as_bytes()),
    }
}

/// `value` as one line of JSON that is safe to print. JSON itself escapes only some unsafe characters.
pub fn json_line(value: &impl Serialize) -> String {
    let mut line = String::new();
    for c in serde_json::to_string(value).expect("the value has a JSON form").chars() {
        let _ = if is_unsafe(c) { write!(line, "\\u{:04x}", u32::from(c)) } else { line.write_char(c) };
    }
    line
}

/// Any bytes in JSON: a string if they are UTF-8, and otherwise `{"base64": "..."}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonBytes(pub Bytes);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = r#"a name or value must be a string or {"base64": "..."}"#)]
enum Spelling<'a> {
    Text(Cow<'a, str>),
    Binary { base64: String },
}

impl Serialize for JsonBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let binary = |_| Spelling::Binary { base64: BASE64_STANDARD.encode(&self.0) };
        str::from_utf8(&self.0).map_or_else(binary, |text| Spelling::Text(text.into())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JsonBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<JsonBytes, D::Error> {
        let bytes = match Spelling::deserialize(deserializer)? {
            Spelling::Text(text) => text.into_owned().into_bytes(),
            Spelling::Binary { base64 } => {
                BASE64_STANDARD.decode(base64).map_err(|error| de::Error::custom(format!("bad base64: {error}")))?
            }
        };
        Ok(JsonBytes(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_could_mislead_is_quoted() {
        for plain in ["Red kale", "crème brûlée", r"C:\temp", r#"{"a": 1}"#] {
            assert_eq!(shown(plain.as_bytes()), plain);
        }
        assert_eq!(shown(b""), r#""""#);
        assert_eq!(shown(b" a"), r#"" a""#);
        assert_eq!(shown(b"a\nError: \x1b[2J\xff\\"), r#""a\nError: \x1b[2J\xff\\""#);
        assert_eq!(shown("a\u{9b}\u{202e}".as_bytes()), r#""a\xc2\x9b\xe2\x80\xae""#);
        assert_eq!(json_line(&"é\u{9b}\n"), r#""é\u009b\n""#);
    }
}
