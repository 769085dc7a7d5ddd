//! The Redis port's parser, and its patterns. Both files stand alone, which spares building the server.

#![no_main]

#[allow(dead_code)]
#[path = "../../../node/src/redis/glob.rs"]
mod glob;
#[allow(dead_code)]
#[path = "../../../node/src/redis/request.rs"]
mod request;

use glob::Glob;
use request::{Parser, ProtocolError};

type Command = Vec<Vec<u8>>;

fn parse(input: &[u8], piece: usize) -> (Vec<Command>, Option<ProtocolError>) {
    let (mut parser, mut buffer, mut commands) = (Parser::default(), Vec::new(), Vec::new());
    for piece in input.chunks(piece) {
        buffer.extend(piece);
        loop {
            let words = match parser.parse(&mut buffer) {
                Ok(Some(words)) => words,
                Ok(None) => break,
                Err(error) => return (commands, Some(error)),
            };
            commands.push(words.starting_at(0).map(Vec::from).collect());
            let used = words.bytes.len();
            buffer.drain(..used);
        }
    }
    (commands, None)
}

fn encode(command: &Command) -> Vec<u8> {
    let words = command.iter().flat_map(|word| [format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    format!("*{}\r\n", command.len()).bytes().chain(words).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = parse(input, usize::MAX);
    assert_eq!(parse(input, 1), whole);
    assert_eq!(parse(input, 7), whole);
    let (commands, _) = whole;
    let encoded: Vec<_> = commands.iter().flat_map(encode).collect();
    assert_eq!(parse(&encoded, usize::MAX), (commands.clone(), None));

    if let Some([pattern, name, ..]) = commands.first().map(Vec::as_slice) {
        assert!(Glob::new(pattern).ok().is_none_or(|glob| !glob.matches(name) || name.starts_with(&glob.prefix)));
        let spelled_out: Vec<_> = b"*".iter().chain(name.iter().flat_map(|byte| [&b'\\', byte])).copied().collect();
        assert!(Glob::new(&spelled_out).ok().is_none_or(|glob| glob.matches(&[&pattern[..], name].concat())));
    }
});
