use std::io::Write;
use std::net::TcpStream;

use super::*;

fn connect(run: &Run) -> impl Fn() -> TcpStream + use<> {
    let address = run.wait_for_log("listens on 127.0.0.1:").rsplit(' ').next().unwrap().to_owned();
    move || TcpStream::connect(&address).unwrap()
}

#[test]
fn a_socket_takes_events_from_several_senders() {
    let setup = Setup::new("SELECT * WHERE A ; B").source("S:SOCKET:0");
    let run = setup.start(&["--json", "--max-matches", "1"]);
    let connect = connect(&run);
    let mut first = connect();
    first.write_all(b"A(v=1,note=x)\r\nnonsense\r\n").unwrap();
    run.wait_for_log("line 2 skipped: expected Type(name=value,...)");
    connect().write_all(b"B(v=2)").unwrap();
    assert_eq!(run.finish().values(), [1.0, 2.0]);
}

#[test]
fn a_followed_file_is_read_by_whole_rows_and_never_changed() {
    let start = "header\nB;2031-04-30 17:05:00;1\nB;2031-04-30 17:05:01;2";
    let setup = Setup::new("SELECT * WHERE B").file("S:APICSV", "a", start);
    let run = setup.start(&["--max-matches", "4"]);
    assert_contains(&run.next_match(), "B(v=1)");

    let mut file = fs::File::options().append(true).open(setup.path("a")).unwrap();
    file.write_all(b"5\n").unwrap();
    assert_contains(&run.next_match(), "B(v=25)");
    assert_eq!(fs::read_to_string(setup.path("a")).unwrap(), format!("{start}5\n"));

    setup.write("a", "header\nB;2031-04-30 17:05:02;3\n");
    assert_contains(&run.next_match(), "B(v=3)");
    fs::rename(setup.write("new", "a longer header\nB;2031-04-30 17:05:03;4\n"), setup.path("a")).unwrap();
    assert_contains(&run.next_match(), "#3 B(v=4)");
}

#[test]
fn a_query_typed_later_sees_later_events() {
    let setup = Setup::new("CLI").source("S:SOCKET:127.0.0.1:0");
    let mut run = setup.start(&["--verbose", "--max-matches", "2"]);
    let mut sender = connect(&run)();
    run.input.write_all(b"SELECT * WHERE;\nSELECT *\nWHERE A;\n").unwrap();
    run.wait_for_log("Error: line 1, column 15");
    sender.write_all(b"B(v=1)\nA(v=2,note=)\n").unwrap();
    assert_contains(&run.next_match(), "Query 1 matched [1, 1]");

    run.input.write_all(b"SELECT * WHERE B;\n").unwrap();
    run.wait_for_log("Query 2 starts at #2");
    sender.write_all(b"B(v=3)\n").unwrap();
    assert_contains(&run.next_match(), "Query 2 matched [2, 2]");
}

#[test]
fn queries_piped_in_together_all_see_the_whole_file() {
    let setup = Setup::new("CLI").file("S:FILE", "a", "B(v=1)\n");
    let mut run = setup.start(&["--json"]);
    run.input.write_all(b"SELECT * WHERE B;\nSELECT B WHERE B;\n").unwrap();
    assert_eq!(run.finish().values(), [1.0, 1.0]);
    assert_contains(&setup.run(&[]).error.unwrap(), "ended before any query");
}
