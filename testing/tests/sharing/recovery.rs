//! Sites converge after messages, files or the ring itself have been lost.

use std::fs;

use namering_testing::wait_until;

use crate::site::{CABS, Ring, export, import};

#[test]
fn sites_converge_after_retention_has_passed() {
    let ring = Ring::new();
    ring.shorten_retention("fleet/cabs", "1KiB");
    let (mut fleet, mut desk) = ring.fleet_and_desk();
    let witness = ring.desk("witness");
    desk.run("update cabs set note = 'kept'");
    desk.stop();
    for first in [100, 200] {
        fleet.run(&format!(
            "with recursive n(id) as (select {first} union all select id + 1 from n limit 100)
             insert into cabs(id, area) select id, 'new' from n; delete from cabs where id = 2"
        ));
        witness.holds("select count(*) from cabs", &[(first + 1).to_string()]);
    }
    desk.start();
    desk.holds(CABS, &fleet.rows(CABS));

    // The second edit pushes the first out of the inbox.
    ring.wait_until_quiet();
    fleet.stop();
    ring.send_to_fleet(&desk, "update cabs set customer = 'small' where id = 1");
    ring.send_to_fleet(&witness, "update cabs set customer = 'large' where id > 1");
    fleet.start();
    for site in [&fleet, &witness, &desk] {
        site.holds("select customer, count(*) from cabs group by 1", &["small 1", "large 200"]);
    }
    desk.holds("select id from cabs where note = 'kept'", &["1"]);
    desk.has_conflicts("id", &[]);
}

#[test]
fn a_refusal_from_further_up_outlasts_retention_and_kills_and_is_kept_once() {
    let ring = Ring::new();
    ring.shorten_retention("desk/cabs", "1KiB");
    let (mut fleet, mut desk) = ring.fleet_and_desk();
    desk.stop();
    desk.configure(&(import("fleet/cabs", "cabs", "id area", "customer") + &export("cabs", "id", "customer")));
    desk.start();
    let mut booth =
        ring.site("booth", "create table t(id, customer)", &import("desk/cabs", "t", "id", "customer")).started();
    booth.holds("select * from t", &["1 -", "2 -"]);
    fleet.stop();
    fleet.run("update cabs set customer = 'first' where id = 2");
    booth.run("update t set customer = 'far' where id = 2");
    desk.holds(CABS, &["1 north -", "2 south far"]);
    wait_until("the verdict", || booth.waiting_edits() == 0);
    booth.kill();
    fleet.start();
    let refused = ["update far another edit of the row came first"];
    desk.has_conflicts("customer", &refused);
    fleet.run("update cabs set customer = hex(zeroblob(2000)) where id = 1");
    desk.holds("select length(customer) from cabs", &["4000", "5"]);
    ring.wait_until_quiet();
    desk.kill();
    desk.start();
    for _ in 0..2 {
        booth.start();
        booth.holds("select length(customer) from t", &["4000", "5"]);
        desk.holds("select count(*) from \"_namering/desk/notices\"", &["0"]);
        ring.wait_until_quiet();
        booth.has_conflicts("customer", &refused);
        booth.kill();
    }
}

#[test]
fn batches_of_edits_keep_their_order_when_the_first_is_lost() {
    let ring = Ring::new();
    ring.shorten_retention("fleet/cabs", "1KiB");
    let (mut fleet, mut desk) = ring.fleet_and_desk();
    fleet.stop();
    for count in 1..=3 {
        let edit = format!("update cabs set customer = '{count}' || hex(zeroblob(1000)) where id = 1");
        if count < 3 { ring.send_to_fleet(&desk, &edit) } else { desk.run(&edit) }
    }
    desk.has_captured("cabs");
    fleet.start();
    desk.kill();
    desk.start();
    fleet.holds("select substr(customer, 1, 2) from cabs", &["30", "-"]);
    wait_until("the verdicts", || desk.waiting_edits() == 0);
    desk.has_conflicts("id", &[]);
}

#[test]
fn importers_follow_a_provider_back_to_its_backup() {
    let ring = Ring::new();
    let (fleet, desk) = ring.fleet_and_desk();
    let backup = ring.lab.path("backup.db");
    fleet.connect().execute("vacuum into ?", [backup.to_str()]).unwrap();
    fleet.run("delete from cabs where id = 1; insert into cabs(id, area) values (3, 'east')");
    desk.holds(CABS, &["2 south -", "3 east -"]);
    ring.wait_until_quiet();
    fs::rename(backup, ring.lab.path("fleet.db")).unwrap();
    desk.holds(CABS, &["1 north -", "2 south -"]);
    desk.run("update cabs set customer = 'after' where id = 1");
    fleet.holds(CABS, &["1 north after", "2 south -"]);
}

#[test]
fn running_sites_carry_on_when_their_topics_go_or_the_ring_restarts() {
    let mut ring = Ring::new();
    let server = ring.server.take();
    let (fleet, desk) = ring.fleet_and_desk();
    for topic in ["feed", "inbox"] {
        ring.lab.client().ok(&format!("remove_topic share/fleet/cabs/{topic}"));
    }
    fleet.run("update cabs set area = 'east' where id = 1");
    desk.holds(CABS, &["1 east -", "2 south -"]);
    drop(server);
    desk.run("update cabs set customer = 'meanwhile' where id = 2");
    let _server = ring.lab.member(0, &[]);
    fleet.holds(CABS, &["1 east -", "2 south meanwhile"]);
}

#[test]
fn changed_site_files_keep_the_rows_that_both_have() {
    let ring = Ring::new();
    let (mut fleet, mut desk) = ring.fleet_and_desk();
    desk.run("update cabs set note = 'kept'; alter table cabs add column driver");
    fleet.stop();
    fleet.configure(&(export("cabs", "id area driver", "customer") + "where = 'id = 1'"));
    fleet.start();
    desk.holds("select id from cabs", &["1"]);
    desk.stop();
    desk.configure(&import("fleet/cabs", "cabs", "id driver", "customer"));
    desk.start();
    desk.holds("select * from cabs", &["1 north - kept private-1"]);
    desk.has_conflicts("id", &[]);
}
