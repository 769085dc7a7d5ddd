//! The patterns of KEYS and SCAN: `*`, `?`, `[a-z]`, `[^a-z]` and `\`.
//!
//! Every way of matching is followed at once, a bit for each, so no pattern can make a name be read twice.

const MAX_PATTERN_BYTES: usize = 2048;
/// A bit for each number of items matched so far, from none to all.
const MAX_WORDS: usize = MAX_PATTERN_BYTES / 64 + 1;

#[derive(Debug, thiserror::Error)]
#[error("the pattern has {0} bytes, and the limit is {MAX_PATTERN_BYTES} (2 KiB)")]
pub struct PatternTooLong(usize);

pub struct Glob {
    /// What every match starts with.
    pub prefix: Vec<u8>,
    /// How many items follow the prefix. Each matches one byte; stars sit between them.
    items: usize,
    words: Vec<Word>,
}

/// Sixty-four of the states.
struct Word {
    /// For each byte, the states that it leads to from the state before.
    entered_by: [u64; 256],
    /// The states that any byte leaves as they are.
    starred: u64,
}

impl Glob {
    pub fn new(mut pattern: &[u8]) -> Result<Glob, PatternTooLong> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(PatternTooLong(pattern.len()));
        }
        let mut glob = Glob { prefix: Vec::new(), items: 0, words: vec![Word::EMPTY] };
        loop {
            pattern = match pattern {
                [] => return Ok(glob),
                [b'*', rest @ ..] => {
                    glob.words[glob.items / 64].starred |= 1 << (glob.items % 64);
                    rest
                }
                [b'?', rest @ ..] => {
                    glob.add_item(|_| true);
                    rest
                }
                [b'[', rest @ ..] => glob.add_class(rest),
                [b'\\', literal, rest @ ..] | [literal, rest @ ..] => {
                    if glob.items == 0 && glob.words[0].starred == 0 {
                        glob.prefix.push(*literal);
                    } else {
                        glob.add_item(|byte| byte == *literal);
                    }
                    rest
                }
            };
        }
    }

    fn add_item(&mut self, accepts: impl Fn(u8) -> bool) {
        self.items += 1;
        self.words.resize_with(self.items / 64 + 1, || Word::EMPTY);
        for (byte, states) in (0..=u8::MAX).zip(&mut self.words[self.items / 64].entered_by) {
            *states |= u64::from(accepts(byte)) << (self.items % 64);
        }
    }

    /// Reads what follows a `[`, and returns the rest of the pattern. The end of the pattern closes a class.
    fn add_class<'a>(&mut self, pattern: &'a [u8]) -> &'a [u8] {
        let negated = pattern.starts_with(b"^");
        let (mut pattern, mut listed) = (&pattern[usize::from(negated)..], [false; 256]);
        let rest = loop {
            let (from, to, rest) = match pattern {
                [b'\\', byte, rest @ ..] => (byte, byte, rest),
                [b']', rest @ ..] | rest @ [] => break rest,
                [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
                [byte, rest @ ..] => (byte, byte, rest),
            };
            listed[usize::from(*from)..=usize::from(*to)].fill(true);
            pattern = rest;
        };
        self.add_item(|byte| listed[usize::from(byte)] != negated);
        rest
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        let Some(rest) = name.strip_prefix(&self.prefix[..]) else { return false };
        let mut reached = [0u64; MAX_WORDS];
        reached[0] = 1;
        for &byte in rest {
            let mut carry = 0;
            for (states, word) in reached.iter_mut().zip(&self.words) {
                let advanced = (*states << 1 | carry) & word.entered_by[usize::from(byte)];
                (carry, *states) = (*states >> 63, advanced | *states & word.starred);
            }
        }
        reached[self.items / 64] >> (self.items % 64) & 1 == 1
    }
}

impl Word {
    const EMPTY: Word = Word { entered_by: [0; 256], starred: 0 };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Glob::new(pattern.as_bytes()).unwrap().matches(name.as_bytes())
    }

    #[test]
    fn each_kind_of_item_matches_what_it_should() {
        for (pattern, accepted, refused) in [
            ("", "", "a"),
            ("api/*", "api/", "api"),
            ("*a*b", "xaab", "xaba"),
            ("a?c", "abc", "ac"),
            ("[c-a]x", "bx", "dx"),
            ("[^ab]", "c", "a"),
            (r"[\]]", "]", r"\"),
            (r"a\*", "a*", "ab"),
            (r"*\", r"a\", "a"),
            ("[ab", "b", "[ab"),
        ] {
            assert!(matches(pattern, accepted) && !matches(pattern, refused), "{pattern}");
        }
        assert_eq!(Glob::new(br"a\*b?c").unwrap().prefix, b"a*b");
    }

    #[test]
    fn a_pattern_of_many_stars_needs_no_backtracking() {
        let (pattern, name) = ("*a".repeat(1000) + "b", "a".repeat(1023));
        assert!(!matches(&pattern, &name) && matches(&pattern, &(name + "b")));
        assert!(matches(&"?".repeat(MAX_PATTERN_BYTES), &"a".repeat(MAX_PATTERN_BYTES)));
        assert!(Glob::new(&[b'*'; MAX_PATTERN_BYTES + 1]).is_err());
    }
}
