//! The port while servers enter, exit and fail.

use std::collections::BTreeSet;

use namering_testing::{Lab, Signal, wait_for};

use crate::{Member, ring};

fn page(member: &Member, cursor: u64) -> redis::RedisResult<(u64, Vec<String>)> {
    redis::cmd("SCAN").arg(cursor).arg(&["MATCH", "api/*", "COUNT", "300"]).query(&mut member.client(2))
}

fn write_all<'a>(member: &Member, command: &[&str], names: impl IntoIterator<Item = &'a String>) {
    let mut pipeline = redis::pipe();
    for name in names {
        pipeline.cmd(command[0]).arg(name).arg(&command[1..]);
    }
    pipeline.exec(&mut member.client(2)).unwrap();
}

#[test]
fn a_scan_gives_each_name_once_through_an_entry_an_exit_and_a_crash() {
    let lab = Lab::default();
    let mut members = Vec::from(ring(&lab, [0, 250, 500, 750], &[]));
    // Half of the names share one position, so that many pages end inside it.
    let name = |number| if number % 2 == 0 { format!("api/{{one}}/{number}") } else { format!("api/{number}") };
    let names: Vec<_> = (0..10_100).map(name).collect();
    write_all(&members[0], &["SET", "x"], names.iter().chain([&"other".to_owned()]));
    write_all(&members[1], &["DEL"], &names[10_000..]);

    let (mut cursor, mut seen) = (0, Vec::new());
    for turn in 0.. {
        match turn {
            3 => members.push(Member::start(&lab, 600, &[])),
            9 => drop(members[1].program.ok("exit")),
            15 => {
                lab.wait_until_healthy(&[0, 500, 600, 750]);
                members.remove(3);
            }
            _ => {}
        }
        let names;
        (cursor, names) = wait_for("a page", || page(&members[turn % members.len()], cursor).ok());
        seen.extend(names);
        if cursor == 0 {
            assert!(turn > 15);
            break;
        }
    }
    assert_eq!(seen.len(), 10_000);
    assert_eq!(BTreeSet::from_iter(&seen), BTreeSet::from_iter(&names[..10_000]));
}

#[test]
fn a_scan_skips_nothing_when_the_name_at_which_it_stopped_is_deleted() {
    let lab = Lab::default();
    let [first, second] = ring(&lab, [0, 500], &[]);
    let names: Vec<_> = (1000..1700).map(|number| format!("api/{{one}}/{number}")).collect();
    write_all(&first, &["SET", "x"], &names);
    let (cursor, _) = page(&first, 0).unwrap();
    write_all(&first, &["DEL"], &names[299..300]);
    assert_eq!(page(&first, cursor).unwrap().1, names[300..600]);
    assert_eq!(page(&second, cursor).unwrap().1, [&names[..299], &names[300..301]].concat());
}

#[test]
fn with_an_arc_down_listing_fails_instead_of_coming_up_short() {
    let lab = Lab::default();
    let [first, second] = ring(&lab, [0, 500], &[]);
    first.raw().says("SET 400 a|SET 900 b|", "+OK|+OK|");
    drop(second);
    let waiting = ["SCAN 0|", "KEYS *|", "DBSIZE|", "GET 400|", "MGET 900 400|"].map(|command| {
        let mut raw = first.raw();
        raw.send(command);
        raw
    });
    first.raw().says("GET 900|", "$1|b|");
    waiting.into_iter().for_each(|mut raw| raw.expect("-TRYAGAIN|"));
}

#[test]
fn a_write_of_unknown_outcome_invites_no_resend_and_applies_at_most_once() {
    let lab = Lab::default();
    let [first, second] = ring(&lab, [0, 500], &[]);
    let mut raw = first.raw();
    raw.says("INCR 400|", ":1|");
    second.program.signal(Signal::SIGSTOP);
    raw.says("INCR 400|", "-UNKNOWN|");
    second.program.signal(Signal::SIGCONT);
    let count: u32 = wait_for("the owner", || redis::cmd("GET").arg(400).query(&mut first.client(2)).ok());
    assert!(count <= 2);
}

#[test]
fn a_connection_lasts_while_its_server_enters_exits_and_enters_again() {
    let lab = Lab::default();
    let (_bootstrap, port) = (lab.member(0, &[]), lab.free_port());
    let mut member = Member { program: lab.server(500, &["--json", "--redis-port", &port.to_string()]), port };
    member.program.wait_for_log("Its Redis port");
    let mut raw = member.raw();
    raw.says("PING|GET 400|", "+PONG|-TRYAGAIN the ring cannot answer: this server is not in the ring|");
    for (count, change) in (1..).zip(["enter", "exit", "enter"]) {
        member.program.ok(change);
        raw.says("INCR 400|", &format!(":{count}|"));
        raw.says("GET 400|", &format!("$1|{count}|"));
    }
}

#[test]
fn a_taken_redis_port_stops_the_start() {
    let lab = Lab::default();
    let taken = Member::start(&lab, 0, &[]);
    lab.server(500, &["--redis-port", &taken.port.to_string()]).wait().assert_failed("cannot listen on 127.0.0.1:");
}
