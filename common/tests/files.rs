//! Files read the same however they were saved, and a bad line is named.

use std::io::{self, Cursor};
use std::path::Path;

use namering_common::files::{BootstrapConfig, FileError, Lines, NameServerConfig, Record, Records};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

fn lines(name: &str, bytes: impl Into<Vec<u8>>) -> Lines {
    Lines::new(Path::new(name), Cursor::new(bytes.into()))
}

fn records(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Vec<Record>, FileError> {
    Records::new(lines(name, bytes)).collect()
}

fn pair(name: &str, value: &str) -> Record {
    Record { name: name.to_owned().into(), value: value.to_owned().into(), expires_at_ms: None }
}

/// The ways in which an editor or a typist changes a file without changing what it says.
#[derive(Clone, Debug)]
struct Habits {
    line_end: &'static str,
    margin: &'static str,
    filler: Option<&'static str>,
    final_line_end: bool,
    encoding: &'static str,
}

prop_compose! {
    fn habits()(
        line_end in select(&["\n", "\r\n", "\r"][..]),
        margin in select(&["", "  ", "\t", "\u{a0}"][..]),
        filler in select(&[None, Some(""), Some("# a = b")][..]),
        final_line_end: bool,
        encoding in select(&["utf-8", "utf-8 with mark", "utf-16le", "utf-16be"][..]),
    ) -> Habits {
        Habits { line_end, margin, filler, final_line_end, encoding }
    }
}

impl Habits {
    fn save(&self, lines: &[String]) -> Vec<u8> {
        let lines = lines.iter().flat_map(|line| self.filler.into_iter().chain([line.as_str()]));
        let lines: Vec<_> = lines.map(|line| format!("{0}{line}{0}", self.margin)).collect();
        let text = lines.join(self.line_end) + if self.final_line_end { self.line_end } else { "" };
        let marked = format!("\u{feff}{text}");
        match self.encoding {
            "utf-8" => text.into(),
            "utf-16le" => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "utf-16be" => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => marked.into(),
        }
    }
}

proptest! {
    #[test]
    fn data_reads_the_same_however_it_is_saved(
        pairs in vec(("[a-z0-9é/]{1,8}", "[a-zü日#]([a-z =#]{0,8}[a-z=])?"), 0..8),
        separator in select(&["=", " ", "\t", " = ", "= ", "   "][..]),
        habits in habits(),
    ) {
        let typed: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}{separator}{value}")).collect();
        let wanted: Vec<_> = pairs.iter().map(|(name, value)| pair(name, value)).collect();
        prop_assert_eq!(records("data.txt", habits.save(&typed)).unwrap(), wanted);
    }

    #[test]
    fn a_bad_line_keeps_its_number_however_the_file_is_saved(good in 0..2000u64, habits in habits()) {
        let typed: Vec<_> = (0..good).map(|n| format!("{n}=v")).chain(["lonely".into()]).collect();
        let error = records("data.txt", habits.save(&typed)).unwrap_err();
        prop_assert_eq!(error.line, Some((good + 1) * if habits.filler.is_some() { 2 } else { 1 }));
    }

    #[test]
    fn both_forms_of_a_config_say_the_same(
        id in 1..1024u16,
        port: u16,
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        separator in select(&[" ", ":", "\t"][..]),
        habits in habits(),
    ) {
        let keyed = [
            format!("nameserver.id={id}"),
            format!("NameServer.Port = {port} # ours"),
            "bnserver.ip=localhost".into(),
            "bnserver.port=7400".into(),
        ];
        let keyed: Vec<_> = order.into_iter().map(|index: usize| keyed[index].clone()).collect();
        let bare = vec![id.to_string(), port.to_string(), format!("localhost{separator}7400")];
        let wanted = NameServerConfig { id: id.try_into().unwrap(), port, bootstrap: "localhost:7400".parse().unwrap() };
        for form in [keyed, bare] {
            prop_assert_eq!(&NameServerConfig::read(lines("ns.txt", habits.save(&form))).unwrap(), &wanted);
        }
    }

    #[test]
    fn a_dump_keeps_any_bytes_and_expiry_times(name: Vec<u8>, text: String, expires_at_ms: Option<u64>) {
        let record = Record { name: name.into(), value: text.into(), expires_at_ms };
        let mut dump = Vec::new();
        record.clone().dump(&mut dump).unwrap();
        prop_assert_eq!(records("dump.jsonl", dump).unwrap(), [record]);
    }

    #[test]
    fn noise_is_never_a_config(noise: Vec<u8>) {
        prop_assert!(NameServerConfig::read(lines("noise", noise)).is_err());
    }
}

#[test]
fn only_one_equals_sign_separates() {
    let wanted = [pair("a", "=b"), pair("c", "d=e"), pair("f", ""), pair("g", "#fff")];
    assert_eq!(records("data.txt", "a==b\nc d=e\nf=\ng #fff").unwrap(), wanted);
}

#[test]
fn a_bare_bootstrap_config_may_go_on_with_names() {
    let config = BootstrapConfig::read(lines("bs.txt", "0\n7400\n12 Red kale\n")).unwrap();
    assert_eq!(config.port, 7400);
    assert_eq!(config.names.collect::<Result<Vec<_>, _>>().unwrap(), [pair("12", "Red kale")]);
}

#[test]
fn a_bad_config_names_its_line_and_cause() {
    for (text, wanted) in [
        ("0\n7401\nlocalhost 7400", "ns.txt, line 1: a name server's ID must be"),
        ("\n1024\n7401\nlocalhost 7400", "line 2: a name server's ID must be"),
        ("5\n70000\nlocalhost 7400", r#"line 2: "70000" is not a port"#),
        ("5\n7401\nlocalhost", r#"line 3: "localhost" is not `host port`"#),
        ("5\n7401\nlocalhost 7400\n6", r#"line 4: "6" comes after the last setting"#),
        ("5\n7401", "ns.txt: bnserver.ip is missing"),
        ("nameserver.id=5\nnameserver.id=6", "line 2: nameserver.id is already set on line 1"),
        ("nameserver.idd=5", r#"line 1: "nameserver.idd" is not one of"#),
        ("nameserver.id=", "line 1: nameserver.id has no value"),
    ] {
        let error = NameServerConfig::read(lines("ns.txt", text)).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn a_bad_record_names_its_line_and_cause() {
    for (name, bytes, wanted) in [
        ("d.txt", b"a=1\n=2".to_vec(), "d.txt, line 2: there is no key"),
        ("d.txt", b"# caf\xe9\na=caf\xe9".to_vec(), "line 2: this is not UTF-8"),
        ("d.txt", b"\x1b[32m# green".to_vec(), "line 1: the line starts with a control character"),
        ("d.txt", br#"{"name":"a","value":"b c"}"#.to_vec(), "ends in .jsonl"),
        ("d.txt", format!("{}=1", "n".repeat(1025)).into(), "the name has 1025 bytes"),
        ("d.txt", format!("a={}", "v".repeat((1 << 20) + 1)).into(), "the value has 1048577 bytes"),
        ("d.jsonl", b"\n{\"name\":\"a\"}".to_vec(), "line 2: missing field `value` at column"),
        ("d.jsonl", br#"{"name":"a","value":{"base64":"!"}}"#.to_vec(), "bad base64"),
    ] {
        let error = records(name, bytes).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn an_endless_line_is_refused() {
    let error = Lines::new(Path::new("endless"), io::repeat(b'x')).next_line().unwrap_err();
    assert_eq!(error.to_string(), "endless, line 1: the line is over the limit of 8 MiB");
}
