//! Servers enter and exit, and every name is found where it should be.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use namering_common::position::Position;
use namering_testing::{Lab, Program};
use serde_json::{Value, json};

/// The ends of the ring, and neighbours.
const IDS: [u16; 6] = [1, 2, 511, 512, 1022, 1023];

/// A real ring beside a plain map that says what it should hold.
struct Model {
    members: BTreeMap<u16, Program>,
    outside: BTreeMap<u16, Program>,
    values: BTreeMap<String, String>,
    names: Vec<String>,
    lab: Lab,
}

fn position(name: &str) -> u16 {
    Position::of(name.as_bytes()).into()
}

impl Model {
    fn new() -> Model {
        let lab = Lab::default();
        let members = [(0, lab.member(0, &[]))].into();
        let outside = IDS.map(|id| (id, lab.server(id, &["--json"]))).into();
        let numbers = [0, 3, 510, 513, 1021, 1024].iter().chain(&IDS).map(u16::to_string);
        let names = numbers.chain((0..12).map(|n| format!("host-{n}"))).collect();
        Model { members, outside, values: BTreeMap::new(), names, lab }
    }

    fn owner(&self, position: u16) -> u16 {
        self.members.range(position..).next().map_or(0, |(&id, _)| id)
    }

    fn walk(&self, from: u16, to: u16) -> Vec<u16> {
        let mut path = vec![from];
        while path[path.len() - 1] != to {
            path.push(self.owner(path[path.len() - 1] + 1));
        }
        path
    }

    /// Runs a command on `name` at server `at`, and checks the way that it took.
    fn ask(&mut self, at: u16, name: &str, command: &str) -> Value {
        let owner = self.owner(position(name));
        let reply = self.members.get_mut(&at).unwrap().ok(command);
        assert_eq!((&reply["server"], &reply["path"]), (&json!(owner), &json!(self.walk(at, owner))), "{command}");
        reply
    }

    fn insert(&mut self, at: u16, name: &str, value: String) {
        self.ask(at, name, &format!("insert {name} {value}"));
        self.values.insert(name.into(), value);
    }

    fn delete(&mut self, at: u16, name: &str) {
        assert_eq!(self.ask(at, name, &format!("delete {name}"))["deleted"], self.values.remove(name).is_some());
    }

    fn enter_or_exit(&mut self, id: u16) {
        let predecessor = *self.members.range(..id).next_back().unwrap().0;
        let (range, successor) = (format!("[{}, {id}]", predecessor + 1), self.owner(id + 1));
        let reply = if let Some(mut server) = self.members.remove(&id) {
            let reply = server.ok("exit");
            self.outside.insert(id, server);
            reply
        } else {
            let mut server = self.outside.remove(&id).unwrap();
            let reply = server.ok("enter");
            assert_eq!((&reply["predecessor"], &reply["path"]), (&json!(predecessor), &json!(self.walk(0, successor))));
            self.members.insert(id, server);
            reply
        };
        assert_eq!((&reply["range"], &reply["successor"]), (&json!(range), &json!(successor)));
    }

    /// Each server holds just the names of its arc, so nothing moved but the range that changed hands.
    fn check_everything(&mut self, at: u16) {
        let ring = self.lab.wait_until_healthy(&self.members.keys().copied().collect::<Vec<_>>());
        for server in ring["servers"].as_array().unwrap() {
            let held = self.values.keys().filter(|name| server["id"] == self.owner(position(name))).count();
            assert_eq!(server["names"], held, "{server}");
        }
        for name in self.names.clone() {
            assert_eq!(
                self.ask(at, &name, &format!("lookup {name}"))["value"],
                json!(self.values.get(&name)),
                "{name}"
            );
        }
    }
}

#[test]
fn random_entries_exits_and_writes_agree_with_a_plain_map() {
    let seeds = std::env::var("NAMERING_SEED").map_or(vec![1, 2], |seed| vec![seed.parse().unwrap()]);
    for seed in seeds {
        println!("NAMERING_SEED={seed}");
        let (mut model, mut random) = (Model::new(), fastrand::Rng::with_seed(seed));
        // Every server enters, exits and enters again, in some order.
        let mut changes = IDS.repeat(3);
        random.shuffle(&mut changes);
        for id in changes {
            for _ in 0..12 {
                let at = *random.choice(model.members.keys()).unwrap();
                let name = random.choice(&model.names).unwrap().clone();
                match random.u8(..4) {
                    0 => model.delete(at, &name),
                    _ => model.insert(at, &name, format!("value {}", random.u32(..))),
                }
            }
            model.enter_or_exit(id);
            model.check_everything(*random.choice(model.members.keys()).unwrap());
        }
    }
}

#[test]
fn a_client_sees_no_error_while_servers_enter_and_exit_at_once() {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let lab = Lab::default();
    let _bootstrap = lab.member(0, &[]);
    let mut client = lab.client();
    let mut servers = [1, 400, 401, 1023].map(|id| lab.server(id, &["--json"]));
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        let stop = &stop;
        scope.spawn(move || {
            // A lost or repeated write would put a counter out of step.
            for round in (1..).take_while(|&round| round == 1 || !stop.load(Relaxed)) {
                for name in [0, 1, 200, 400, 401, 700, 1023] {
                    assert_eq!(client.ok(&format!("increment {name}"))["value"], round.to_string());
                }
            }
        });
        for command in ["enter", "exit", "enter"] {
            servers.iter_mut().for_each(|server| server.send(command));
            for server in &mut servers {
                let reply = server.reply();
                assert_eq!(reply["ok"], true, "{command}: {reply}");
            }
        }
    });
}

#[test]
fn the_samples_give_the_text_of_the_manual() {
    let lab = Lab::default();
    let on_port = |program, id, files: &[&str]| {
        let (port, address) = (lab.port(id).to_string(), lab.address(0));
        let files: Vec<_> = files.iter().map(|name| Lab::sample(name)).collect();
        let mut arguments: Vec<_> = files.iter().map(String::as_str).chain(["--port", &port]).collect();
        arguments.extend(["--bootstrap", &address].into_iter().filter(|_| id != 0));
        lab.start(program, &arguments)
    };
    let mut bootstrap = on_port("bnserver", 0, &["configs/bs-config.txt", "data/data.txt"]);
    bootstrap.says("lookup 420", &["Value: Río de la Plata", "Path: 0", "Server: 0"]);
    let mut first = on_port("nameserver", 300, &["configs/ns-config.txt"]);
    first.says("enter", &["Successful entry", "Range: [1, 300]", "Predecessor: 0", "Successor: 0", "Path: 0"]);
    let mut last = on_port("nameserver", 600, &["configs/ns-config-600.txt"]);
    last.says("ENTER", &["Successful entry", "Range: [301, 600]", "Predecessor: 300", "Successor: 0", "Path: 0"]);
    let mut middle = on_port("nameserver", 450, &["configs/ns-config-450.txt"]);
    let place = ["Range: [301, 450]", "Predecessor: 300", "Successor: 600"];
    middle.says("enter", &[&["Successful entry"], &place[..], &["Path: 0 -> 300 -> 600"]].concat());
    middle.says("enter", &[&["Already in the ring"], &place[..]].concat());
    bootstrap.says("insert 451 Blue Nile", &["Inserted 451", "Path: 0 -> 300 -> 450 -> 600", "Server: 600"]);
    bootstrap.says("delete 7", &["Successful deletion", "Path: 0 -> 300", "Server: 300"]);
    last.says("lookup 7", &["Key not found", "Path: 600 -> 0 -> 300", "Server: 300"]);
    middle.says("exit", &["Successful exit", "Range: [301, 450]", "Successor: 600"]);
    bootstrap.says("route direct", &["Route: direct"]);
    bootstrap.says("lookup 451", &["Value: Blue Nile", "Path: 600", "Server: 600"]);
    bootstrap.says("enter", &["Already in the ring", "Range: [601, 1023] and 0"]);
}
