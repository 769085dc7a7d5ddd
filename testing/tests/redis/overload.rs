//! Clients that stop reading, and a server that is full.

use namering_testing::{Lab, wait_until};

use crate::{Member, array, bulk};

fn with_large_value(lab: &Lab) -> (Member, String) {
    let (member, value) = (Member::start(lab, 0, &[]), "v".repeat(1 << 20));
    member.raw().says(&array(&["SET", "large", &value]), "+OK|");
    (member, value)
}

#[test]
fn a_client_that_stops_reading_is_held_back_and_then_misses_nothing() {
    let lab = Lab::default();
    let (member, value) = with_large_value(&lab);
    let (mut stalled, mut other, reply) = (member.raw(), member.raw(), bulk(&value));
    stalled.says(&format!("PING|{}SET finished 1|", "GET large|".repeat(200)), "+PONG|");
    (1..=300).for_each(|count| other.says("INCR other|", &format!(":{count}|")));
    other.says("EXISTS finished|", ":0|");
    (0..200).for_each(|_| stalled.expect(&reply));
    stalled.expect("+OK|");
}

#[test]
fn many_clients_that_stop_reading_are_cut_off_while_others_carry_on() {
    let lab = Lab::default();
    let (member, value) = with_large_value(&lab);
    let mut other = member.raw();
    let _stalled = [(); 10].map(|()| {
        let mut raw = member.raw();
        raw.send(&"GET large|".repeat(200));
        raw
    });
    wait_until("a client to be cut off", || {
        other.says("GET large|", &bulk(&value));
        member.program.log().contains("the one that held most was closed")
    });
    other.says("INCR other|", ":1|");
}

#[test]
fn a_full_server_refuses_all_of_an_mset() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &["--max-memory", "1MiB"]);
    let mut raw = member.raw();
    raw.says(&array(&["MSET", "{t}old", "1", "{t}large", &"v".repeat(1 << 20)]), "+OK|");
    wait_until("the server to be full", || {
        raw.send("SET probe 1|DEL probe|");
        (raw.line() + &raw.line()).starts_with("-OOM")
    });
    raw.says("MSET {t}old 2 {t}new 2|MGET {t}old {t}new|", "-OOM|*2|$1|1|$-1|");
}
