//! A server's measurements, under the names that Prometheus knows them by.

use namering_node::{LATENCY_BOUNDS, Latencies, ReplicaMeasurements, Server};
use namering_web::Sample::{self, Counter, Gauge};
use namering_web::{Labels, Metric};

pub(crate) fn of(server: &Server) -> Vec<Metric> {
    let (measured, map) = (server.measurements(), server.map());
    let members = || map.iter().flat_map(|map| map.members.values()).filter(|member| member.disk.is_some());
    let by_kind = |sample: fn(&Latencies) -> Sample| {
        let kinds = [("read", &measured.reads), ("write", &measured.writes)];
        kinds.map(|(kind, latencies)| (vec![("kind", kind.into())], sample(latencies))).into()
    };
    let replicas = || measured.replicas.iter();
    let names = replicas().filter(|replica| replica.arc.is_some()).map(|replica| {
        let role = if replica.leads { "leader" } else { "follower" };
        (labels(replica, ("role", role.into())), Gauge(replica.names))
    });
    let lags = replicas().flat_map(|replica| {
        replica.lags.iter().map(|(follower, lag)| (labels(replica, ("follower", follower.to_string())), Gauge(*lag)))
    });
    let one = |sample| vec![(Labels::new(), sample)];
    let metrics = [
        ("namering_requests", "Operations answered as leader", by_kind(|all| Counter(all.buckets.iter().sum()))),
        ("namering_request_duration_seconds", "Time that those took in this server", by_kind(histogram)),
        ("namering_refusals", "Batches redirected or not answered", one(Counter(measured.refusals))),
        ("namering_names", "Names in this server's copy of an arc", names.collect()),
        ("namering_memory_bytes", "Data held, copies included", one(Gauge(measured.memory_bytes))),
        ("namering_memory_limit_bytes", "Data at which inserts are refused", one(Gauge(measured.max_memory_bytes))),
        ("namering_elections_won", "Times that a replica here became leader", one(Counter(measured.elections_won))),
        ("namering_hand_offs", "Hand-offs finished as the giver", one(Counter(measured.hand_offs))),
        ("namering_positions_given", "Positions given in hand-offs", one(Counter(measured.positions_given))),
        ("namering_replica_lag_entries", "Log entries that a follower lacks", lags.collect()),
        ("namering_storage_failed", "1 while the disk cannot be written", one(Gauge(measured.storage_failed.into()))),
        ("namering_servers", "Servers in the ring", one(Gauge(members().count() as u64))),
        (
            "namering_servers_down",
            "Servers that the ring has marked down",
            one(Gauge(members().filter(|member| member.down).count() as u64)),
        ),
    ];
    metrics.map(|(name, help, samples)| Metric { name, help, samples }).into()
}

fn labels(replica: &ReplicaMeasurements, other: (&'static str, String)) -> Labels {
    vec![("arc", replica.arc.map_or("directory".into(), |owner| owner.to_string())), other]
}

fn histogram(latencies: &Latencies) -> Sample {
    let bounds = LATENCY_BOUNDS.iter().map(|bound| bound.as_secs_f64()).chain([f64::INFINITY]);
    Sample::Histogram { sum: latencies.total.as_secs_f64(), buckets: bounds.zip(latencies.buckets).collect() }
}
