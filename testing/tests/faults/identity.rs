//! Servers come back removed, wiped, restored from an older copy, at other addresses, or from another ring.

use std::fs;

use namering_testing::{Lab, Program, Signal, wait_until};

use crate::witness::restart;

const THREE: [u16; 3] = [0, 300, 600];

fn state(lab: &Lab, id: u16) -> std::path::PathBuf {
    lab.path(&format!("namering-state/{id}"))
}

fn stop(server: Program) {
    server.signal(Signal::SIGTERM);
    assert_eq!(server.wait().status, Some(0));
}

#[test]
fn an_evicted_server_never_lets_itself_back_in() {
    let lab = Lab::default();
    let [mut bootstrap, _second, mut evicted, _fourth] = lab.ring([0, 250, 500, 750]);
    bootstrap.ok("insert 400 old");
    bootstrap.refuses("evict 500 --force", "still answers");
    evicted.signal(Signal::SIGSTOP);
    bootstrap.ok("evict 500");
    lab.wait_until_healthy(&[0, 250, 750]);
    bootstrap.ok("insert 400 new");
    evicted.send("lookup 400");
    evicted.signal(Signal::SIGCONT);
    assert_ne!(evicted.reply()["value"], "old");
    evicted.wait_for_log("removed");
    drop(evicted);
    lab.server(500, &["--headless"]).wait().assert_failed("removed");
    lab.wait_until_healthy(&[0, 250, 750]);
}

#[test]
fn a_wiped_server_cannot_help_erase_a_write_and_rejoins_as_new() {
    let lab = Lab::default();
    let [mut a, b, c] = lab.ring(THREE);
    drop(c);
    a.ok("insert 200 kept");
    drop((a, b));
    fs::remove_dir_all(state(&lab, 300)).unwrap();
    let mut c = restart(&lab, 600);
    let mut b = lab.server(300, &["--json", "--join", &lab.address(600)]);
    b.refuses("enter", "");
    c.refuses("lookup 200", "cannot answer");
    let _a = restart(&lab, 0);
    b.ok("enter");
    lab.wait_until_healthy(&THREE);
    assert_eq!(b.ok("lookup 200")["value"], "kept");
}

#[test]
fn an_older_copy_of_a_disk_stops_and_names_the_remedy() {
    let lab = Lab::default();
    let [mut a, b, _c] = lab.ring(THREE);
    stop(b);
    let copy = lab.path("copy");
    fs::create_dir(&copy).unwrap();
    for file in fs::read_dir(state(&lab, 300)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.join(file.file_name())).unwrap();
    }
    let b = restart(&lab, 300);
    lab.wait_until_healthy(&THREE);
    a.ok("insert 200 kept");
    stop(b);
    fs::remove_dir_all(state(&lab, 300)).unwrap();
    fs::rename(copy, state(&lab, 300)).unwrap();
    lab.server(300, &["--headless"]).wait().assert_failed("older copy");
    let mut b = lab.member(300, &["--fresh"]);
    lab.wait_until_healthy(&THREE);
    assert_eq!(b.ok("lookup 200")["value"], "kept");
}

#[test]
fn a_wiped_bootstrap_and_its_old_ring_both_report_the_remedy_and_it_works() {
    let lab = Lab::default();
    let [mut bootstrap, b, _c] = lab.ring(THREE);
    bootstrap.ok("insert 900 kept");
    drop(bootstrap);
    let mut stranger = lab.member(0, &["--fresh"]);
    for server in [&stranger, &b] {
        server.wait_for_log("--fresh --join");
    }
    assert!(stranger.ok("lookup 900")["value"].is_null());
    drop(stranger);
    let mut bootstrap = lab.member(0, &["--fresh", "--join", &lab.address(300)]);
    lab.wait_until_healthy(&THREE);
    assert_eq!(bootstrap.ok("lookup 900")["value"], "kept");
}

#[test]
fn a_forced_eviction_rebuilds_what_lost_its_majority_and_says_what_may_be_lost() {
    let lab = Lab::default();
    let [mut a, b, mut c] = lab.ring(THREE);
    for name in [100, 400, 900] {
        a.ok(&format!("insert {name} kept"));
    }
    lab.wait_until_healthy(&THREE);
    drop((a, b));
    c.refuses("evict 0", "--force");
    assert!(c.ok("evict 0 --force").to_string().contains("lost"));
    c.ok("evict 300 --force");
    let mut bootstrap = lab.member(0, &["--fresh", "--join", &lab.address(600)]);
    lab.wait_until_healthy(&[0, 600]);
    for name in [100, 400, 900] {
        assert_eq!(bootstrap.ok(&format!("lookup {name}"))["value"], "kept");
    }
}

#[test]
fn every_server_may_come_back_at_another_address() {
    let lab = Lab::default();
    lab.ring(THREE)[0].ok("insert 200 kept");
    let ports = THREE.map(|_| lab.free_port().to_string());
    let contact = format!("127.0.0.1:{}", ports[0]);
    let mut bootstrap = lab.server(0, &["--json", "--port", &ports[0]]);
    let _others =
        [1, 2].map(|index| lab.server(THREE[index], &["--json", "--port", &ports[index], "--join", &contact]));
    wait_until("a healthy ring", || bootstrap.ask("ring")["healthy"] == true);
    let found = lab.start("ringctl", &["--json", "--server", &contact]).ok("lookup 200");
    assert_eq!((&found["value"], &found["server"]), (&"kept".into(), &300.into()));
}

#[test]
fn two_rings_do_not_merge_through_a_reused_address() {
    let (x, y) = (Lab::default(), Lab::default());
    let [mut x0, _x300, x600] = x.ring(THREE);
    let [mut y0, _y300] = y.ring([0, 300]);
    drop(x600);
    let y600 = y.member(600, &["--port", &x.port(600).to_string()]);
    x0.ok("insert 500 x");
    y0.ok("insert 500 y");
    y600.wait_for_log("it is in ring");
    let refusal = y600.log().lines().find(|line| line.contains("it is in ring")).unwrap().to_owned();
    assert_eq!(refusal.split([' ', ',', '.']).filter(|word| word.len() == 16).count(), 2, "{refusal}");
    assert_eq!((&x0.ok("lookup 500")["value"], &y0.ok("lookup 500")["value"]), (&"x".into(), &"y".into()));
    assert_eq!(x0.ok("ring")["servers"][2]["up"], false);
    wait_until("ring y to be healthy", || y0.ok("ring")["healthy"] == true);
}
