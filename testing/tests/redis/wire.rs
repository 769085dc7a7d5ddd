//! The bytes of each reply.

use std::net::Shutdown;

use namering_testing::{Lab, wait_until};

use crate::{Member, array, bulk, ring};

const CONVERSATION: &[(&str, &str)] = &[
    ("PING|ping hi|ECHO \"a b\"||*0|", "+PONG|$2|hi|$3|a b|"),
    ("GET a|SET a 1 XX|SET a 1 NX|SET a 2 NX|SET a 3 GET|GET a|", "$-1|$-1|+OK|$-1|$1|1|$1|3|"),
    ("SET a 4 IFEQ 9|SET a 4 IFEQ 3|SET a 5 IFEQ 9 GET|SETNX a 6|SETNX b 6|", "$-1|+OK|$1|4|:0|:1|"),
    (
        "SET a 1 NX XX|SET a 1 EX|SET a 1 EX 9 PX 9|SET a 1 EX 9 KEEPTTL|",
        "-ERR syntax|-ERR syntax|-ERR syntax|-ERR syntax|",
    ),
    (
        "SET a 1 EX 0|SETEX a x 1|EXPIRE a 9223372036854775807|",
        "-ERR invalid expire|-ERR value is|-ERR invalid expire|",
    ),
    ("INCR a|INCRBY a 10|DECR a|DECRBY a 20|INCR new|STRLEN a|", ":5|:15|:14|:-6|:1|:2|"),
    (
        "SET c 01|INCR c|INCRBY new 9223372036854775807|",
        "+OK|-ERR value is not an integer|-ERR increment or decrement|",
    ),
    ("MGET a none b a|EXISTS a none a|TYPE a|TYPE none|", "*4|$2|-6|$-1|$1|6|$2|-6|:2|+string|+none|"),
    ("TTL none|TTL a|PERSIST a|EXPIRE none 900|EXPIRE a 900|", ":-2|:-1|:0|:0|:1|"),
    ("SET a 1 KEEPTTL|PERSIST a|SETEX a 900 1|SET a 1|PTTL a|", "+OK|:1|+OK|+OK|:-1|"),
    (
        "MULTI|SET a 1 EX 900|TTL a|PEXPIRE a 1499|PTTL a|TTL a|EXEC|",
        "+OK|+QUEUED|+QUEUED|+QUEUED|+QUEUED|+QUEUED|*5|+OK|:900|:1|:1499|:1|",
    ),
    ("SET a 1 PXAT 1|GET a|SET a 1 EXAT 99999999999|EXPIRE a -1|GET a|", "+OK|$-1|+OK|:1|$-1|"),
    ("GETDEL c|GETDEL c|DEL b b none new|UNLINK b|DBSIZE|", "$2|01|$-1|:2|:0|:0|"),
    (
        "MSET {t}a 1 {t}b 2|MSET {t}a 3 other 4|MSET a 1 b|KEYS {t}?|",
        "+OK|-CROSSSLOT|-ERR wrong number|*2|$4|{t}a|$4|{t}b|",
    ),
    (
        "MULTI|INCR {t}a|PING|SET {t}b x EX 0|MGET {t}a {t}b|EXEC|",
        "+OK|+QUEUED|+QUEUED|+QUEUED|+QUEUED|*4|:2|+PONG|-ERR|*2|$1|2|$1|2|",
    ),
    ("MULTI|INCR {t}a|INCR other|EXEC|", "+OK|+QUEUED|+QUEUED|-CROSSSLOT|"),
    ("MULTI|INCR {t}a|NOSUCH|EXEC|", "+OK|+QUEUED|-ERR unknown command|-EXECABORT|"),
    (
        "MULTI|INCR {t}a|DISCARD|EXEC|DISCARD|MULTI|EXEC|GET {t}a|",
        "+OK|+QUEUED|+OK|-ERR EXEC|-ERR DISCARD|+OK|*0|$1|2|",
    ),
    (
        "SCAN x|SCAN 0 COUNT 0|SCAN 0 MATCH *b|SCAN 0 TYPE list|",
        "-ERR invalid cursor|-ERR syntax|*2|$1|0|*1|$4|{t}b|*2|$1|0|*0|",
    ),
    ("DEL {t}a {t}b|", ":2|"),
];

#[test]
fn replies_are_the_same_from_the_owner_and_through_another_server() {
    let lab = Lab::default();
    let members = ring(&lab, [0, 1], &[]);
    for member in &members {
        let mut raw = member.raw();
        CONVERSATION.iter().for_each(|(commands, replies)| raw.says(commands, replies));
    }
    let (commands, replies): (String, String) = CONVERSATION.iter().copied().unzip();
    members[0].raw().says(&commands, &replies);
}

#[test]
fn handshakes_are_accepted_and_an_unknown_command_gets_one_error() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    let mut raw = member.raw();
    // The reply to DEL is not yet known when HELLO is read, and must still be in RESP2.
    raw.says("GETDEL a|HELLO 3 SETNAME me|", "$-1|%7|$6|server|$5|redis|$7|version|$5|7.2.4|$5|proto|:3|$2|id|");
    raw.line();
    raw.expect("$4|mode|$10|standalone|$4|role|$6|master|$7|modules|*0|");
    for (commands, replies) in [
        ("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip|CLIENT SETINFO LIB-NAME x|", "+OK|+OK|"),
        ("CLIENT GETNAME|SELECT 0|SELECT 1|READONLY|GET a|HELLO 4|AUTH x|", "$2|me|+OK|-ERR|+OK|_|-NOPROTO|-ERR|"),
        ("INFO persistence|CONFIG GET save|", "=30|txt:# Persistence|loading:0||%1|$4|save|$0||"),
        ("COMMAND INFO mset nosuch|COMMAND DOCS|", "*2|*7|$4|mset|:-3|*1|+write|:1|:-1|:2|*0|_|-ERR|"),
        ("COMMAND INFO publish|", "*1|*7|$7|publish|:3|*1|+pubsub|:0|:0|:0|*0|"),
        ("CLUSTER SLOTS|", "-ERR This instance has cluster support disabled; start the servers with --redis-cluster|"),
        ("*2|$6|x|+OK|$1|a|GET|PING|", r#"-ERR unknown command "x\r\n+OK"|-ERR wrong number|+PONG|"#),
    ] {
        raw.says(commands, replies);
    }
    raw.send("QUIT|SET a 1|");
    assert_eq!(raw.rest(), "+OK|");
    member.raw().says("GET a|", "$-1|");
}

#[test]
fn a_long_pipeline_takes_effect_in_order_and_is_answered_after_its_sender_has_finished() {
    let lab = Lab::default();
    let [member, _other] = ring(&lab, [0, 500], &[]);
    let mut raw = member.raw();
    raw.send(&(1..=1500).map(|turn| format!("INCR 400|SET 900 {turn}|GET 900|GET 400|")).collect::<String>());
    raw.send(&format!("MGET {}|", (0..1024).map(|name| name.to_string()).collect::<Vec<_>>().join(" ")));
    raw.0.get_ref().shutdown(Shutdown::Write).unwrap();
    (1..=1500).for_each(|turn| raw.expect(&format!(":{turn}|+OK|{0}{0}", bulk(&turn.to_string()))));
    let values = (0..1024).map(|name| if [400, 900].contains(&name) { "$4|1500|" } else { "$-1|" });
    assert_eq!(raw.rest(), format!("*1024|{}", values.collect::<String>()));
}

#[test]
fn an_expired_name_is_gone_from_local_reads() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    let mut raw = member.raw();
    raw.says("SET a 1 PX 20|", "+OK|");
    wait_until("the name to expire", || {
        raw.send("GET a|");
        raw.line() == "$-1|" || raw.line() != "1|"
    });
    raw.says("EXISTS a|", ":0|");
}

#[test]
fn an_http_request_runs_no_command() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    for method in ["POST", "GET", "SET"] {
        let mut raw = member.raw();
        raw.send(&format!("{method} /a HTTP/1.1|Host: localhost|Content-Length: 9||SET a 1|"));
        assert_eq!(raw.rest(), "-ERR Protocol error: this port speaks the Redis protocol, not HTTP|");
    }
    member.raw().says("DBSIZE|", ":0|");
}

#[test]
fn what_is_too_large_is_refused_with_its_limit() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    let (mut raw, name, value) = (member.raw(), "n".repeat(1025), "v".repeat(1 << 20));
    raw.says(&array(&["SET", "a", &value]), "+OK|");
    raw.says(&array(&["SET", "a", &format!("{value}v")]), "-ERR the value has 1048577 bytes|");
    raw.says(&format!("GET {name}|DEL a {name}|"), "-ERR the name has 1025 bytes|-ERR the name has 1025 bytes|");
    raw.says(&format!("KEYS {name}{name}|MGET a a a a a|"), "-ERR the pattern has 2050|-ERR the batch or its result|");
    raw.says("STRLEN a|*2|$3|GET|$99999999|", ":1048576|-ERR Protocol error: the command is over the limit|");
    assert_eq!(raw.rest(), "");
}

#[test]
fn a_malformed_exec_ends_its_transaction() {
    let lab = Lab::default();
    let member = Member::start(&lab, 0, &[]);
    member.raw().says("MULTI|SET a 1|EXEC x|GET a|EXEC|", "+OK|+QUEUED|-EXECABORT|$-1|-ERR EXEC without MULTI|");
}
