//! Disks that fill up or rot. A limit on the size of files stands in for a full disk.

use std::process::Command;

use namering_testing::{Lab, Program, Signal, wait_until};

use crate::witness::{load, loaded_names, restart};

const THREE: [u16; 3] = [0, 300, 600];

/// Restarts a member so that it gets an error, not a signal, at the limit.
fn limitable(lab: &Lab, id: u16) -> Program {
    let program = lab.command(if id == 0 { "bnserver" } else { "nameserver" }, &[]);
    let script = format!("trap '' XFSZ; exec \"$0\" {id}.txt --json");
    lab.start("/bin/sh", &["-c", &script, program.get_program().to_str().unwrap()])
}

fn limit_files(server: &Program, bytes: &str) {
    let arguments = [format!("--pid={}", server.id()), format!("--fsize={bytes}:")];
    assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_acknowledges_nothing_and_needs_only_space_to_recover() {
    let lab = Lab::default();
    drop(lab.ring(THREE));
    let servers = THREE.map(|id| limitable(&lab, id));
    lab.wait_until_healthy(&THREE);
    let mut client = lab.client();
    // All in the arc of server 300, which leads it.
    let tag = (0..).find(|tag| client.ok(&format!("lookup {{{tag}}}"))["server"] == 300).unwrap();
    let (value, mut acknowledged) = ("v".repeat(500_000), Vec::new());
    let mut insert = |client: &mut Program| {
        let name = format!("{{{tag}}}{}", acknowledged.len());
        let reply = client.ask(&format!("insert {name} {value}"));
        acknowledged.extend((reply["ok"] == true).then_some(name));
        reply
    };

    // The first limit stops an append. The second lets log segments through and stops a snapshot.
    for (round, limit) in [(1, "1000000"), (2, "10000000")] {
        limit_files(&servers[1], limit);
        while servers[1].log().matches("the storage failed").count() < round {
            assert_eq!(insert(&mut client)["ok"], true);
        }
        assert_ne!(insert(&mut client)["server"], 300);
        limit_files(&servers[1], "unlimited");
        lab.wait_until_healthy(&THREE);
    }
    servers.iter().for_each(|server| limit_files(server, "100000"));
    let refused = insert(&mut client);
    assert!(refused["error"].as_str().is_some_and(|error| error.contains("storage")), "{refused}");

    drop(servers);
    let _servers = THREE.map(|id| lab.server(id, &["--json"]));
    lab.wait_until_healthy(&THREE);
    for name in acknowledged {
        assert!(client.ok(&format!("lookup {name}"))["value"] == *value, "{name} was lost");
    }
}

#[test]
fn a_damaged_log_stops_its_server_which_is_then_copied_anew() {
    let lab = Lab::default();
    let [mut bootstrap, damaged, _third] = lab.ring(THREE);
    load(&lab, &mut bootstrap, 500, 100);
    damaged.signal(Signal::SIGTERM);
    damaged.wait();
    let files = std::fs::read_dir(lab.path("namering-state/300")).unwrap().map(|file| file.unwrap().path());
    let log = files.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&log).unwrap();
    bytes[2000] ^= 1;
    std::fs::write(&log, bytes).unwrap();
    lab.server(300, &["--headless"]).wait().assert_failed("is damaged");
    let _copied = lab.member(300, &["--fresh"]);
    assert_eq!(loaded_names(&lab, &THREE), 500);
    drop(bootstrap);
    let mut bootstrap = restart(&lab, 0);
    wait_until("a healthy ring", || bootstrap.ask("ring")["healthy"] == true);
}

#[test]
#[cfg(target_os = "linux")]
fn a_spare_replaces_a_server_whose_storage_failed_until_it_recovers() {
    const FOUR: [u16; 4] = [0, 250, 500, 750];
    let lab = Lab::default();
    let [mut bootstrap, failing, _third, _fourth] = lab.ring(FOUR);
    drop(failing);
    let failing = limitable(&lab, 250);
    lab.wait_until_healthy(&FOUR);
    limit_files(&failing, "100000");
    let insert = format!("insert 100 {}", "v".repeat(200_000));
    wait_until("the insert", || bootstrap.ask(&insert)["ok"] == true);
    failing.wait_for_log("the storage failed");
    wait_until("a spare copy", || bootstrap.ok("ring")["servers"][1]["copies"] == serde_json::json!([500, 750, 0]));
    let _entrant = lab.member(100, &[]);
    limit_files(&failing, "unlimited");
    lab.wait_until_healthy(&[0, 100, 250, 500, 750]);
}
