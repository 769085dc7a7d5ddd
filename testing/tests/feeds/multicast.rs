//! The multicast group: its programs, and many participants in this process.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use namering_common::host::TcpHost;
use namering_multicast::config::ParticipantConfig;
use namering_multicast::participant::Participant;
use namering_testing::{Lab, Program, Signal, wait_until};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The lab's ports are by server, and no server has this ID.
const COORDINATOR: u16 = 2000;

fn coordinator(lab: &Lab, threshold: u64, arguments: &[&str]) -> Program {
    lab.write("group.txt", format!("{}\r\n{threshold}", lab.port(COORDINATOR)));
    let coordinator = lab.start("coordinator", &[&["group.txt"], arguments].concat());
    coordinator.wait_for_log("The coordinator is at");
    coordinator
}

/// It logs to `name`.
fn participant(lab: &Lab, id: u64, name: &str, arguments: &[&str]) -> Program {
    let config = format!("{name}.txt");
    lab.write(&config, format!("{id}\n{name}\nlocalhost {}\n", lab.port(COORDINATOR)));
    lab.start("participant", &[&[config.as_str(), "--json"], arguments].concat())
}

fn member(lab: &Lab, id: u64, name: &str) -> Program {
    let mut member = participant(lab, id, name, &[]);
    member.ok("register 0");
    member
}

/// The log once it has `count` lines.
fn log(lab: &Lab, name: &str, count: usize) -> Vec<String> {
    let text = || std::fs::read_to_string(lab.path(name)).unwrap();
    wait_until(&format!("{count} lines in {name}"), || text().matches('\n').count() >= count);
    text().lines().map(String::from).collect()
}

#[test]
fn a_member_that_comes_back_gets_what_is_within_the_threshold_and_nothing_older() {
    let lab = Lab::default();
    let first = coordinator(&lab, 3600, &[]);
    let (mut ann, mut bob) = (member(&lab, 1, "ann"), participant(&lab, 2, "bob", &[]));
    let port = lab.free_port();
    bob.ok(&format!("register {port}"));
    ann.ok("msend live");
    bob.ok("disconnect");
    assert_eq!(std::fs::read_to_string(lab.path("bob")).unwrap(), "live\n");
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    ann.ok("msend recent");
    bob.ok("reconnect 0");
    bob.ok("disconnect");
    ann.ok("msend old");
    let sent = Instant::now();
    log(&lab, "ann", 3);

    drop(first);
    let _second = coordinator(&lab, 1, &[]);
    wait_until("the message to grow old", || sent.elapsed() > Duration::from_millis(1100));
    bob.ok("reconnect 0");
    bob.ok("deregister");
    ann.ok("disconnect");
    ann.ok("reconnect 0");
    ann.ok("msend unseen");
    bob.ok("register 0");
    bob.ok("msend back");
    assert_eq!(log(&lab, "bob", 3), ["live", "recent", "back"]);
    assert_eq!(log(&lab, "ann", 5), ["live", "recent", "old", "unseen", "back"]);
}

#[test]
fn a_burst_is_logged_once_in_one_order_though_a_member_and_the_coordinator_die() {
    const EACH: usize = 100;
    let lab = Lab::default();
    let first = coordinator(&lab, 3600, &[]);
    let mut senders = [member(&lab, 1, "ann"), member(&lab, 2, "bob")];
    let (mortal, hung) = (member(&lab, 3, "cat"), member(&lab, 4, "dan"));
    hung.signal(Signal::SIGSTOP);
    for (sender, name) in senders.iter_mut().zip(["a", "b"]) {
        (0..EACH).for_each(|number| sender.send(&format!("msend {name} {number:03}")));
    }
    log(&lab, "cat", 20);
    drop(mortal);
    assert!(senders.iter_mut().all(|sender| (0..EACH).all(|_| sender.reply()["ok"] == true)));

    drop(first);
    let _second = coordinator(&lab, 3600, &[]);
    hung.signal(Signal::SIGCONT);
    let mut mortal = participant(&lab, 3, "cat", &[]);
    mortal.ok("reconnect 0");
    mortal.ok("msend end");
    let order = log(&lab, "ann", 2 * EACH + 1);
    for name in ['a', 'b'] {
        let own = order.iter().filter(|line| line.starts_with(name)).cloned();
        assert!(own.eq((0..EACH).map(|number| format!("{name} {number:03}"))));
    }
    for name in ["bob", "cat", "dan"] {
        assert_eq!(log(&lab, name, order.len()), order, "{name}");
    }
}

#[test]
fn each_mistake_gets_its_own_error() {
    let lab = Lab::default();
    let mut ann = participant(&lab, 1, "ann", &[]);
    ann.refuses("register 0", "cannot reach the coordinator");
    let _coordinator = coordinator(&lab, 60, &[]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (command, cause) in [
        ("msend hello", "not online"),
        ("disconnect", "not online"),
        ("reconnect 0", "not registered"),
        ("deregister", "not registered"),
        ("register 70000", "not a port"),
        (&format!("register {}", taken.local_addr().unwrap().port()), "in use"),
    ] {
        assert_eq!(ann.refuses(command, cause)["applied"], "no");
    }
    ann.ok("register 0");
    ann.refuses("reconnect 0", "already online");
    ann.refuses(&format!("msend {}", "x".repeat((1 << 20) + 1)), "1 MiB");
    participant(&lab, 1, "ann", &[]).refuses("register 0", "ID 1 is taken");
    let mut twin = participant(&lab, 1, "twin", &[]);
    for command in ["register 0", "reconnect 0", "deregister"] {
        twin.refuses(command, "which is online");
    }
    ann.ok("disconnect");
    twin.refuses("register 0", "that is offline");

    lab.write("bad.txt", "0\n-5\n");
    lab.run("coordinator", &["bad.txt"]).assert_failed("bad.txt, line 2: the threshold");
    lab.run("participant", &["bad.txt"]).assert_failed("coordinatorIp is missing");
    lab.run("coordinator", &["group.txt"]).assert_failed("cannot listen");
}

#[test]
fn a_group_on_a_ring_with_credentials_admits_only_their_holders() {
    let lab = Lab::default();
    assert_eq!(lab.run("ringctl", &["credentials", "keys"]).status, Some(0));
    let [server, client] = ["keys/server.pem", "keys/client.pem"].map(|file| ["--credentials", file]);
    let mut ring = lab.member(0, &server);
    let _coordinator = coordinator(&lab, 60, &[&server[..], &["--server", &lab.address(0)]].concat());
    participant(&lab, 2, "stranger", &[]).refuses("register 0", "--credentials");
    let mut ann = participant(&lab, 1, "ann", &client);
    ann.ok("register 0");
    ring.ok("publish multicast from the ring");
    ann.send("msend goodbye");
    ann.close_input();
    assert_eq!(ann.wait().status, Some(0));
    assert_eq!(std::fs::read_to_string(lab.path("ann")).unwrap(), "from the ring\ngoodbye\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_members_log_the_same_messages() {
    // The members share this process, so they need more than the usual 1024 open files.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let lab = Lab::default();
    let _coordinator = coordinator(&lab, 3600, &[]);
    let mut members = Vec::new();
    for id in 0..200 {
        let (log, coordinator) = (lab.path(&format!("{id}.log")), lab.address(COORDINATOR).parse().unwrap());
        let mut member =
            Participant::new(ParticipantConfig { id, log, coordinator }, Arc::new(TcpHost), Arc::new(TcpHost));
        member.register(0).await.unwrap();
        members.push(member);
    }
    let sends = members.iter_mut().enumerate().map(|(id, member)| member.send(format!("from {id}").into()));
    let sequences = try_join_all(sends).await.unwrap();
    let mut order = vec![String::new(); 200];
    (0..200).for_each(|id| order[sequences[id] as usize - 1] = format!("from {id}"));
    (0..200).for_each(|id| assert_eq!(log(&lab, &format!("{id}.log"), 200), order));
}
