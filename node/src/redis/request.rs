//! Finds the words of a command where they lie in the read buffer.
//!
//! A half-received command is resumed, not read again, so its cost does not depend on how it was split.

use std::ops::{Index, Range};

/// Above the ring's own limits, so that a value that is somewhat too long gets an ordinary error.
const MAX_COMMAND_BYTES: usize = 8 << 20;
const MAX_WORDS: usize = 1 << 16;
const MAX_INLINE_BYTES: usize = 64 << 10;
const MAX_LENGTH_DIGITS: usize = 18;

/// After any of these the start of the next command is not known, so the connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    Count,
    #[error("invalid bulk length")]
    Length,
    #[error("expected '$' at the start of an argument")]
    NotBulk,
    #[error("an argument is longer than its stated length")]
    Unterminated,
    #[error("unbalanced quotes in request")]
    Quotes,
    #[error("the command has more than {MAX_WORDS} arguments")]
    TooManyWords,
    #[error("the command is over the limit of {MAX_COMMAND_BYTES} bytes (8 MiB)")]
    TooLong,
    #[error("the inline command is over the limit of {MAX_INLINE_BYTES} bytes (64 KiB)")]
    InlineTooLong,
    #[error("this port speaks the Redis protocol, not HTTP")]
    Http,
}

/// A command's name and arguments. A blank line has none.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    /// The whole command, framing included.
    pub bytes: &'a [u8],
    pub spans: &'a [Range<usize>],
}

impl<'a> Words<'a> {
    pub fn count(self) -> usize {
        self.spans.len()
    }

    pub fn starting_at(self, first: usize) -> impl Iterator<Item = &'a [u8]> {
        self.spans.iter().skip(first).map(move |span| &self.bytes[span.clone()])
    }
}

impl Index<usize> for Words<'_> {
    type Output = [u8];

    fn index(&self, index: usize) -> &[u8] {
        &self.bytes[self.spans[index].clone()]
    }
}

#[derive(Default)]
pub struct Parser {
    spans: Vec<Range<usize>>,
    /// How much of the current command has been read.
    read: usize,
    words_left: usize,
}

impl Parser {
    /// The command at the start of `input`, or `None` if more must arrive first. The caller removes a
    /// command's bytes before it asks for the next. Quotes in an inline command are undone in place.
    pub fn parse<'a>(&'a mut self, input: &'a mut [u8]) -> Result<Option<Words<'a>>, ProtocolError> {
        if self.read == 0 {
            self.spans.clear();
            self.spans.shrink_to(64);
        }
        let whole = match input.first() {
            None => false,
            Some(b'*') => self.read_array(input)?,
            Some(_) => self.read_line(input)?,
        };
        Ok(whole.then(|| Words { bytes: &input[..std::mem::take(&mut self.read)], spans: &self.spans }))
    }

    /// The memory that the words of a half-received command take.
    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.spans[..])
    }

    fn read_array(&mut self, input: &[u8]) -> Result<bool, ProtocolError> {
        if self.read == 0 {
            let Some((count, end)) = length_at(input, 1, ProtocolError::Count)? else { return Ok(false) };
            if count > MAX_WORDS as u64 {
                return Err(ProtocolError::TooManyWords);
            }
            (self.words_left, self.read) = (count as usize, end);
        }
        while self.words_left > 0 {
            match input.get(self.read) {
                None => return Ok(false),
                Some(b'$') => {}
                Some(_) => return Err(ProtocolError::NotBulk),
            }
            let Some((length, start)) = length_at(input, self.read + 1, ProtocolError::Length)? else {
                return Ok(false);
            };
            if start as u64 + length > MAX_COMMAND_BYTES as u64 {
                return Err(ProtocolError::TooLong);
            }
            let end = start + length as usize;
            match input.get(end..end + 2) {
                None => return Ok(false),
                Some(b"\r\n") => self.spans.push(start..end),
                Some(_) => return Err(ProtocolError::Unterminated),
            }
            (self.words_left, self.read) = (self.words_left - 1, end + 2);
        }
        Ok(true)
    }

    fn read_line(&mut self, input: &mut [u8]) -> Result<bool, ProtocolError> {
        let allowed = input.len().min(MAX_INLINE_BYTES);
        let Some(found) = input[self.read..allowed].iter().position(|&byte| byte == b'\n') else {
            self.read = allowed;
            return if allowed == MAX_INLINE_BYTES { Err(ProtocolError::InlineTooLong) } else { Ok(false) };
        };
        self.read += found + 1;
        let line = &mut input[..self.read];
        // A web page can choose the method, the path and the body, but not how the first line ends.
        if matches!(line.trim_ascii_end(), [.., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _]) {
            return Err(ProtocolError::Http);
        }
        let mut at = 0;
        while let Some(blanks) = line[at..].iter().position(|byte| !byte.is_ascii_whitespace()) {
            let start = at + blanks;
            let (length, used) = unquote(&mut line[start..])?;
            self.spans.push(start..start + length);
            at = start + used;
        }
        Ok(true)
    }
}

/// The number at `start` and the offset after its CRLF, or `None` if that has yet to arrive.
fn length_at(input: &[u8], start: usize, malformed: ProtocolError) -> Result<Option<(u64, usize)>, ProtocolError> {
    let mut length = 0;
    for (digits, &byte) in input[start..].iter().enumerate() {
        match (byte, input.get(start + digits + 1)) {
            (b'0'..=b'9', _) if digits < MAX_LENGTH_DIGITS => length = length * 10 + u64::from(byte - b'0'),
            (b'\r', Some(b'\n')) if digits > 0 => return Ok(Some((length, start + digits + 2))),
            (b'\r', None) => break,
            _ => return Err(malformed),
        }
    }
    Ok(None)
}

/// Rewrites the first word of `text` without its quotes. Returns its length, and how much text it came from.
fn unquote(text: &mut [u8]) -> Result<(usize, usize), ProtocolError> {
    let (mut length, mut used, mut quote) = (0, 0, None);
    let hex = |digit: u8| char::from(digit).to_digit(16);
    loop {
        let (byte, width) = match (quote, &text[used..]) {
            (None, [opening @ (b'"' | b'\''), ..]) => {
                (quote, used) = (Some(*opening), used + 1);
                continue;
            }
            (None, [byte, ..]) if !byte.is_ascii_whitespace() => (*byte, 1),
            (None, _) => return Ok((length, used)),
            (Some(b'"'), [b'\\', b'x', high, low, ..]) if let Some((high, low)) = hex(*high).zip(hex(*low)) => {
                ((high << 4 | low) as u8, 4)
            }
            (Some(b'"'), [b'\\', letter, ..]) => {
                let named = b"nrtba".iter().position(|known| known == letter);
                (named.map_or(*letter, |index| b"\n\r\t\x08\x07"[index]), 2)
            }
            (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
            (Some(closing), [byte, ..]) if *byte != closing => (*byte, 1),
            (Some(_), [_, next, ..]) if next.is_ascii_whitespace() => return Ok((length, used + 1)),
            (Some(_), _) => return Err(ProtocolError::Quotes),
        };
        text[length] = byte;
        (length, used) = (length + 1, used + width);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The commands in `input` when it arrives `piece` bytes at a time, with `|` between their words.
    fn commands(input: &[u8], piece: usize) -> Result<Vec<String>, ProtocolError> {
        let (mut parser, mut buffer, mut commands) = (Parser::default(), Vec::new(), Vec::new());
        for piece in input.chunks(piece) {
            buffer.extend(piece);
            while let Some(words) = parser.parse(&mut buffer)? {
                commands.push(words.starting_at(0).map(String::from_utf8_lossy).collect::<Vec<_>>().join("|"));
                let used = words.bytes.len();
                buffer.drain(..used);
            }
        }
        Ok(commands)
    }

    #[test]
    fn commands_are_the_same_however_they_are_split() {
        let input =
            b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\na\r\nb\r\n\r\n*0\r\n  get  a\nSET \"a \\x41\\n\\\"\" 'it\\'s\\n' \"\"\r\n*1\r";
        for piece in 1..=input.len() {
            assert_eq!(commands(input, piece).unwrap(), ["SET||a\r\nb", "", "", "get|a", "SET|a A\n\"|it's\\n|"]);
        }
    }

    #[test]
    fn bad_input_is_refused_before_its_body_arrives() {
        for (input, error) in [
            ("*x", ProtocolError::Count),
            ("*-1\r\n", ProtocolError::Count),
            ("*\r\n", ProtocolError::Count),
            ("*65537\r\n", ProtocolError::TooManyWords),
            ("*1\r\n*1\r\n", ProtocolError::NotBulk),
            ("*1\r\n$-1\r\n", ProtocolError::Length),
            ("*1\r\n$0000000000000000000", ProtocolError::Length),
            ("*1\r\n$999999999999999999\r\n", ProtocolError::TooLong),
            ("*1\r\n$1\r\nabc", ProtocolError::Unterminated),
            ("GET \"a\r\n", ProtocolError::Quotes),
            ("GET 'a'b\r\n", ProtocolError::Quotes),
            ("GET \"a\\\n", ProtocolError::Quotes),
            ("DEL /a HTTP/1.1\r\n", ProtocolError::Http),
            (&"a".repeat(MAX_INLINE_BYTES), ProtocolError::InlineTooLong),
        ] {
            for piece in [1, input.len()] {
                assert_eq!(commands(input.as_bytes(), piece), Err(error), "{input:.40?}");
            }
        }
    }
}
