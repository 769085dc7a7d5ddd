//! `ringctl up`.

use std::net::TcpStream;

use namering_testing::{Lab, Program, Signal, wait_until};
use serde_json::json;

use crate::get;

struct Up {
    shell: Program,
    http_port: u16,
}

/// Its temporary folder is in the lab's `tmp`.
fn up(lab: &Lab, count: &str) -> Up {
    std::fs::create_dir(lab.path("tmp")).unwrap();
    let http_port = lab.free_port();
    let [port, page] = [lab.port(0), http_port].map(|port| port.to_string());
    let mut command = lab.command("ringctl", &["--json", "up", count, "--port", &port, "--http-port", &page]);
    command.env("TMPDIR", lab.path("tmp"));
    Up { shell: Program::start(command, lab.path("up.log")), http_port }
}

/// The processes that were given a folder of this lab.
fn servers_running(lab: &Lab) -> usize {
    let folder = lab.path("tmp").display().to_string();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let arguments = processes.filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok());
    arguments.filter(|arguments| arguments.contains(&folder)).count()
}

fn is_all_gone(lab: &Lab) -> bool {
    servers_running(lab) == 0 && lab.path("tmp").read_dir().unwrap().count() == 0
}

#[test]
fn the_ring_is_evenly_spaced_and_has_the_sample_data_and_a_page() {
    let lab = Lab::default();
    let Up { mut shell, http_port } = up(&lab, "4");
    assert_eq!(shell.ok("lookup 555")["value"], "Volga");
    lab.wait_until_healthy(&[0, 256, 512, 768]);
    shell.wait_for_log(&format!("http://127.0.0.1:{http_port}/"));
    assert_eq!(get(http_port, "/").status, 200);

    shell.ok("stop 512");
    assert_eq!(shell.ok("ring")["servers"][2]["up"], json!(false));
    shell.refuses("stop 512", "not running");
    shell.refuses("start 256", "already running");
    shell.ok("start 512");
    shell.ok("start 100");
    lab.wait_until_healthy(&[0, 100, 256, 512, 768]);

    shell.ok("quit");
    assert_eq!(shell.wait().status, Some(0));
    assert!(is_all_gone(&lab));
}

#[test]
fn nothing_is_left_however_it_ends() {
    for ending in [None, Some(Signal::SIGTERM), Some(Signal::SIGINT), Some(Signal::SIGHUP), Some(Signal::SIGKILL)] {
        let lab = Lab::default();
        let mut shell = up(&lab, "2").shell;
        shell.ok("ring");
        assert_eq!(servers_running(&lab), 2);
        match ending {
            Some(signal) => shell.signal(signal),
            None => shell.close_input(),
        }
        assert_eq!(shell.wait().status, (ending != Some(Signal::SIGKILL)).then_some(0), "{ending:?}");
        wait_until(&format!("nothing to be left after {ending:?}"), || is_all_gone(&lab));
    }
}

#[test]
fn nothing_is_left_if_it_is_killed_while_starting() {
    let lab = Lab::default();
    let shell = up(&lab, "64").shell;
    wait_until("some servers", || servers_running(&lab) >= 2);
    drop(shell);
    wait_until("nothing to be left", || is_all_gone(&lab) && TcpStream::connect(lab.address(0)).is_err());
}

#[test]
fn a_bad_size_or_a_taken_port_is_named() {
    let lab = Lab::default();
    lab.run("ringctl", &["up", "0"]).assert_failed("1..=64");
    let _bootstrap = lab.member(0, &[]);
    let port = lab.port(0).to_string();
    lab.run("ringctl", &["up", "--port", &port]).assert_failed(&format!("cannot listen on port {port}"));
}
