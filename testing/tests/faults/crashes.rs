//! Servers die or hang while the ring is in use.

use namering_testing::{Lab, Signal, wait_for, wait_until};

use crate::witness::{Witness, load, loaded_names, restart};

const FOUR: [u16; 4] = [0, 250, 500, 750];

#[test]
fn any_one_server_can_be_killed_or_paused_and_takes_its_arc_back() {
    let lab = Lab::default();
    let mut servers = lab.ring(FOUR).map(Some);
    let witness = Witness::start(&lab, &FOUR);
    for index in [2, 0] {
        servers[index] = None;
        witness.sees_every_arc_work();
        servers[index] = Some(restart(&lab, FOUR[index]));
        lab.wait_until_healthy(&FOUR);
    }
    let paused = servers[1].as_mut().unwrap();
    paused.ok("insert 200 old");
    paused.signal(Signal::SIGSTOP);
    witness.sees_every_arc_work();
    lab.client().ok("insert 200 new");
    // The question is waiting when the old leader wakes.
    paused.send("lookup 200");
    paused.signal(Signal::SIGCONT);
    assert_eq!(paused.reply()["value"], "new");
    lab.wait_until_healthy(&FOUR);
    witness.finish();
}

#[test]
fn a_hand_off_survives_the_death_of_its_giver_its_taker_or_the_directory() {
    let lab = Lab::default();
    let ids = [0, 100, 900, 800];
    let mut servers = Vec::from(lab.ring([0, 100, 900]));
    servers.push(lab.server(800, &["--json"]));
    load(&lab, &mut servers[0], 4000, 2000);
    servers[0].ok("delete name7");
    let (witness, mut observer) = (Witness::start(&lab, &ids[..3]), lab.client());
    for victim in [2, 3, 0] {
        for (command, members) in [("enter", &ids[..]), ("exit", &ids[..3])] {
            servers[3].send(command);
            wait_until("the hand-off to be under way or over", || {
                let ring = observer.ask("ring");
                let listed = ring["servers"].as_array().map_or(0, Vec::len);
                ring["hand_off"]["positions_moved"].as_u64() > Some(0)
                    || (ring["healthy"] == true && listed == members.len())
            });
            drop(servers.remove(victim));
            servers.insert(victim, restart(&lab, ids[victim]));
            if victim != 3 {
                servers[3].reply();
            }
            lab.wait_until_healthy(members);
        }
    }
    witness.finish();
    assert_eq!(loaded_names(&lab, &ids[..3]), 3999);
}

#[test]
fn between_two_servers_a_hand_off_finishes_when_the_dead_one_returns() {
    let lab = Lab::default();
    let [mut bootstrap] = lab.ring([0]);
    load(&lab, &mut bootstrap, 4000, 2000);
    let mut taker = lab.server(900, &["--json"]);
    taker.send("enter");
    wait_until("positions to have moved", || bootstrap.ask("ring")["servers"][1]["names"].as_u64() > Some(0));
    drop(taker);
    let _taker = restart(&lab, 900);
    assert_eq!(loaded_names(&lab, &[0, 900]), 4000);
}

#[test]
fn a_quick_rolling_restart_loses_nothing_and_copies_are_rebuilt_unasked() {
    let lab = Lab::default();
    let mut servers = Vec::from(lab.ring(FOUR));
    load(&lab, &mut servers[0], 2000, 10);
    for (index, id) in FOUR.into_iter().enumerate() {
        let old = servers.remove(index);
        old.signal(Signal::SIGTERM);
        assert_eq!(old.wait().status, Some(0));
        servers.insert(index, restart(&lab, id));
    }
    drop(servers.remove(1));
    wait_until("three copies of every arc without server 250", || {
        let ring = servers[0].ok("ring");
        let is_whole = |server: &serde_json::Value| server["copies"].as_array().unwrap().len() == 3;
        ring["healthy"] == false && ring["servers"].as_array().unwrap().iter().all(is_whole)
    });
    servers[0].ok("evict 250");
    lab.wait_until_healthy(&[0, 500, 750]);
    drop(servers.remove(1));
    assert_eq!(servers[0].ok("dump dump.jsonl")["names"], 2000);
}

#[test]
fn after_a_restart_or_without_a_majority_no_answer_is_empty_or_old() {
    let lab = Lab::default();
    let ids = [0, 300, 600];
    let mut servers = lab.ring(ids);
    for value in ["old", "new"] {
        servers[0].ok(&format!("insert 200 {value}"));
    }
    drop(servers);
    let mut servers = Vec::from(ids.map(|id| lab.server(id, &["--json"])));
    for id in ids {
        let mut client = lab.start("ringctl", &["--json", "--server", &lab.address(id)]);
        let first = wait_for("an answer", || Some(client.ask("lookup 200")).filter(|reply| reply["ok"] == true));
        assert_eq!(first["value"], "new");
    }
    servers.truncate(1);
    servers[0].refuses("lookup 200", "cannot answer");
    assert_eq!(servers[0].refuses("insert 200 newer", "cannot answer")["applied"], "no");
    lab.server(900, &["--json"]).refuses("enter", "");
    servers.push(restart(&lab, 600));
    assert_eq!(servers[0].ok("lookup 200")["value"], "new");
}
