//! Exits and evictions while other servers are down too.

use namering_testing::{Lab, Program, Signal, wait_for, wait_until};

use crate::witness::load;

const THREE: [u16; 3] = [0, 300, 600];

#[test]
fn a_forced_eviction_spares_the_arcs_that_may_regain_their_majority() {
    let lab = Lab::default();
    let [mut bootstrap, others @ ..] = lab.ring([0, 200, 400, 600, 800]);
    let names = [100, 300, 500, 700, 900];
    for name in names {
        bootstrap.ok(&format!("insert {name} kept"));
    }
    drop(others);
    bootstrap.refuses("evict 800", "servers 200, 400, 600, 800 are down");
    let losses = bootstrap.ok("evict 800 --force")["losses"].to_string();
    assert!(!losses.contains("The arc"), "{losses}");
    let _returned = [200, 400, 600].map(|id| lab.server(id, &["--json"]));
    lab.wait_until_healthy(&[0, 200, 400, 600]);
    for name in names {
        assert_eq!(bootstrap.ok(&format!("lookup {name}"))["value"], "kept");
    }
}

#[test]
fn dead_servers_are_evicted_in_turn_even_if_an_arc_has_no_copy_left() {
    let lab = Lab::default();
    let [mut bootstrap, others @ ..] = lab.ring([0, 250, 500, 750]);
    bootstrap.ok("insert 900 kept");
    // It held every arc while the ring was small, and keeps the directory and three arcs.
    wait_until("the bootstrap to drop its copy of [1, 250]", || {
        let files = lab.path("namering-state/0").read_dir().unwrap().flatten();
        files.filter(|file| file.file_name().to_string_lossy().ends_with(".log")).count() == 4
    });
    drop(others);
    let losses = [250, 500, 750].map(|id| bootstrap.ok(&format!("evict {id} --force"))["losses"].to_string());
    assert!(!losses[0].contains("The arc") && losses[1].contains("[1, 250] had no current copy"), "{losses:?}");
    lab.wait_until_healthy(&[0]);
    assert_eq!(bootstrap.ok("lookup 900")["value"], "kept");
    bootstrap.ok("insert 100 new");
}

#[test]
fn the_last_live_server_cannot_exit() {
    let lab = Lab::default();
    let [bootstrap, mut last] = lab.ring([0, 300]);
    drop(bootstrap);
    last.ok("evict 0 --force");
    assert_eq!(last.refuses("exit", "the last one")["applied"], "no");
    last.ok("insert 900 served");
}

/// A ring of three in which server 600 has begun an exit that waits for server 300, which is dead.
fn stalled_exit(lab: &Lab) -> [Program; 2] {
    let [mut bootstrap, stayer, mut leaver] = lab.ring(THREE);
    // An exit is admitted only while the stayer answers, so it must take long enough to be interrupted.
    load(lab, &mut bootstrap, 8000, 2000);
    lab.wait_until_healthy(&THREE);
    let refused = wait_for("an exit that is interrupted", || {
        leaver.send("exit");
        wait_until("the exit to start", || {
            let ring = bootstrap.ok("ring");
            !ring["hand_off"].is_null() || ring["servers"][2].is_null()
        });
        stayer.signal(Signal::SIGSTOP);
        let reply = leaver.reply();
        if reply["ok"] == false {
            return Some(reply);
        }
        stayer.signal(Signal::SIGCONT);
        leaver.ok("enter");
        lab.wait_until_healthy(&THREE);
        None
    });
    assert!(refused["error"].as_str().is_some_and(|error| error.contains("server 300 is down")), "{refused}");
    assert_eq!(refused["applied"], "unknown");
    [bootstrap, leaver]
}

#[test]
fn an_exit_names_the_dead_server_that_it_waits_for_and_quit_still_ends() {
    let lab = Lab::default();
    let [_bootstrap, mut leaver] = stalled_exit(&lab);
    leaver.refuses("quit", "server 300 is down");
    assert!(leaver.wait().status.is_some());
}

#[test]
fn a_server_that_is_evicted_during_its_exit_never_lets_itself_back_in() {
    let lab = Lab::default();
    let [mut bootstrap, leaver] = stalled_exit(&lab);
    drop(leaver);
    bootstrap.ok("evict 600 --force");
    let _stayer = lab.server(300, &["--json"]);
    lab.wait_until_healthy(&[0, 300]);
    lab.server(600, &["--headless"]).wait().assert_failed("removed");
}
