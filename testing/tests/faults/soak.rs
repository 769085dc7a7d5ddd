//! Every feature in use at once, while servers enter, exit and are killed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use namering_testing::{Lab, Program, wait_until};
use rusqlite::Connection;

use crate::witness::{Witness, load, loaded_names};

/// Never stopped, so that whatever it leaks adds up.
const STEADY: u16 = 256;
const IDS: [u16; 4] = [0, STEADY, 512, 768];
const VISITOR: u16 = 200;
const ENOUGH_TO_JUDGE: Duration = Duration::from_secs(600);

/// One user of each feature. After `step` number N, each must have seen exactly N things.
struct Users<'a> {
    lab: &'a Lab,
    steps: u64,
    shell: Program,
    watcher: Program,
    subscriber: Program,
    matches: Program,
    redis: redis::Connection,
    participant: Program,
    databases: [Connection; 2],
    /// The multicast coordinator and the two sites' agents.
    services: [Program; 3],
}

impl Users<'_> {
    fn start(lab: &Lab, redis_port: u16) -> Users<'_> {
        let mut shell = lab.client();
        for topic in ["Ticks", "pairs"] {
            shell.ok(&format!("create_topic {topic} --max-size 256KiB"));
        }
        let query = "DECLARE EVENT Tick(n long) DECLARE STREAM Ticks(Tick) \
                     SELECT * WHERE Tick ; Tick WITHIN 2 EVENTS CONSUME BY NONE";
        shell.ok(&format!("add_query pairing pairs \"{query}\""));
        shell.ok("publish Ticks Tick(n=0)");
        let [mut watcher, mut subscriber, mut matches] = [(); 3].map(|()| lab.client());
        watcher.ok("watch lease/");
        assert_eq!(watcher.reply()["event"], "listed");
        subscriber.ok("subscribe Ticks reader");
        matches.ok("subscribe pairs reader");

        let group_port = lab.free_port();
        lab.write("group.txt", format!("{group_port}\n3600\n"));
        lab.write("member.txt", format!("1\nmember.log\n127.0.0.1 {group_port}\n"));
        let addresses = IDS.map(|id| lab.address(id)).join(",");
        let coordinator = lab.start("coordinator", &["group.txt", "--server", &addresses]);
        coordinator.wait_for_log("The coordinator is at");
        let mut participant = lab.start("participant", &["member.txt", "--json"]);
        participant.ok("register 0");

        let shares = [("firm", "[[export]]\nname = 'tally'"), ("desk", "[[import]]\nfrom = 'firm/tally'")];
        let databases = shares.map(|(site, share)| {
            let columns = "table = 'tally'\nread_only = ['id']\nread_write = ['n']";
            lab.write(&format!("{site}.toml"), format!("site = '{site}'\ndatabase = '{site}.db'\n{share}\n{columns}"));
            let database = Connection::open(lab.path(&format!("{site}.db"))).unwrap();
            database.busy_timeout(namering_testing::PATIENCE).unwrap();
            database.execute_batch("CREATE TABLE tally(id INTEGER PRIMARY KEY, n)").unwrap();
            database
        });
        databases[0].execute_batch("INSERT INTO tally VALUES (1, 0)").unwrap();
        let [firm, desk] = ["firm.toml", "desk.toml"].map(|site| lab.start("ringctl", &["share", site]));
        let redis = redis::Client::open(("127.0.0.1", redis_port)).unwrap().get_connection().unwrap();
        let services = [coordinator, firm, desk];
        Users { lab, steps: 0, shell, watcher, subscriber, matches, redis, participant, databases, services }
    }

    fn step(&mut self) {
        self.wait_for_tables();
        self.steps += 1;
        let n = self.steps;
        self.databases[n as usize % 2].execute_batch("UPDATE tally SET n = n + 1").unwrap();
        self.shell.ok(&format!("insert --ttl 1ms lease/{n} held"));
        assert_eq!(self.shell.ok(&format!("publish Ticks Tick(n={n})"))["sequence"], n + 1);
        assert_eq!(redis::cmd("INCR").arg("steps").query::<u64>(&mut self.redis).unwrap(), n);
        self.participant.ok(&format!("msend {n}"));

        assert_eq!(self.subscriber.reply()["message"], format!("Tick(n={n})"));
        let found: serde_json::Value = serde_json::from_str(self.matches.reply()["message"].as_str().unwrap()).unwrap();
        assert_eq!(found["positions"], serde_json::json!([n, n + 1]));
        for event in ["created", "expired"] {
            let change = self.watcher.reply();
            assert!(change["event"] == event && change["name"] == format!("lease/{n}"), "{change}");
        }
    }

    fn wait_for_tables(&self) {
        let tally = |database: &Connection| database.query_row("SELECT n FROM tally", [], |row| row.get(0)).ok();
        wait_until("both sites", || self.databases.iter().all(|database| tally(database) == Some(self.steps as i64)));
    }

    fn check_totals(&self) {
        self.wait_for_tables();
        let sent: String = (1..=self.steps).map(|n| format!("{n}\n")).collect();
        wait_until("the group's log", || std::fs::read_to_string(self.lab.path("member.log")).unwrap() == sent);
    }
}

fn scrape(port: u16) {
    let (mut stream, mut text) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "GET /metrics HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n").unwrap();
    stream.read_to_string(&mut text).unwrap();
    assert!(text.contains("namering_"), "{text}");
}

/// `NAMERING_SOAK_MINUTES` makes it long enough to show whether memory, disk and open files level off.
#[test]
fn nothing_is_lost_with_every_feature_in_use() {
    let minutes = std::env::var("NAMERING_SOAK_MINUTES").map_or(0, |minutes| minutes.parse().unwrap());
    let (length, names) = (Duration::from_secs(60 * minutes), if minutes > 0 { 30_000 } else { 300 });
    let lab = Lab::default();
    let [redis_port, http_port] = [(); 2].map(|()| lab.free_port());
    let ports = ["--redis-port", &redis_port.to_string(), "--http-port", &http_port.to_string()];
    let mut servers = IDS.map(|id| Some(lab.member(id, if id == STEADY { &ports } else { &[] })));
    let mut visitor = lab.server(VISITOR, &["--json"]);
    lab.wait_until_healthy(&IDS);
    let (witness, mut users) = (Witness::start(&lab, &IDS), Users::start(&lab, redis_port));
    let (start, mut samples) = (Instant::now(), Vec::new());

    for victim in [0, 2, 3].into_iter().cycle() {
        for command in ["enter", "exit"] {
            visitor.send(command);
            (0..10).for_each(|_| users.step());
            assert_eq!(visitor.reply()["ok"], true, "{command}");
        }
        lab.wait_until_healthy(&IDS);
        servers[victim] = None;
        (0..10).for_each(|_| users.step());
        load(&lab, &mut users.shell, names, 200);
        users.shell.ok("backup ring.backup");
        scrape(http_port);
        servers[victim] = Some(lab.server(IDS[victim], &["--json"]));
        (0..10).for_each(|_| users.step());
        lab.wait_until_healthy(&IDS);
        witness.sees_every_arc_work();

        let steady = servers[1].as_ref().unwrap();
        let others = [&visitor, &users.watcher, &users.subscriber].into_iter().chain(&users.services);
        let other_kib = others.clone().map(|program| program.memory_bytes("VmRSS") >> 10).sum();
        let files = others.chain([steady]).map(Program::open_files).sum();
        samples.push([steady.memory_bytes("VmRSS") >> 10, lab.disk_bytes(STEADY) >> 10, other_kib, files]);
        if start.elapsed() >= length {
            break;
        }
    }
    witness.finish();
    users.check_totals();
    assert_eq!(loaded_names(&lab, &IDS), names);

    println!("{} rounds and {} steps", samples.len(), users.steps);
    if length >= ENOUGH_TO_JUDGE {
        let titles = ["a server's memory, KiB", "its disk, KiB", "six other programs' memory, KiB", "open files"];
        let thirds = samples.chunks(samples.len().div_ceil(3));
        let peaks =
            |column: usize| thirds.clone().filter_map(|third| third.iter().map(|row| row[column]).max()).collect();
        let peaks: [Vec<u64>; 4] = std::array::from_fn(peaks);
        titles.iter().zip(&peaks).for_each(|(title, peaks)| println!("{title}, at most in each third: {peaks:?}"));
        assert!(peaks.iter().all(|peaks| peaks[2] <= peaks[1] + peaks[1] / 5), "something keeps growing");
    }
}
