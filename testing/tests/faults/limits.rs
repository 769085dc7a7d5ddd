//! The memory limit.

use namering_testing::{Lab, wait_until};

use crate::witness::load;

#[test]
fn at_the_memory_limit_inserts_are_refused_while_lookups_and_deletes_work() {
    let lab = Lab::default();
    // Only a follower of the arc is short of memory.
    let [mut bootstrap, _second] = lab.ring([0, 300]);
    let _small = lab.member(301, &["--max-memory", "1MiB"]);
    let value = "v".repeat(600_000);
    for name in [900, 901] {
        bootstrap.ok(&format!("insert {name} {value}"));
    }
    let mut next = 0;
    wait_until("an insert to be refused", || {
        next += 1;
        bootstrap.ask(&format!("insert {{900}}{next} small"))["ok"] == false
    });
    wait_until("every leader to know", || {
        let refused = bootstrap.ask("insert 902 small")["ok"] == false;
        bootstrap.ok("delete 902");
        refused
    });
    assert_eq!(bootstrap.refuses("insert 902 small", "memory limit")["applied"], "no");
    assert!(bootstrap.ok("lookup 900")["value"] == *value);
    assert_eq!(bootstrap.ok("delete 900")["deleted"], true);
    wait_until("inserts to work again", || bootstrap.ask("insert 902 small")["ok"] == true);
}

#[test]
fn an_entry_that_would_not_fit_is_refused_before_it_starts() {
    let lab = Lab::default();
    let [mut bootstrap] = lab.ring([0]);
    load(&lab, &mut bootstrap, 2000, 1000);
    lab.server(512, &["--json", "--max-memory", "1MiB"]).refuses("enter", "would not fit");
    assert_eq!(bootstrap.ok("ring")["servers"].as_array().unwrap().len(), 1);
}

#[test]
fn a_close_down_that_would_not_fit_is_refused() {
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &["--max-memory", "1MiB"]);
    // The bootstrap keeps no copy of the arc of server 700.
    let _others = [700, 701, 702].map(|id| lab.member(id, &[]));
    lab.wait_until_healthy(&[0, 700, 701, 702]);
    for name in 1..=3 {
        bootstrap.ok(&format!("insert {name} {}", "v".repeat(600_000)));
    }
    bootstrap.refuses("exit", "would not fit");
    lab.wait_until_healthy(&[0, 700, 701, 702]);
}

#[test]
fn deleting_small_names_makes_room_although_inserts_keep_being_tried() {
    let lab = Lab::default();
    let mut bootstrap = lab.member(0, &["--max-memory", "1MiB"]);
    let (value, mut count) = ("v".repeat(400), 2200);
    lab.write("names.txt", (0..count).map(|number| format!("{{one}}{number:05} {value}\n")).collect::<String>());
    bootstrap.ok("load names.txt");
    while bootstrap.ask(&format!("insert {{one}}{count:05} {value}"))["ok"] == true {
        count += 1;
    }
    let deletes: Vec<_> = (0..count).step_by(2).map(|number| format!("delete {{one}}{number:05}")).collect();
    bootstrap.ok(&format!("batch {}", deletes.join("; ")));
    wait_until("inserts to work again", || bootstrap.ask("insert 902 small")["ok"] == true);
}
