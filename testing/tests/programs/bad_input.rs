//! Bad input gets one clear error, and changes nothing.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use namering_testing::{Lab, PATIENCE};

#[test]
fn an_id_that_is_taken_is_refused() {
    let lab = Lab::default();
    let [mut bootstrap, _first] = lab.ring([0, 300]);
    bootstrap.ok("insert 200 kept");
    let mut second = lab.server(300, &["--json", "--port", "0", "--state", "second"]);
    assert_eq!(second.refuses("enter", "300")["applied"], "no");
    assert_eq!(lab.wait_until_healthy(&[0, 300])["servers"][1]["address"], lab.address(300));
    assert_eq!(bootstrap.ok("lookup 200")["value"], "kept");
}

#[test]
fn a_bad_config_or_option_is_refused_before_anything_is_stored() {
    let lab = Lab::default();
    for id in ["0", "1024", "-1", "7x"] {
        lab.write("ns.txt", format!("{id}\n0\n{}", lab.address(0)));
        lab.run("nameserver", &["ns.txt"]).assert_failed("ns.txt, line 1: a name server's ID must be");
        lab.run("nameserver", &["--id", id, "--port", "0"]).assert_failed("from 1 to 1023");
    }
    lab.write("bs.txt", "bnserver.port=0\nbnserver.id=5");
    lab.run("bnserver", &["bs.txt"]).assert_failed("bs.txt, line 2: the bootstrap's ID must be 0");
    lab.run("bnserver", &["absent.txt"]).assert_failed("absent.txt: cannot be opened");
    lab.run("bnserver", &[]).assert_failed("BS_CONFIG");
    lab.run("nameserver", &["--id", "5", "--port", "0"]).assert_failed("--bootstrap");
    lab.server(0, &["--max-memory", "12"]).wait().assert_failed("at least 1MiB");
    lab.server(0, &["--bind", "192.0.2.1"]).wait().assert_failed("--insecure");
    assert!(!lab.path("namering-state").exists());
}

#[test]
fn a_port_or_state_folder_in_use_is_refused() {
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &[]);
    bootstrap.ok("insert 1 kept");
    lab.server(0, &["--state", "other"]).wait().assert_failed(&lab.address(0));
    lab.server(0, &["--port", "0"]).wait().assert_failed("in use");
    lab.server(0, &["--port", "0", "--fresh"]).wait().assert_failed("in use");
    assert_eq!(bootstrap.ok("lookup 1")["value"], "kept");
}

#[test]
fn a_refused_fresh_start_leaves_the_state_where_it_is() {
    let lab = Lab::default();
    lab.member(0, &[]).ok("insert 1 kept");
    lab.write("bad.txt", "lonely");
    lab.server(0, &["bad.txt", "--fresh"]).wait().assert_failed("bad.txt, line 1");
    lab.write("large.txt", (0..3).map(|name| format!("{name} {}\n", "v".repeat(600_000))).collect::<String>());
    lab.server(0, &["large.txt", "--fresh", "--max-memory", "1MiB"]).wait().assert_failed("--max-memory");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    lab.server(0, &["--fresh", "--port", &port]).wait().assert_failed(&port);
    assert_eq!(lab.member(0, &[]).ok("lookup 1")["value"], "kept");
}

#[test]
fn without_a_bootstrap_the_error_says_what_to_do_and_a_later_entry_works() {
    let lab = Lab::default();
    let mut server = lab.server(300, &["--json"]);
    server.refuses("lookup 1", "`enter`");
    let error = server.refuses("enter", &lab.address(0));
    assert!(error["error"].as_str().unwrap().contains("bnserver"), "{error}");
    lab.run("ringctl", &["lookup", "1"]).assert_failed("--server");
    let _bootstrap = lab.member(0, &[]);
    assert_eq!(server.ok("enter")["range"], "[1, 300]");
}

#[test]
fn the_shell_names_a_mistake_and_goes_on() {
    let lab = Lab::default();
    let mut shell = lab.member(0, &[]);
    shell.refuses("find 1", "unknown command \"find\"");
    shell.refuses("lookup", "NAME is missing");
    shell.refuses("lookup a b", "\"b\" is not expected");
    shell.refuses("evict 1024", "from 0 to 1023");
    shell.refuses("route fast", "walk or direct");
    let (name, value) = ("n".repeat(1 << 10), "v".repeat(1 << 20));
    for (command, cause) in [
        ("insert a".into(), "VALUE is missing"),
        ("insert --ttl soon a b".into(), "--ttl cannot be \"soon\""),
        ("insert --if-absent --if-present a b".into(), "at most one"),
        (format!("insert {name}n a"), "1 KiB"),
        (format!("insert a {value}v"), "1 MiB"),
        (format!("insert a {}", value.repeat(9)), "8 MiB"),
    ] {
        assert_eq!(shell.refuses(&command, cause)["applied"], "no");
    }
    assert_eq!(shell.ok("list")["names"], serde_json::json!([]));
    shell.ok(&format!("insert {name} {value}"));
    assert!(shell.ok(&format!("lookup {name}"))["value"] == value);
}

#[test]
fn a_frame_that_is_too_large_or_garbage_ends_only_its_own_connection() {
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &[]);
    let undecodable_hello = [&[0, 0, 0, 12][..], &[0; 9], &[255; 3]].concat();
    for bytes in [&[255; 4][..], b"GET / HTTP/1.1\r\n\r\n", &[0, 0, 0, 3, 9, 9, 9], &undecodable_hello] {
        let mut stream = TcpStream::connect(lab.address(0)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes).unwrap();
        let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{bytes:?}: {end:?}");
    }
    assert_eq!(lab.run("ringctl", &["insert", "1", "still here"]).status, Some(0));
    assert_eq!(bootstrap.ok("lookup 1")["value"], "still here");
}
