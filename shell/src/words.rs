//! Takes a typed line apart.
//!
//! A quote opens only at the start of a word. Single quotes keep every byte; double quotes read escapes.

use crate::Failure;

pub(crate) struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    pub fn new(line: &'a [u8]) -> Words<'a> {
        Words(line.trim_ascii())
    }

    /// What is left, exactly as typed.
    pub fn unread(&self) -> &'a [u8] {
        self.0
    }

    pub fn word(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let (word, length) = match self.0 {
            [] => return Ok(None),
            [b'"' | b'\'', ..] => {
                let length = quoted_length(self.0).ok_or(Failure::new("a quote is not closed"))?;
                if self.0.get(length).is_some_and(|byte| !byte.is_ascii_whitespace()) {
                    return Err(Failure::new("a space must follow a closing quote"));
                }
                (unquote(&self.0[..length])?, length)
            }
            text => {
                let length = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
                (text[..length].to_vec(), length)
            }
        };
        self.0 = self.0[length..].trim_ascii_start();
        Ok(Some(word))
    }

    /// The rest of the line as typed, unless all of it is one quoted word.
    pub fn rest(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        match std::mem::take(&mut self.0) {
            [] => Ok(None),
            rest if quoted_length(rest) == Some(rest.len()) => unquote(rest).map(Some),
            rest => Ok(Some(rest.to_vec())),
        }
    }
}

/// Splits `line` at each `;` that is not in quotes, and drops the empty parts.
pub(crate) fn split_steps(line: &[u8]) -> Vec<&[u8]> {
    let (mut steps, mut start, mut at) = (Vec::new(), 0, 0);
    while at < line.len() {
        if line[at] == b';' {
            steps.push(&line[start..at]);
            start = at + 1;
        }
        let starts_word = at > 0 && line[at - 1].is_ascii_whitespace();
        at += starts_word.then(|| quoted_length(&line[at..])).flatten().unwrap_or(1);
    }
    steps.push(&line[start..]);
    steps.retain(|step| !step.trim_ascii().is_empty());
    steps
}

/// The length of the quoted word that starts `text`, with its quotes.
fn quoted_length(text: &[u8]) -> Option<usize> {
    let quote = *text.first().filter(|byte| matches!(byte, b'"' | b'\''))?;
    let mut at = 1;
    while *text.get(at)? != quote {
        at += if quote == b'"' && text[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

fn unquote(quoted: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut inner = &quoted[1..quoted.len() - 1];
    if quoted[0] == b'\'' {
        return Ok(inner.to_vec());
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match inner {
            [] => return Ok(bytes),
            [b'\\', b'n', ..] => (Some(b'\n'), 2),
            [b'\\', b'r', ..] => (Some(b'\r'), 2),
            [b'\\', b't', ..] => (Some(b'\t'), 2),
            [b'\\', byte @ (b'"' | b'\\'), ..] => (Some(*byte), 2),
            [b'\\', b'x', high, low, ..] => (digit(high).zip(digit(low)).map(|(high, low)| high << 4 | low), 4),
            [b'\\', ..] => (None, 0),
            [byte, ..] => (Some(*byte), 1),
        };
        bytes.push(byte.ok_or_else(|| {
            Failure::new(r#"in double quotes a backslash starts \n, \r, \t, \", \\ or \xHH; single quotes keep it"#)
        })?);
        inner = &inner[length..];
    }
}

#[cfg(test)]
mod tests {
    use namering_common::text::{quoted, shown};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn what_is_printed_can_be_typed_back(name: Vec<u8>, text: String, binary: Vec<u8>) {
            for value in [text.into_bytes(), binary] {
                let line = format!("{} {}", quoted(&name), shown(&value));
                let mut words = Words::new(line.as_bytes());
                prop_assert_eq!(&words.word().unwrap().unwrap(), &name);
                prop_assert_eq!(words.rest().unwrap().unwrap(), value);
            }
        }
    }

    #[test]
    fn a_value_loses_its_quotes_only_if_they_enclose_all_of_it() {
        let rest = |line: &str| String::from_utf8(Words::new(line.as_bytes()).rest().unwrap().unwrap()).unwrap();
        for literal in [r#""a" and "b""#, "'tis", r#"{"a":  1}"#, r"C:\new", "5\" nail"] {
            assert_eq!(rest(literal), literal);
        }
        assert_eq!(rest(r#"  " a\tb "  "#), " a\tb ");
        assert_eq!(rest(r"'C:\new'"), r"C:\new");
    }

    #[test]
    fn steps_end_at_semicolons_outside_quotes() {
        let wanted: [&[u8]; 3] = [br#"a "b;c""#, b" d it's", b"e"];
        assert_eq!(split_steps(br#"a "b;c"; d it's;e; "#), wanted);
    }
}
