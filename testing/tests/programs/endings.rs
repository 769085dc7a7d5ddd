//! Each way in which a server ends, and what its next start finds.

use namering_testing::{Lab, Program, Signal};
use serde_json::Value;

const NAMES: [u16; 4] = [0, 200, 500, 1023];

fn insert_names(shell: &mut Program) {
    for name in NAMES {
        shell.ok(&format!("insert {name} value {name}"));
    }
}

#[track_caller]
fn assert_names_are_served(shell: &mut Program) {
    for name in NAMES {
        assert_eq!(shell.ok(&format!("lookup {name}"))["value"], format!("value {name}"));
    }
}

#[test]
fn a_close_down_ends_every_server_and_leaves_all_names_with_the_bootstrap() {
    let lab = Lab::default();
    let [mut bootstrap, with_shell] = lab.ring([0, 300]);
    let headless = lab.server(600, &["--headless"]);
    lab.wait_until_healthy(&[0, 300, 600]);
    insert_names(&mut bootstrap);
    bootstrap.ok("exit");
    for server in [bootstrap, with_shell, headless] {
        assert_eq!(server.wait().status, Some(0));
    }
    assert_names_are_served(&mut lab.member(0, &[]));
    lab.server(300, &["--json"]).refuses("lookup 1", "`enter`");
}

#[test]
fn a_name_server_hands_its_arc_over_however_its_shell_ends() {
    let endings: [fn(&mut Program); 4] = [
        |server| server.send("quit"),
        |server| server.send("exit\nexit"),
        Program::close_input,
        |server| server.signal(Signal::SIGHUP),
    ];
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &[]);
    insert_names(&mut bootstrap);
    for end in endings {
        let mut server = lab.member(600, &[]);
        end(&mut server);
        assert_eq!(server.wait().status, Some(0));
        lab.wait_until_healthy(&[0]);
        assert_names_are_served(&mut bootstrap);
    }
}

#[test]
fn a_server_that_is_told_to_stop_keeps_its_place() {
    let lab = Lab::default();
    let [mut bootstrap, first, second] = lab.ring([0, 300, 600]);
    insert_names(&mut bootstrap);
    first.signal(Signal::SIGTERM);
    second.signal(Signal::SIGINT);
    bootstrap.close_input();
    for server in [bootstrap, first, second] {
        assert_eq!(server.wait().status, Some(0));
    }
    let [_bootstrap, mut first, _second] = [0, 300, 600].map(|id| lab.server(id, &["--json"]));
    lab.wait_until_healthy(&[0, 300, 600]);
    assert_names_are_served(&mut first);
    assert!(first.log().contains("the range [1, 300] in a ring of 3 servers"));
}

#[test]
fn a_server_that_cannot_resume_alone_says_whom_it_waits_for_and_keeps_its_shell() {
    let lab = Lab::default();
    let mut servers = lab.ring([0, 300, 600]);
    insert_names(&mut servers[0]);
    drop(servers);
    let mut bootstrap = lab.server(0, &["--json"]);
    bootstrap.ok("help");
    let log = bootstrap.log();
    assert!(log.lines().any(|line| line.contains("not ready") && line.contains("300")), "{log}");
    assert_eq!(bootstrap.ask("lookup 200")["ok"], false);
    let _others = [300, 600].map(|id| lab.server(id, &["--headless"]));
    lab.wait_until_healthy(&[0, 300, 600]);
    assert_names_are_served(&mut bootstrap);
}

#[test]
fn a_headless_name_server_waits_for_a_bootstrap_that_starts_later() {
    let lab = Lab::default();
    let server = lab.server(300, &["--headless"]);
    server.wait_for_log(&lab.address(0));
    let _bootstrap = lab.server(0, &["--headless"]);
    assert_eq!(lab.wait_until_healthy(&[0, 300])["servers"][1]["range"], "[1, 300]");
}

#[test]
fn a_fresh_start_keeps_the_old_state_beside_the_new() {
    let lab = Lab::default();
    insert_names(&mut lab.member(0, &[]));
    let mut fresh = lab.member(0, &["--fresh"]);
    assert_eq!(fresh.ok("lookup 200")["value"], Value::Null);
    let log = fresh.log();
    let old = log.lines().find_map(|line| line.strip_prefix("The old state is now in ")).unwrap();
    drop(fresh);
    assert_names_are_served(&mut lab.member(0, &["--state", old.trim_end_matches('.')]));
}
