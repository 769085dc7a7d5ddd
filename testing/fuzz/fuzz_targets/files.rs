//! The readers of config files, data files and dumps.

#![no_main]

use std::io::Cursor;
use std::path::Path;

use namering_common::files::{BootstrapConfig, Lines, NameServerConfig, Record, Records};

fn lines(name: &str, contents: &[u8]) -> Lines {
    Lines::new(Path::new(name), Cursor::new(contents.to_vec()))
}

/// Whatever can be read must come back the same from a dump.
fn check(records: Records) {
    let records: Vec<Record> = records.map_while(Result::ok).collect();
    let mut dump = Vec::new();
    records.iter().for_each(|record| record.clone().dump(&mut dump).unwrap());
    assert_eq!(Records::new(lines("dump.jsonl", &dump)).collect::<Result<Vec<_>, _>>().unwrap(), records);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(Records::new(lines("data.txt", input)));
    check(Records::new(lines("dump.jsonl", input)));
    if let Ok(config) = BootstrapConfig::read(lines("config.txt", input)) {
        check(config.names);
    }
    if let Ok(config) = NameServerConfig::read(lines("config.txt", input)) {
        assert_ne!(u16::from(config.id), 0);
    }
});
