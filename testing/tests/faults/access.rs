//! Who may connect, and who may read what is stored.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use namering_common::access;
use namering_common::frame::Channel;
use namering_common::link::{Greeter, Links};
use namering_common::message::{Hello, PROTOCOL_VERSION, Refusal};
use namering_testing::{Lab, wait_until};

const SERVER: [&str; 2] = ["--credentials", "ours/server.pem"];

fn lab_with_credentials() -> Lab {
    let lab = Lab::default();
    for folder in ["ours", "theirs"] {
        assert_eq!(lab.run("ringctl", &["credentials", folder]).status, Some(0));
    }
    lab
}

#[test]
fn a_ring_with_credentials_serves_their_holders_and_nobody_else() {
    let lab = lab_with_credentials();
    let mut servers = [0, 300, 600].map(|id| lab.member(id, &SERVER));
    wait_until("a healthy ring", || servers[0].ask("ring")["healthy"] == true);
    let mut client = lab.start("ringctl", &["--json", "--credentials", "ours/client.pem"]);
    assert_eq!(client.ok("insert 400 Okra")["server"], 600);

    lab.run("ringctl", &["lookup", "400"]).assert_failed("--credentials");
    lab.run("ringctl", &["--credentials", "theirs/client.pem", "lookup", "400"]).assert_failed("same ring");
    lab.server(900, &["--json", "--credentials", "theirs/server.pem"]).refuses("enter", "same ring");
    lab.server(900, &["--credentials", "ours/client.pem"]).wait().assert_failed("cannot act as a server's");
}

#[tokio::test]
async fn a_client_cannot_send_what_only_servers_may() {
    struct Anonymous;
    impl Greeter for Anonymous {
        fn hello(&self) -> Hello {
            Hello { protocol: PROTOCOL_VERSION, ring: None, card: None }
        }

        fn answered(&self, _: &str, answer: Result<Hello, Refusal>) -> Result<(), Refusal> {
            answer.map(drop)
        }
    }
    let lab = lab_with_credentials();
    let _bootstrap = lab.member(0, &SERVER);
    let host = access::host(Some(&lab.path("ours/client.pem")), false).unwrap();
    let reply = Links::new(host, Arc::new(Anonymous)).call::<()>(&lab.address(0), Channel::Server, &()).await;
    assert!(matches!(&reply, Err(Refusal::Denied(why)) if why.contains("cannot act as a server's")), "{reply:?}");
}

#[test]
fn keys_and_state_are_readable_by_their_owner_alone() {
    let lab = lab_with_credentials();
    lab.member(0, &SERVER).ok("insert 1 secret");
    for folder in ["ours", "namering-state/0"].map(|folder| lab.path(folder)) {
        for path in folder.read_dir().unwrap().map(|file| file.unwrap().path()).chain([folder]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
    lab.run("ringctl", &["credentials", "ours"]).assert_failed("exists");
    std::fs::set_permissions(lab.path("ours/server.pem"), PermissionsExt::from_mode(0o644)).unwrap();
    lab.server(0, &SERVER).wait().assert_failed("chmod 600");
}
