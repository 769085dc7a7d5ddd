//! Three NATS servers with a JetStream stream in files on all three, and clients that talk to its leader.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::consumer::{DeliverPolicy, push};
use async_nats::jetstream::{self, stream};
use bytes::Bytes;
use futures_util::StreamExt;
use namering_common::limits::DEFAULT_TOPIC_BYTES;
use namering_testing::{Lab, PATIENCE, Program};

use crate::process;
use crate::topics::{Broker, Subscriber, TOPIC};

pub struct Nats {
    _servers: Vec<Program>,
    _lab: Lab,
    leader: String,
    context: jetstream::Context,
}

impl Nats {
    pub async fn start() -> Result<Nats> {
        let lab = Lab::default();
        let ports = [(); 3].map(|()| (lab.free_port(), format!("nats://127.0.0.1:{}", lab.free_port())));
        let routes = ports.each_ref().map(|(_, route)| route.as_str()).join(",");
        // Each server is named for its port.
        let start = |(port, route): &(u16, String)| {
            let cluster = format!("--cluster_name bench --cluster {route} --routes {routes}");
            process::start(&lab, &format!("nats-server -a 127.0.0.1 -p {port} -n {port} -js -sd {port} {cluster}"))
        };
        let servers = ports.iter().map(start).collect();
        let config = stream::Config {
            name: TOPIC.into(),
            storage: stream::StorageType::File,
            num_replicas: 3,
            max_bytes: DEFAULT_TOPIC_BYTES as i64,
            ..Default::default()
        };
        let create = async || {
            let context = jetstream::new(async_nats::connect(format!("127.0.0.1:{}", ports[0].0)).await?);
            let stream = context.create_stream(config.clone()).await?;
            stream.cached_info().cluster.clone().and_then(|cluster| cluster.leader).context("no leader yet")
        };
        let give_up = Instant::now() + PATIENCE;
        let leader = loop {
            match create().await {
                Ok(port) => break format!("127.0.0.1:{port}"),
                Err(error) => ensure!(Instant::now() < give_up, "NATS made no stream: {error}"),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        let context = jetstream::new(async_nats::connect(&leader).await?);
        Ok(Nats { _servers: servers, _lab: lab, leader, context })
    }
}

impl Broker for Nats {
    const SYSTEM: &'static str = "NATS";

    async fn publish(&self, message: Bytes) -> Result<()> {
        Ok(self.context.publish(TOPIC, message).await?.await.map(drop)?)
    }

    /// An ordered push consumer, which needs no acknowledgements and is NATS's fastest.
    async fn subscribe(&self) -> Result<impl Subscriber> {
        let client = async_nats::connect(&self.leader).await?;
        let config = push::OrderedConfig {
            deliver_subject: client.new_inbox(),
            deliver_policy: DeliverPolicy::New,
            ..Default::default()
        };
        Ok(jetstream::new(client).get_stream(TOPIC).await?.create_consumer(config).await?.messages().await?)
    }
}

impl Subscriber for push::Ordered {
    async fn receive(&mut self) -> Result<u64> {
        Ok(self.next().await.context("the subscription ended")?.map(|_| 1)?)
    }
}
