use super::*;

const EVERY_EVENT: &str = "SELECT * WHERE A OR B";
const CSV: &str = "type;time;v;note\nA;2031-04-30 17:05:00Z;1,5;x y\nB;2031-04-30 17:05:09Z;2\n";

fn rows(seconds_and_values: &[(u32, u32)]) -> String {
    let row = |(second, v): &(u32, u32)| format!("B;2031-04-30 17:05:{second:02};{v}\n");
    format!("header\n{}", seconds_and_values.iter().map(row).collect::<String>())
}

#[test]
fn a_match_is_one_line_of_text_or_json() {
    let setup = Setup::new("SELECT * FROM S WHERE B ; A;\nSELECT B FROM S WHERE A ; B;").file("S:CSV", "a", CSV);
    assert_eq!(setup.run(&[]).output, ["Query 2 matched [0, 1]: #1 B(v=2) at 2031-04-30T17:05:09Z"]);
    let json = r#"{"query":2,"first":0,"last":1,"positions":[1],"events":[{"stream":"S","type":"B","time_ms":1935335109000,"attributes":{"v":2.0}}]}"#;
    assert_eq!(setup.run(&["--json"]).output, [json]);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let clean = Setup::new(EVERY_EVENT).file("S:CSV", "a", CSV).run(&[]).output;
    assert_eq!(clean.len(), 2);
    let untidy = |text: &str| format!("\u{feff}\r\n{}", text.replace('\n', " \r\n\r\n"));
    let utf16 = untidy(CSV).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let commas = CSV.replace("1,5", "\"1,5\"").replace(';', ",") + ",,,\n";
    for saved in [untidy(CSV).into_bytes(), utf16, commas.into_bytes(), CSV.trim().replace('\n', "\r").into()] {
        let mut setup = Setup::new(EVERY_EVENT).file("S:CSV", "a", saved);
        setup.streams = untidy(&setup.streams);
        for name in ["query", "queries", "declarations"] {
            setup.write(name, untidy(&fs::read_to_string(setup.path(name)).unwrap()));
        }
        let outcome = setup.run(&[]);
        assert_eq!((outcome.error, outcome.log, &outcome.output), (None, vec![], &clean));
    }
}

#[test]
fn each_unreadable_row_is_reported_with_its_line_and_spoils_no_other() {
    let long = "x".repeat(200_000);
    let bad: [(&[u8], _); 9] = [
        (b"B;yesterday;1", "expected a time"),
        (b"B;2031-04-30 17:05:00[Asia/Tokyo];1", "expected a time"),
        (b"B;2031-04-30 17:05:00;many", "\"v\" takes a number, found \"many\""),
        (b"C;2031-04-30 17:05:00;1", "no event type \"C\""),
        (b"A;2031-04-30 17:05:00;1", "\"note\" is missing"),
        (b"A;2031-04-30 17:05:00;1;\"open", "quote is not closed"),
        (b"B,2031-04-30 17:05:00,4,2", "more fields than the header"),
        (b"A;2031-04-30 17:05:00;1;caf\xe9", "not UTF-8"),
        (long.as_bytes(), "longer than 65536 bytes"),
    ];
    for (row, cause) in bad {
        let csv = [b"header\r\n\r\n", row, b"\r\nB;2031-04-30 17:05:01;7\r\n"].concat();
        let outcome = Setup::new(EVERY_EVENT).file("S:CSV", "a.csv", csv).run(&["--json"]);
        assert_eq!(outcome.values(), [7.0], "{cause}");
        assert_contains(&outcome.log[0], "a.csv: line 3 skipped");
        assert_contains(&outcome.log[0], cause);
        assert_contains(&outcome.log[1], "lines skipped in all: 1");
    }
}

#[test]
fn an_event_in_place_of_the_header_is_not_lost_in_silence() {
    let outcome = Setup::new(EVERY_EVENT).file("S:CSV", "a", "B;2031-04-30 17:05:01;7\n").run(&[]);
    assert_contains(&outcome.log[0], "line 1 skipped: the first line is the header");
}

#[test]
fn a_header_that_orders_the_columns_otherwise_draws_one_warning() {
    let csv = "type;time;Note;v\nA;2031-04-30 17:05:01;1;2\nA;2031-04-30 17:05:01;3;4\n";
    let outcome = Setup::new(EVERY_EVENT).file("S:CSV", "a", csv).run(&["--json"]);
    assert_eq!((outcome.values(), outcome.log.len()), (vec![1.0, 3.0], 1));
    assert_contains(&outcome.log[0], r#""v" of "A" is read from column 3, as declared, but the header has it in 4"#);
}

#[test]
fn an_empty_file_draws_a_warning() {
    let outcome = Setup::new(EVERY_EVENT).file("S:CSV", "a.csv", "").run(&[]);
    assert_contains(&outcome.log[0], "a.csv: it holds no events");
}

#[test]
fn files_merge_by_time_and_each_keeps_its_order() {
    let setup = Setup::new(EVERY_EVENT)
        .file("S:FILE", "c", "B(v=7)\nB(v=9)\n")
        .file("S:CSV", "a", rows(&[(1, 1), (5, 4), (2, 5)]))
        .file("T:CSV", "b", rows(&[(1, 2), (3, 3), (5, 6)]))
        .file("T:FILE", "d", "A(v=8,note=a,b)\n");
    assert_eq!(setup.run(&["--json"]).values(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]);
}

#[test]
fn a_clock_that_goes_back_is_reported_once() {
    let setup = Setup::new("SELECT * WHERE B WITHIN 1 SECOND").file("S:CSV", "a", rows(&[(9, 1), (2, 2), (1, 3)]));
    let outcome = setup.run(&["--json", "-l"]);
    assert_eq!(outcome.values(), [1.0, 2.0, 3.0]);
    assert_contains(&outcome.log[0], "the clock goes back at #1");
    assert_contains(outcome.log.last().unwrap(), "events=3 late_events=2 matches=3");
    assert_eq!(outcome.log.iter().filter(|line| line.starts_with("Warning")).count(), 1);
}

#[test]
fn control_characters_reach_neither_output_nor_log() {
    let setup = Setup::new(EVERY_EVENT).file("S:FILE", "a", "A(v=1,note=\x1b[2J)\n\x1b[2J()\n");
    let outcome = setup.run(&["--verbose"]);
    assert_contains(&outcome.output[0], r"note=\x1b[2J");
    assert_contains(&outcome.log.concat(), r#"no event type "\x1b[2J""#);
    assert!(!outcome.log.concat().contains('\x1b'));
}

#[test]
fn matches_are_appended_to_a_file() {
    let setup = Setup::new(EVERY_EVENT).file("S:CSV", "a", CSV);
    let path = setup.write("out", "earlier\n");
    let printed = setup.run(&[]).output.join("\n");
    assert!(setup.run(&["--quiet", "--output", &path]).output.is_empty());
    assert_eq!(fs::read_to_string(path).unwrap(), format!("earlier\n{printed}\n"));
}

#[test]
fn a_mistake_in_a_file_names_the_file_and_the_place() {
    let error = |setup: Setup| setup.run(&[]).error.unwrap();
    assert_contains(&error(Setup::new("SELECT *\nWHERE Z")), "queries: line 2, column 7: no event type \"Z\"");
    assert_contains(&error(Setup::new("-- none")), "queries: it holds no query");
    assert_contains(&error(Setup::new(&" ".repeat(300_000))), "queries: it is longer than");
    for (line, cause) in [
        ("", "streams: expected a line"),
        ("S:CSV", "streams: line 1: expected STREAM:TYPE:ADDRESS"),
        ("U:CSV:a", "line 1: no stream \"U\""),
        ("S:XML:a", "\"XML\" is not a source type"),
        ("S:CSV:no-such.csv", "no-such.csv: "),
    ] {
        assert_contains(&error(Setup::new(EVERY_EVENT).source(line)), cause);
    }
}

#[test]
fn the_examples_print_what_the_manual_shows() {
    let manual = include_str!("../../../../../docs/patterns.md");
    for (example, stream) in [("wind", "Weather"), ("flapping", "Names")] {
        let folder = format!("{}/examples/{example}", env!("CARGO_MANIFEST_DIR"));
        let setup = Setup::new("CLI").source(&format!("{stream}:CSV:{folder}/events.csv"));
        setup.write("query", format!("FILE:{folder}/declarations.txt\nFILE:{folder}/queries.txt"));
        let output = setup.run(&[]).output;
        assert_eq!(output.len(), 1, "{example}");
        assert_contains(manual, &output[0]);
    }
}
