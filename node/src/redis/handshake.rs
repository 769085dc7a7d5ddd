//! What clients say when they connect.

use std::sync::Arc;

use namering_common::limits::MAX_NAME_BYTES;

use super::port::Port;
use super::request::Words;
use super::value::{Failure, Protocol, Value, integer, is};

/// Clients choose their features by this.
const REDIS_VERSION: &str = "7.2.4";
/// How a Redis server that syncs every write would be set.
const SETTINGS: [(&str, &str); 4] =
    [("save", ""), ("appendonly", "yes"), ("appendfsync", "always"), ("databases", "1")];

/// The client of one connection.
pub struct Caller {
    pub port: Arc<Port>,
    pub id: u64,
    pub protocol: Protocol,
    name: Option<Vec<u8>>,
}

impl Caller {
    pub fn new(port: Arc<Port>, id: u64) -> Caller {
        Caller { port, id, protocol: Protocol::Resp2, name: None }
    }

    fn rename(&mut self, name: &[u8]) -> Result<(), Failure> {
        if name.len() > MAX_NAME_BYTES || !name.iter().all(u8::is_ascii_graphic) {
            return Err(Failure::new("a client's name is up to 1 KiB of ASCII, with no spaces or control characters"));
        }
        self.name = (!name.is_empty()).then(|| name.to_vec());
        Ok(())
    }

    fn mode(&self) -> &'static str {
        if self.port.cluster { "cluster" } else { "standalone" }
    }
}

pub fn no_passwords() -> Failure {
    Failure::new("this server has no passwords; a ring with --credentials admits clients by their TLS certificate")
}

pub fn hello(caller: &mut Caller, words: Words) -> Result<Value, Failure> {
    let mut arguments = words.starting_at(1);
    let protocol = match arguments.next().map(integer) {
        None => caller.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err(Failure::coded("NOPROTO", "unsupported protocol version")),
        Some(Err(_)) => return Err(Failure::new("Protocol version is not an integer or out of range")),
    };
    while let Some(option) = arguments.next() {
        match arguments.next() {
            Some(name) if is(option, "setname") => caller.rename(name)?,
            Some(_) if is(option, "auth") => return Err(no_passwords()),
            _ => return Err(Failure::syntax()),
        }
    }
    caller.protocol = protocol;
    Ok(Value::Map(vec![
        ("server", Value::bulk("redis")),
        ("version", Value::bulk(REDIS_VERSION)),
        ("proto", Value::Integer(protocol as i64)),
        ("id", Value::Integer(caller.id as i64)),
        ("mode", Value::bulk(caller.mode())),
        ("role", Value::bulk("master")),
        ("modules", Value::Array(Vec::new())),
    ]))
}

pub fn ping(_: &mut Caller, words: Words) -> Result<Value, Failure> {
    match words.count() {
        1 => Ok(Value::Status("PONG")),
        2 => Ok(Value::bulk(&words[1])),
        _ => Err(Failure::arity("ping")),
    }
}

pub fn select(_: &mut Caller, words: Words) -> Result<Value, Failure> {
    if integer(&words[1])? == 0 {
        Ok(Value::OK)
    } else {
        Err(Failure::new("DB index is out of range; there is only 0"))
    }
}

pub fn client(caller: &mut Caller, words: Words) -> Result<Value, Failure> {
    match (&words[1].to_ascii_lowercase()[..], words.count()) {
        (b"id", 2) => Ok(Value::Integer(caller.id as i64)),
        (b"getname", 2) => Ok(caller.name.as_ref().map_or(Value::Null, Value::bulk)),
        (b"setname", 3) => caller.rename(&words[2]).map(|()| Value::OK),
        // Some clients warn, or connect again, if these are refused. No maintenance ever needs a notice.
        (b"setinfo", 4) | (b"maint_notifications", 3..) => Ok(Value::OK),
        (b"id" | b"getname" | b"setname" | b"setinfo" | b"maint_notifications", _) => Err(Failure::arity("client")),
        _ => Err(Failure::unknown("subcommand", &words[1])),
    }
}

pub fn config(_: &mut Caller, words: Words) -> Result<Value, Failure> {
    if !is(&words[1], "get") {
        return Err(Failure::unknown("subcommand", &words[1]));
    }
    if words.count() < 3 {
        return Err(Failure::arity("config|get"));
    }
    let wanted =
        SETTINGS.into_iter().filter(|(name, _)| words.starting_at(2).any(|word| word == b"*" || is(word, name)));
    Ok(Value::Map(wanted.map(|(name, value)| (name, Value::bulk(value))).collect()))
}

pub fn info(caller: &mut Caller, words: Words) -> Result<Value, Failure> {
    let Port { node, cluster, .. } = &*caller.port;
    let (version, mode, id) = (env!("CARGO_PKG_VERSION"), caller.mode(), node.identity.id);
    let sections = [
        (
            "Server",
            format!(
                "redis_version:{REDIS_VERSION}\r\nredis_mode:{mode}\r\nnamering_version:{version}\r\nnamering_id:{id}"
            ),
        ),
        ("Clients", format!("connected_clients:{}", caller.port.connections())),
        ("Memory", format!("used_memory:{}\r\nmaxmemory:{}", node.replicas.used_bytes(), node.max_memory_bytes)),
        ("Persistence", "loading:0".into()),
        ("Replication", "role:master".into()),
        ("Cluster", format!("cluster_enabled:{}", u8::from(*cluster))),
    ];
    let asked =
        |title| words.starting_at(1).any(|word| [title, "all", "default", "everything"].iter().any(|t| is(word, t)));
    let wanted = sections.iter().filter(|(title, _)| words.count() == 1 || asked(title));
    Ok(Value::Report(wanted.map(|(title, lines)| format!("# {title}\r\n{lines}\r\n")).collect::<Vec<_>>().join("\r\n")))
}
