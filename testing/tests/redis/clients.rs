//! A stock client with its default options, plain and cluster.

use std::collections::BTreeSet;

use namering_testing::{Lab, wait_until};
use redis::cluster::ClusterClient;
use redis::{Commands, ConnectionLike};

use crate::{Member, ring};

const NAMES: [&str; 6] = ["0", "300", "1023", "apple", "pear", "quince"];

fn use_names(client: &mut impl ConnectionLike) {
    for name in NAMES {
        let () = client.set_ex(name, name.len(), 900).unwrap();
        assert_eq!(client.incr(name, 10), Ok(name.len() + 10));
    }
    assert_eq!(client.get("missing"), Ok(None::<String>));
    assert_eq!(client.mget(&NAMES), Ok(NAMES.map(|name| name.len() + 10).to_vec()));
}

#[test]
fn a_plain_client_sees_one_server_with_the_whole_ring() {
    let lab = Lab::default();
    let mut members = ring(&lab, [0, 500], &[]);
    for (member, protocol) in members.iter().zip([2, 3]) {
        let mut client = member.client(protocol);
        use_names(&mut client);
        let replies = redis::pipe().atomic().set("{a}1", 1).ignore().incr("{a}1", 1).del("{a}1").query(&mut client);
        assert_eq!(replies, Ok((2, 1)));
        let scanned: Result<BTreeSet<String>, _> = client.scan().unwrap().collect();
        assert_eq!(scanned, Ok(BTreeSet::from(NAMES.map(String::from))));
    }
    assert_eq!(members[0].program.ok("lookup pear")["value"], "14");
}

#[test]
fn a_cluster_client_reaches_each_owner_and_each_lists_its_own_names() {
    let lab = Lab::default();
    let members = ring(&lab, [0, 340, 680], &["--redis-cluster"]);
    wait_until("every server to know of the others", || members.iter().all(|member| slots(member).len() == 4));
    for protocol in [2, 3] {
        let mut client = ClusterClient::new([members[1].url(protocol)]).unwrap().get_connection().unwrap();
        use_names(&mut client);
        assert_eq!(redis::cluster::cluster_pipe().get("apple").get("pear").query(&mut client), Ok((15, 14)));
        assert_eq!(redis::cmd("DBSIZE").query(&mut client), Ok(NAMES.len()));
    }
    let listed = members.iter().flat_map(|member| member.client(2).keys::<_, Vec<String>>("*").unwrap());
    let mut listed: Vec<_> = listed.collect();
    listed.sort();
    assert_eq!(listed, ["0", "1023", "300", "apple", "pear", "quince"]);
    members[1].raw().says("KEYS [0-9]*|CLUSTER KEYSLOT 123456789|", "*1|$3|300|:12739|");
}

/// The first slot, the last slot and the port of each run.
fn slots(member: &Member) -> BTreeSet<(u16, u16, u16)> {
    let runs: Vec<Vec<redis::Value>> = redis::cmd("CLUSTER").arg("SLOTS").query(&mut member.client(2)).unwrap();
    let read = |run| {
        let (first, last, (_, port, _)): (_, _, (String, _, String)) =
            redis::from_redis_value(redis::Value::Array(run)).unwrap();
        (first, last, port)
    };
    runs.into_iter().map(read).collect()
}

#[test]
fn the_slots_follow_the_ring_and_pass_over_a_server_without_the_option() {
    let lab = Lab::default();
    let [first, mut second] = ring(&lab, [0, 600], &["--redis-cluster"]);
    let _plain = Member::start(&lab, 300, &[]);
    lab.wait_until_healthy(&[0, 300, 600]);
    assert_eq!(slots(&first), [(0, 15, first.port), (16, 9615, second.port), (9616, 16383, first.port)].into());
    let nodes: String = redis::cmd("CLUSTER").arg("NODES").query(&mut second.client(3)).unwrap();
    let own = nodes.lines().find(|line| line.contains(&format!(" 127.0.0.1:{}@0 myself,master ", second.port)));
    assert!(own.is_some_and(|line| line.ends_with(" connected 16-9615")), "{nodes}");
    second.raw().says("CLUSTER SHARDS|", "*2|*4|$5|slots|*4|:0|:15|:9616|:16383|$5|nodes|");

    second.program.ok("exit");
    wait_until("one server to have every slot", || slots(&first) == [(0, 16383, first.port)].into());
    second.raw().says("CLUSTER SLOTS|", "-CLUSTERDOWN|");
}
