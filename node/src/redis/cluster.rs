//! The ring as a Redis Cluster.
//!
//! Each live owner that runs with `--redis-cluster` is a primary with no replicas. The arc of any other
//! server is shown as part of the next such one, which forwards to whoever answers for it.

use std::sync::Arc;

use namering_common::address::Address;
use namering_common::map::RingMap;
use namering_common::position::{POSITIONS, Position, Range, SLOTS_PER_POSITION, slot_of};

use super::handshake::Caller;
use super::port::Port;
use super::request::Words;
use super::value::{Failure, Value};

const SLOTS: i64 = POSITIONS as i64 * SLOTS_PER_POSITION as i64;

struct Shard {
    /// Ends at the server's ID.
    range: Range,
    address: Address,
    node_id: String,
}

fn node_id(map: &RingMap, server: Position) -> String {
    format!("{:016x}{:024}", map.ring, server.index())
}

fn shards(map: &RingMap) -> Vec<Shard> {
    let live = map.members.iter().filter(|(_, member)| member.owns_arc() && member.disk.is_some() && !member.down);
    let servers: Vec<(_, Address)> =
        live.filter_map(|(&id, member)| Some((id, member.redis_address.as_ref()?.parse().ok()?))).collect();
    let predecessors = servers.last().into_iter().chain(&servers).map(|&(id, _)| id);
    let shard = |(after, (last, address)): (_, &(_, Address))| Shard {
        range: Range { after, last: *last },
        address: address.clone(),
        node_id: node_id(map, *last),
    };
    predecessors.zip(&servers).map(shard).collect()
}

impl Shard {
    /// The first and last slot of each run. An arc that passes position 0 has two.
    fn slots(&self) -> Vec<[i64; 2]> {
        let slot = |position: Position| position.index() as i64 * i64::from(SLOTS_PER_POSITION);
        let (first, last) = (slot(self.range.after.next()), slot(self.range.last) + i64::from(SLOTS_PER_POSITION) - 1);
        match self.range.size() {
            POSITIONS => vec![[0, SLOTS - 1]],
            _ if first <= last => vec![[first, last]],
            _ => vec![[0, last], [first, SLOTS - 1]],
        }
    }

    fn as_slots(&self) -> impl Iterator<Item = Value> {
        let Address { host, port } = &self.address;
        let node = Value::Array(vec![Value::bulk(host), Value::Integer((*port).into()), Value::bulk(&self.node_id)]);
        let run = move |[first, last]: [i64; 2]| vec![Value::Integer(first), Value::Integer(last), node.clone()];
        self.slots().into_iter().map(run).map(Value::Array)
    }

    fn as_shard(&self) -> Value {
        let node = Value::Map(vec![
            ("id", Value::bulk(&self.node_id)),
            ("port", Value::Integer(self.address.port.into())),
            ("ip", Value::bulk(&self.address.host)),
            ("endpoint", Value::bulk(&self.address.host)),
            ("role", Value::bulk("master")),
            ("replication-offset", Value::Integer(0)),
            ("health", Value::bulk("online")),
        ]);
        let slots = self.slots().into_iter().flatten().map(Value::Integer).collect();
        Value::Map(vec![("slots", Value::Array(slots)), ("nodes", Value::Array(vec![node]))])
    }

    fn as_node(&self, me: Position, epoch: u64) -> String {
        let Shard { range, address: Address { host, port }, node_id } = self;
        let flags = if range.last == me { "myself,master" } else { "master" };
        let slots: Vec<_> = self.slots().iter().map(|[first, last]| format!("{first}-{last}")).collect();
        format!("{node_id} {host}:{port}@0 {flags} - 0 0 {epoch} connected {}\n", slots.join(" "))
    }
}

impl Port {
    fn cluster_map(&self) -> Result<Arc<RingMap>, Failure> {
        self.node.member_map().map_err(|refusal| Failure::coded("CLUSTERDOWN", refusal))
    }

    /// What SCAN, KEYS and DBSIZE cover here.
    pub fn listed_range(&self) -> Result<Option<Range>, Failure> {
        if !self.cluster {
            return Ok(Some(Range::WHOLE));
        }
        let mut ranges = shards(&*self.cluster_map()?).into_iter().map(|shard| shard.range);
        Ok(ranges.find(|range| range.last == self.node.identity.id))
    }

    /// Where that range ends. This never changes, so a scan that has begun finishes the range it began with.
    pub fn last_listed(&self) -> Position {
        if self.cluster { self.node.identity.id } else { Range::WHOLE.last }
    }
}

pub fn cluster(caller: &mut Caller, words: Words) -> Result<Value, Failure> {
    if !caller.port.cluster {
        return Err(Failure::new("This instance has cluster support disabled; start the servers with --redis-cluster"));
    }
    let (map, me) = (caller.port.cluster_map()?, caller.port.node.identity.id);
    let shards = shards(&map);
    match (&words[1].to_ascii_lowercase()[..], words.count()) {
        (b"keyslot", 3) => Ok(Value::Integer(slot_of(&words[2]).into())),
        (b"myid", 2) => Ok(Value::bulk(node_id(&map, me))),
        (b"slots", 2) => Ok(Value::Array(shards.iter().flat_map(Shard::as_slots).collect())),
        (b"shards", 2) => Ok(Value::Array(shards.iter().map(Shard::as_shard).collect())),
        (b"nodes", 2) => Ok(Value::Report(shards.iter().map(|shard| shard.as_node(me, map.version)).collect())),
        (b"info", 2) => Ok(Value::Report(summary(shards.len(), map.version))),
        (b"keyslot" | b"myid" | b"slots" | b"shards" | b"nodes" | b"info", _) => Err(Failure::arity("cluster")),
        _ => Err(Failure::unknown("subcommand", &words[1])),
    }
}

fn summary(nodes: usize, epoch: u64) -> String {
    let (state, slots) = if nodes > 0 { ("ok", SLOTS) } else { ("fail", 0) };
    format!(
        "cluster_state:{state}\r\ncluster_slots_assigned:{slots}\r\ncluster_slots_ok:{slots}\r\n\
         cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:{nodes}\r\ncluster_size:{nodes}\r\n\
         cluster_current_epoch:{epoch}\r\ncluster_my_epoch:{epoch}\r\n"
    )
}
