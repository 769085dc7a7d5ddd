//! The ID that `ring` suggests, and name servers that take it.

use namering_testing::{Lab, Program, Signal, wait_until};

fn start_auto(lab: &Lab, port: u16, options: &[&str]) -> Program {
    let place = ["--id", "auto", "--port", &port.to_string(), "--bootstrap", &lab.address(0)];
    lab.start("nameserver", &[&place, options].concat())
}

#[test]
fn a_server_takes_the_id_that_halves_the_names_and_keeps_it() {
    let lab = Lab::default();
    lab.write("data.txt", (101..=120).map(|name| format!("{name} x\n")).collect::<String>());
    let mut bootstrap = lab.member(0, &["data.txt"]);
    wait_until("the suggestion", || bootstrap.ok("ring")["suggested_id"] == 110);

    let port = lab.free_port();
    let mut server = start_auto(&lab, port, &["--json"]);
    assert_eq!(server.ok("enter")["range"], "[1, 110]");
    let ring = lab.wait_until_healthy(&[0, 110]);
    assert_eq!([&ring["servers"][0]["names"], &ring["servers"][1]["names"]], [10, 10]);

    server.signal(Signal::SIGTERM);
    assert_eq!(server.wait().status, Some(0));
    drop(bootstrap);
    start_auto(&lab, port, &["--headless"]).wait_for_log("the range [1, 110]");
}

#[test]
fn servers_that_start_together_all_find_an_id() {
    let lab = Lab::default();
    let servers = [(); 3].map(|()| start_auto(&lab, lab.free_port(), &["--headless"]));
    let _bootstrap = lab.member(0, &[]);
    servers.iter().for_each(|server| server.wait_for_log("Entered the ring"));
    lab.wait_until_healthy(&[0, 256, 512, 768]);
}
