//! Initial data, `load` and `dump`.

use namering_testing::Lab;
use serde_json::{Value, json};

#[test]
fn initial_data_is_loaded_once_and_a_restart_mentions_only_a_real_change() {
    let lab = Lab::default();
    lab.write("data.txt", "1=one\n2=twö\n");
    lab.member(0, &["data.txt"]).ok("delete 1");
    lab.write("data.txt", "\u{feff}1\tone \r\n\r\n2 = twö");
    assert!(!lab.member(0, &["data.txt"]).log().contains("has changed"));
    lab.write("data.txt", "1=uno\n");
    let mut bootstrap = lab.member(0, &["data.txt"]);
    assert!(bootstrap.log().contains("`load data.txt` applies it"));
    assert_eq!(bootstrap.ok("list")["names"], json!(["2"]));
    bootstrap.ok("load data.txt");
    assert_eq!(bootstrap.ok("lookup 1")["value"], "uno");
}

#[test]
fn the_data_file_overrides_the_pairs_in_the_config() {
    let lab = Lab::default();
    lab.write("bs.txt", format!("0\r\n{}\r\n1 config\r\n2 config", lab.port(0)));
    lab.write("data.txt", "2 data");
    let mut bootstrap = lab.start("bnserver", &["bs.txt", "data.txt", "--json"]);
    assert_eq!(["lookup 1", "lookup 2"].map(|command| bootstrap.ok(command)["value"].clone()), ["config", "data"]);
}

#[test]
fn one_bad_line_and_nothing_is_loaded() {
    let lab = Lab::default();
    lab.write("bad.txt", (0..30_000).map(|n| format!("{n}=v\n")).collect::<String>() + "lonely\n");
    lab.server(0, &["bad.txt"]).wait().assert_failed("bad.txt, line 30001: \"lonely\" has no value");
    let mut bootstrap = lab.member(0, &[]);
    assert_eq!(bootstrap.refuses("load bad.txt", "bad.txt, line 30001")["applied"], "no");
    assert_eq!(bootstrap.ok("list")["names"], json!([]));
}

#[test]
fn a_dump_carries_any_bytes_and_expiry_times_to_another_ring() {
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &[]);
    bootstrap.ok(r#"insert "a\xff b" " \x00\n""#);
    bootstrap.ok("insert --ttl 1h lease held");
    bootstrap.refuses("dump names.txt", ".jsonl");
    assert_eq!(bootstrap.ok("dump my names.jsonl")["names"], 2);
    drop(bootstrap);
    let mut fresh = lab.member(0, &["--fresh"]);
    assert_eq!(fresh.ok("load my names.jsonl")["names"], 2);
    assert_eq!(fresh.ok(r#"lookup "a\xff b""#)["value"], " \0\n");
    assert_eq!(fresh.ok("list a")["names"], json!([{"base64": "Yf8gYg=="}]));
    fresh.ok("dump again.jsonl");
    let [first, again] = ["my names.jsonl", "again.jsonl"].map(|name| std::fs::read_to_string(lab.path(name)).unwrap());
    assert!(first.contains("expires_at_ms"));
    assert_eq!(first, again);
}

/// `NAMERING_NAMES` makes it larger.
#[test]
fn many_names_load_move_and_come_back_after_every_server_is_killed() {
    let count: usize = std::env::var("NAMERING_NAMES").map_or(40_000, |count| count.parse().unwrap());
    let lab = Lab::default();
    lab.write("data.txt", (0..count).map(|n| format!("host-{n}=value {n}\n")).collect::<String>());
    let mut bootstrap = lab.member(0, &[]);
    assert_eq!(bootstrap.ok("load data.txt")["names"], count);
    drop([bootstrap, lab.member(340, &[]), lab.member(680, &[])]);
    let _servers = [0, 340, 680].map(|id| lab.server(id, &["--headless"]));
    let ring = lab.wait_until_healthy(&[0, 340, 680]);
    assert!(ring["servers"].as_array().unwrap().iter().all(|server| server["names"].as_u64() > Some(count as u64 / 4)));
    assert_eq!(lab.client().ok("dump all.jsonl")["names"], count);
    let mut seen = vec![false; count];
    for line in std::fs::read_to_string(lab.path("all.jsonl")).unwrap().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let n: usize = record["name"].as_str().unwrap()["host-".len()..].parse().unwrap();
        seen[n] = record["value"] == format!("value {n}");
    }
    assert!(seen.into_iter().all(|seen| seen));
}
