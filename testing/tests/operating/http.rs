//! The HTTP port, on the wire. `services/web/browser` tests the page itself.

use std::io::{Read, Write};
use std::net::TcpStream;

use namering_common::access;
use namering_testing::{Lab, PATIENCE, Program, wait_until};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Response, get, request, send};

fn with_http(lab: &Lab, id: u16, options: &[&str]) -> (Program, u16) {
    let port = lab.free_port();
    let server = lab.server(id, &[&["--json", "--http-port", &port.to_string()], options].concat());
    server.wait_for_log(&format!("://127.0.0.1:{port}/"));
    (server, port)
}

#[track_caller]
fn metric(port: u16, series: &str) -> u64 {
    let text = get(port, "/metrics").body;
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}

#[test]
fn a_lookup_walks_from_the_server_that_was_asked() {
    let lab = Lab::default();
    let [mut bootstrap, _last] = lab.ring([0, 600]);
    let (mut server, port) = with_http(&lab, 300, &[]);
    server.ok("enter");
    bootstrap.ok(&format!("insert 900 a{}", "é".repeat(2000)));
    bootstrap.ok(r#"insert "a&b c" "\x1b\xff""#);

    wait_until("the whole path", || get(port, "/api/lookup?name=900").json()["path"] == json!([300, 600, 0]));
    let long = get(port, "/api/lookup?name=900").json();
    assert_eq!((&long["value"], &long["omitted_bytes"]), (&json!(format!("a{}", "é".repeat(1023))), &json!(1954)));
    assert_eq!(get(port, "/api/lookup?name=a%26b+c").json()["value"], r#""\x1b\xff""#);
    assert_eq!(get(port, "/api/lookup?name=5").json()["value"], json!(null));
    assert_eq!(get(port, &format!("/api/lookup?name={}", "n".repeat(1025))).status, 400);
    assert_eq!(get(port, "/api/ring").json()["servers"][1]["range_text"], "[1, 300]");
}

#[test]
fn a_server_is_ready_only_while_its_arc_can_be_served() {
    let lab = Lab::default();
    let [bootstrap, last] = lab.ring([0, 600]);
    let (mut server, port) = with_http(&lab, 300, &[]);
    let outside = get(port, "/readyz");
    assert!(outside.status == 503 && outside.body.contains("not in the ring"), "{outside:?}");
    assert_eq!([get(port, "/healthz").status, get(port, "/api/ring").status], [200, 503]);

    server.ok("enter");
    lab.wait_until_healthy(&[0, 300, 600]);
    wait_until("readiness", || get(port, "/readyz").status == 200);
    drop((bootstrap, last));
    wait_until("the loss of the majority", || get(port, "/readyz").body.contains("servers 0, 600 are not answering"));
    assert_eq!([get(port, "/healthz").status, get(port, "/readyz").status], [200, 503]);
}

#[test]
fn metrics_follow_what_the_server_does() {
    let lab = Lab::default();
    let (mut bootstrap, port) = with_http(&lab, 0, &[]);
    for name in [1, 700, 800] {
        bootstrap.ok(&format!("insert {name} x"));
    }
    let writes = metric(port, r#"namering_requests_total{kind="write"}"#);
    assert!(writes >= 3);
    assert_eq!(metric(port, r#"namering_request_duration_seconds_bucket{le="+Inf",kind="write"}"#), writes);
    assert!(metric(port, "namering_memory_bytes") > 0 && metric(port, "namering_elections_won_total") > 0);

    let _server = lab.member(300, &[]);
    wait_until("the hand-off to be counted", || metric(port, "namering_hand_offs_total") == 1);
    assert_eq!(metric(port, r#"namering_names{arc="0",role="leader"}"#), 2);
    assert_eq!(metric(port, "namering_servers"), 2);
    lab.wait_until_healthy(&[0, 300]);
    wait_until("no lag", || metric(port, r#"namering_replica_lag_entries{arc="0",follower="300"}"#) == 0);
}

#[test]
fn the_port_only_reads_and_refuses_a_foreign_host() {
    let lab = Lab::default();
    let (_bootstrap, port) = with_http(&lab, 0, &["--http-host", "ring.example"]);
    for path in ["/", "/metrics", "/healthz", "/api/lookup?name=1", "/absent"] {
        assert_eq!(send(port, &request(&format!("GET {path}"), "other.example")).status, 403, "{path}");
    }
    assert_eq!(send(port, "GET / HTTP/1.0\r\n\r\n").status, 403);
    assert_eq!(send(port, &request("POST /api/lookup?name=1", "localhost")).status, 405);
    let page = send(port, &request("GET /", "ring.example:8080"));
    assert!(page.status == 200 && page.head.contains("content-security-policy: default-src 'self'"), "{page:?}");
}

#[test]
fn a_caller_that_stalls_is_hung_up_on() {
    let lab = Lab::default();
    let (_bootstrap, port) = with_http(&lab, 0, &[]);
    let mut stalled = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stalled.set_read_timeout(Some(PATIENCE)).unwrap();
    stalled.write_all(b"GET / HT").unwrap();
    assert_eq!(get(port, "/healthz").status, 200);
    stalled.read_to_end(&mut Vec::new()).expect("the server closes the connection");
}

#[tokio::test]
async fn with_credentials_the_port_answers_only_their_holders() {
    let lab = Lab::default();
    for folder in ["ours", "theirs"] {
        lab.run("ringctl", &["credentials", folder]);
    }
    let (bootstrap, port) = with_http(&lab, 0, &["--credentials", "ours/server.pem"]);
    bootstrap.wait_for_log("https://");
    let ask = async |credentials: Option<&str>| {
        let host = access::host(credentials.map(|file| lab.path(file)).as_deref(), false).unwrap();
        let (mut stream, mut text) = (host.connect(&format!("127.0.0.1:{port}")).await.ok()?, String::new());
        stream.write_all(request("GET /healthz", "localhost").as_bytes()).await.ok()?;
        stream.read_to_string(&mut text).await.ok()?;
        text.starts_with("HTTP").then(|| Response::parse(&text).status)
    };
    assert_eq!(ask(Some("ours/client.pem")).await, Some(200));
    assert_eq!([ask(Some("theirs/client.pem")).await, ask(None).await], [None, None]);
}

#[test]
fn a_port_that_is_taken_is_reported_before_any_state_is_made() {
    let lab = Lab::default();
    lab.server(0, &["--http-port", &lab.port(0).to_string()]).wait().assert_failed("cannot listen on");
    assert!(!lab.path("namering-state").exists());
}
