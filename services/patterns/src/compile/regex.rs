//! The regular expressions of LIKE, each with a bound on what it costs.

use regex_lite::{Error, Regex, RegexBuilder};

/// The compiled sizes that are tried in turn, since the library does not tell the size it reached.
const SIZES_BYTES: [usize; 4] = [1 << 10, 4 << 10, 16 << 10, 64 << 10];
const BYTES_PER_STATE: usize = 32;

/// Matches whole strings only.
#[derive(Debug)]
pub(crate) struct WholeRegex {
    regex: Regex,
    pub steps_per_byte: u64,
}

impl WholeRegex {
    pub fn new(source: &str) -> Result<Self, Error> {
        let build = |size_bytes| {
            let compile = |source: &str| RegexBuilder::new(source).size_limit(size_bytes).build();
            // Alone first, or `a)|(b` would pass by closing the group around it.
            compile(source)?;
            let regex = compile(&format!("^(?:{source})$"))?;
            Ok(Self { regex, steps_per_byte: (size_bytes / BYTES_PER_STATE) as u64 })
        };
        let [smallest, larger @ ..] = SIZES_BYTES;
        larger.into_iter().fold(build(smallest), |built, size_bytes| built.or_else(|_| build(size_bytes)))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

impl PartialEq for WholeRegex {
    fn eq(&self, other: &Self) -> bool {
        self.regex.as_str() == other.regex.as_str()
    }
}
