//! Replies, and their encoding in RESP2 and RESP3.

use std::fmt::Display;

use bytes::{BufMut, Bytes, BytesMut};
use namering_client::{Error, Rejection};
use namering_common::text::{excerpt, one_line};

use crate::state::whole_number;

/// The most that MGET or KEYS may gather.
pub const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Status(&'static str),
    Error(Failure),
    Integer(i64),
    Bulk(Bytes),
    /// Lines for a person to read.
    Report(String),
    Array(Vec<Value>),
    Map(Vec<(&'static str, Value)>),
}

/// An error reply. Its first word is the code by which clients decide what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure(String);

impl Failure {
    pub fn coded(code: &str, message: impl Display) -> Failure {
        Failure(one_line(&format!("{code} {message}")))
    }

    pub fn new(message: impl Display) -> Failure {
        Failure::coded("ERR", message)
    }

    pub fn syntax() -> Failure {
        Failure::new("syntax error")
    }

    pub fn arity(command: &str) -> Failure {
        Failure::new(format_args!("wrong number of arguments for '{command}' command"))
    }

    pub fn unknown(what: &str, word: &[u8]) -> Failure {
        let start = String::from_utf8_lossy(&word[..word.len().min(256)]);
        Failure::new(format_args!("unknown {what} {}", excerpt(&start)))
    }

    pub fn reply_too_large(remedy: &str) -> Failure {
        Failure::new(format_args!("the reply is over the limit of {MAX_REPLY_BYTES} bytes (64 MiB); {remedy}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Rejected(rejection) => rejection.into(),
            Error::Denied(_) => Failure::new(error),
            Error::Unavailable(_) => Failure::coded("TRYAGAIN", error),
            // No client knows this code, so none sends the command again by itself.
            Error::OutcomeUnknown(_) => Failure::coded("UNKNOWN", error),
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Failure {
        match rejection {
            Rejection::NotANumber => Failure::new("value is not an integer or out of range"),
            Rejection::Overflow => Failure::new("increment or decrement would overflow"),
            Rejection::CrossPosition => Failure::coded("CROSSSLOT", rejection),
            Rejection::MemoryFull => Failure::coded("OOM", rejection),
            _ => Failure::new(rejection),
        }
    }
}

pub fn integer(word: &[u8]) -> Result<i64, Failure> {
    whole_number(word).ok_or_else(|| Rejection::NotANumber.into())
}

/// Whether `word` is `keyword`, in any case.
pub fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

impl Value {
    pub const OK: Value = Value::Status("OK");

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Value {
        Value::Bulk(Bytes::copy_from_slice(bytes.as_ref()))
    }

    /// Roughly the memory that the value takes.
    pub fn weight(&self) -> usize {
        size_of::<Value>()
            + match self {
                Value::Null | Value::Status(_) | Value::Integer(_) => 0,
                Value::Error(Failure(text)) | Value::Report(text) => text.len(),
                Value::Bulk(bytes) => bytes.len(),
                Value::Array(items) => items.iter().map(Value::weight).sum(),
                Value::Map(fields) => fields.iter().map(|(_, value)| value.weight()).sum(),
            }
    }
}

impl From<Result<Value, Failure>> for Value {
    fn from(result: Result<Value, Failure>) -> Value {
        result.unwrap_or_else(Value::Error)
    }
}

/// The replies that a connection has yet to send.
#[derive(Default)]
pub struct Output {
    pub bytes: BytesMut,
    pub protocol: Protocol,
}

impl Output {
    pub fn put(&mut self, value: &Value) {
        let resp3 = self.protocol == Protocol::Resp3;
        match value {
            Value::Null => self.put_bulk(None),
            Value::Status(text) => self.put_line(b'+', text),
            Value::Error(Failure(text)) => self.put_line(b'-', text),
            Value::Integer(number) => self.put_number(b':', *number),
            Value::Bulk(bytes) => self.put_bulk(Some(bytes)),
            Value::Report(text) if resp3 => self.put_sized(b'=', format!("txt:{text}").as_bytes()),
            Value::Report(text) => self.put_bulk(Some(text.as_bytes())),
            Value::Array(items) => {
                self.put_number(b'*', items.len());
                items.iter().for_each(|item| self.put(item));
            }
            Value::Map(fields) => {
                let (kind, count) = if resp3 { (b'%', fields.len()) } else { (b'*', 2 * fields.len()) };
                self.put_number(kind, count);
                for (key, value) in fields {
                    self.put_bulk(Some(key.as_bytes()));
                    self.put(value);
                }
            }
        }
    }

    pub fn put_bulk(&mut self, bytes: Option<&[u8]>) {
        match (bytes, self.protocol) {
            (Some(bytes), _) => self.put_sized(b'$', bytes),
            (None, Protocol::Resp2) => self.bytes.extend_from_slice(b"$-1\r\n"),
            (None, Protocol::Resp3) => self.bytes.extend_from_slice(b"_\r\n"),
        }
    }

    /// News of a channel, which RESP3 marks as being no command's reply.
    pub fn put_event(&mut self, kind: &str, channel: Option<&[u8]>, detail: &Value) {
        self.put_line(if self.protocol == Protocol::Resp3 { b'>' } else { b'*' }, "3");
        self.put_bulk(Some(kind.as_bytes()));
        self.put_bulk(channel);
        self.put(detail);
    }

    fn put_sized(&mut self, kind: u8, bytes: &[u8]) {
        self.put_number(kind, bytes.len());
        self.bytes.extend_from_slice(bytes);
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn put_number(&mut self, kind: u8, number: impl itoa::Integer) {
        self.put_line(kind, itoa::Buffer::new().format(number));
    }

    fn put_line(&mut self, kind: u8, text: &str) {
        self.bytes.put_u8(kind);
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_write_that_was_not_applied_invites_a_resend() {
        let code = |error| Failure::from(error).0.split(' ').next().unwrap().to_owned();
        assert_eq!(code(Error::Unavailable("no leader".into())), "TRYAGAIN");
        assert_eq!(code(Error::OutcomeUnknown("no leader".into())), "UNKNOWN");
    }
}
