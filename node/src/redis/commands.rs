//! The table of commands, and COMMAND, by which cluster clients learn where the names are in each.

use namering_client::{Action, Expiry};

use super::backlog::Job;
use super::handshake::{self, Caller};
use super::names::{self, Planned, SECOND_MS, each};
use super::request::Words;
use super::shape::Shape;
use super::value::{Failure, Value, integer, is};
use super::{cluster, scan};

pub struct Command {
    pub name: &'static str,
    /// The number of words, the name included. A negative number gives the least.
    arity: i64,
    keys: Keys,
    flag: &'static str,
    pub run: Run,
}

/// The first word that is a name, the last (-1 for the end), and the distance between them.
type Keys = [i64; 3];
const NONE: Keys = [0, 0, 0];
const FIRST: Keys = [1, 1, 1];
const ALL: Keys = [1, -1, 1];
const PAIRS: Keys = [1, -1, 2];

#[derive(Clone, Copy)]
pub enum Run {
    Get,
    Names(fn(Words) -> Planned),
    /// Answered without asking the ring.
    Here(fn(&mut Caller, Words) -> Result<Value, Failure>),
    Job(fn(&Caller, Words) -> Result<Job, Failure>),
    Publish,
    Subscribe,
    Unsubscribe,
    Hello,
    Multi,
    Exec,
    Discard,
    Quit,
}

const fn read(name: &'static str, arity: i64, keys: Keys, plan: fn(Words) -> Planned) -> Command {
    Command { name, arity, keys, flag: "readonly", run: Run::Names(plan) }
}

const fn write(name: &'static str, arity: i64, keys: Keys, plan: fn(Words) -> Planned) -> Command {
    Command { flag: "write", ..read(name, arity, keys, plan) }
}

const fn keyless(name: &'static str, arity: i64, run: Run) -> Command {
    let flag = match run {
        Run::Job(_) => "readonly",
        // A cluster client may refuse to route these without it.
        Run::Publish | Run::Subscribe | Run::Unsubscribe => "pubsub",
        _ => "fast",
    };
    Command { name, arity, keys: NONE, flag, run }
}

/// The most used come first.
static COMMANDS: &[Command] = &[
    Command { name: "get", arity: 2, keys: FIRST, flag: "readonly", run: Run::Get },
    write("set", -3, FIRST, names::set),
    write("incr", 2, FIRST, |words| names::add(words, 1)),
    write("del", -2, ALL, |words| each(words, Action::Delete, Shape::Written)),
    write("unlink", -2, ALL, |words| each(words, Action::Delete, Shape::Written)),
    write("getdel", 2, FIRST, |words| each(words, Action::Delete, Shape::Value)),
    write("setnx", 3, FIRST, names::setnx),
    write("setex", 4, FIRST, |words| names::set_for(words, b"ex")),
    write("psetex", 4, FIRST, |words| names::set_for(words, b"px")),
    write("mset", -3, PAIRS, names::mset),
    write("decr", 2, FIRST, |words| names::add(words, -1)),
    write("incrby", 3, FIRST, |words| names::add(words, integer(&words[2])?)),
    write("decrby", 3, FIRST, names::decrby),
    write("expire", -3, FIRST, |words| names::expire(words, SECOND_MS)),
    write("pexpire", -3, FIRST, |words| names::expire(words, 1)),
    write("persist", 2, FIRST, |words| each(words, Action::Expire(Expiry::Never), Shape::HadExpiry)),
    read("mget", -2, ALL, |words| each(words, Action::Read, Shape::Values)),
    read("exists", -2, ALL, |words| each(words, Action::Read, Shape::Found)),
    read("ttl", 2, FIRST, |words| each(words, Action::Read, Shape::SecondsLeft)),
    read("pttl", 2, FIRST, |words| each(words, Action::Read, Shape::MillisecondsLeft)),
    read("type", 2, FIRST, |words| each(words, Action::Read, Shape::Type)),
    read("strlen", 2, FIRST, |words| each(words, Action::Read, Shape::Length)),
    keyless("ping", -1, Run::Here(handshake::ping)),
    keyless("echo", 2, Run::Here(|_, words| Ok(Value::bulk(&words[1])))),
    keyless("publish", 3, Run::Publish),
    keyless("subscribe", -2, Run::Subscribe),
    keyless("unsubscribe", -1, Run::Unsubscribe),
    keyless("multi", 1, Run::Multi),
    keyless("exec", 1, Run::Exec),
    keyless("discard", 1, Run::Discard),
    keyless("scan", -2, Run::Job(scan::scan)),
    keyless("keys", 2, Run::Job(scan::keys)),
    keyless("dbsize", 1, Run::Job(scan::dbsize)),
    keyless("hello", -1, Run::Hello),
    keyless("quit", -1, Run::Quit),
    keyless("auth", -2, Run::Here(|_, _| Err(handshake::no_passwords()))),
    keyless("select", 2, Run::Here(handshake::select)),
    keyless("client", -2, Run::Here(handshake::client)),
    keyless("config", -2, Run::Here(handshake::config)),
    keyless("info", -1, Run::Here(handshake::info)),
    keyless("command", -1, Run::Here(describe)),
    keyless("cluster", -2, Run::Here(cluster::cluster)),
    // Any server answers for any name, so these have nothing to change.
    keyless("readonly", 1, Run::Here(|_, _| Ok(Value::OK))),
    keyless("readwrite", 1, Run::Here(|_, _| Ok(Value::OK))),
    keyless("asking", 1, Run::Here(|_, _| Ok(Value::OK))),
];

fn named(name: &[u8]) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| is(name, command.name))
}

impl Command {
    /// The command that `words` call, if there are as many of them as it takes.
    pub fn called_by(words: Words) -> Result<&'static Command, Failure> {
        let command = named(&words[0]).ok_or_else(|| Failure::unknown("command", &words[0]))?;
        let count = words.count() as i64;
        let fits = if command.arity < 0 { count >= -command.arity } else { count == command.arity };
        if fits { Ok(command) } else { Err(Failure::arity(command.name)) }
    }

    /// The steps of GET or of another command on names.
    pub fn plan(&self, words: Words) -> Planned {
        if let Run::Names(plan) = self.run { plan(words) } else { each(words, Action::Read, Shape::Value) }
    }

    fn description(&self) -> Value {
        let head = [Value::bulk(self.name), Value::Integer(self.arity), Value::Array(vec![Value::Status(self.flag)])];
        let access_categories = Value::Array(Vec::new());
        Value::Array(head.into_iter().chain(self.keys.map(Value::Integer)).chain([access_categories]).collect())
    }
}

fn describe(_: &mut Caller, words: Words) -> Result<Value, Failure> {
    match words.starting_at(1).next() {
        Some(word) if is(word, "count") => Ok(Value::Integer(COMMANDS.len() as i64)),
        Some(word) if !is(word, "info") => Err(Failure::unknown("subcommand", word)),
        _ if words.count() <= 2 => Ok(Value::Array(COMMANDS.iter().map(Command::description).collect())),
        _ => {
            let description = |name| named(name).map_or(Value::Null, Command::description);
            Ok(Value::Array(words.starting_at(2).map(description).collect()))
        }
    }
}
