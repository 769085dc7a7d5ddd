//! What an operator uses: `ringctl up`, the HTTP port, suggested IDs, and the programs' help.

mod help;
mod http;
mod ids;
mod up;

use std::io::{Read, Write};
use std::net::TcpStream;

use namering_testing::PATIENCE;
use serde_json::Value;

#[derive(Debug)]
struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Response {
    #[track_caller]
    fn parse(text: &str) -> Response {
        let (head, body) = text.split_once("\r\n\r\n").expect("the response has a head");
        Response { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }
}

fn request(method_and_path: &str, host: &str) -> String {
    format!("{method_and_path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
}

#[track_caller]
fn send(port: u16, request: &str) -> Response {
    let (mut stream, mut text) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut text).unwrap();
    Response::parse(&text)
}

#[track_caller]
fn get(port: u16, path: &str) -> Response {
    send(port, &request(&format!("GET {path}"), &format!("127.0.0.1:{port}")))
}
