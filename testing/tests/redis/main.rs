//! The Redis port of real servers, driven with raw bytes and with the `redis` crate.

mod channels;
mod clients;
mod failures;
mod overload;
mod wire;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use namering_testing::{Lab, PATIENCE, Program};

/// A server in the ring, and its Redis port.
struct Member {
    program: Program,
    port: u16,
}

impl Member {
    fn start(lab: &Lab, id: u16, arguments: &[&str]) -> Member {
        let port = lab.free_port();
        Member { program: lab.member(id, &[&["--redis-port", &port.to_string()], arguments].concat()), port }
    }

    fn url(&self, protocol: u8) -> String {
        format!("redis://127.0.0.1:{}?protocol={protocol}", self.port)
    }

    fn client(&self, protocol: u8) -> redis::Connection {
        let connection = redis::Client::open(self.url(protocol)).unwrap().get_connection().unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection
    }

    fn raw(&self) -> Raw {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Raw(BufReader::new(stream))
    }
}

fn ring<const N: usize>(lab: &Lab, ids: [u16; N], arguments: &[&str]) -> [Member; N] {
    let members = ids.map(|id| Member::start(lab, id, arguments));
    lab.wait_until_healthy(&ids);
    members
}

/// A connection that compares bytes. In the text that it is given, `|` stands for CRLF.
struct Raw(BufReader<TcpStream>);

impl Raw {
    fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.replace('|', "\r\n").as_bytes()).unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.replace("\r\n", "|")
    }

    /// An error in `wanted` need only be the start of the real one.
    #[track_caller]
    fn expect(&mut self, wanted: &str) {
        for part in wanted.split_inclusive('|') {
            let (line, is_error) = (self.line(), part.starts_with('-'));
            let fits = if is_error { line.starts_with(part.trim_end_matches('|')) } else { line == part };
            assert!(fits, "got {line:.200} for {part:.200} in {wanted:.200}");
        }
    }

    #[track_caller]
    fn says(&mut self, text: &str, wanted: &str) {
        self.send(text);
        self.expect(wanted);
    }

    /// Everything up to the end of the connection.
    fn rest(mut self) -> String {
        let mut rest = String::new();
        self.0.read_to_string(&mut rest).unwrap();
        rest.replace("\r\n", "|")
    }
}

/// A command as an array, for words that are too long to go inline.
fn array(words: &[&str]) -> String {
    format!("*{}|", words.len()) + &words.iter().map(|word| bulk(word)).collect::<String>()
}

fn bulk(text: &str) -> String {
    format!("${}|{text}|", text.len())
}
