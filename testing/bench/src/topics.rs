//! namering's topics beside NATS JetStream, each with three copies and its own Rust client.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use namering_client::{Client, Retention, Start, Subscription};
use namering_load::{Load, Names};

use crate::figures::{Figures, OURS};
use crate::registry::SPELL;
use crate::ring::Ring;

pub const TOPIC: &str = "events";
const OUTSTANDING: usize = 800;

pub trait Broker {
    const SYSTEM: &'static str;
    /// Returns once the message is acknowledged.
    async fn publish(&self, message: Bytes) -> Result<()>;
    /// A subscriber to new messages, on a connection of its own.
    async fn subscribe(&self) -> Result<impl Subscriber>;
}

pub trait Subscriber {
    /// Waits for messages, and says how many came.
    async fn receive(&mut self) -> Result<u64>;
}

struct Ours(Ring, Client);

impl Broker for Ours {
    const SYSTEM: &'static str = OURS;

    async fn publish(&self, message: Bytes) -> Result<()> {
        Ok(self.1.start_publish(TOPIC, vec![message]).await?.acknowledged().await.map(drop)?)
    }

    async fn subscribe(&self) -> Result<impl Subscriber> {
        Ok(self.0.client().await?.follow(TOPIC, Start::Now).await?)
    }
}

impl Subscriber for Subscription {
    async fn receive(&mut self) -> Result<u64> {
        let delivery = self.next().await?;
        ensure!(delivery.missed == 0, "a subscriber fell behind the topic's retention");
        Ok(delivery.messages.len() as u64)
    }
}

#[allow(clippy::await_holding_refcell_ref, reason = "one request is outstanding at a time")]
async fn measure<B: Broker>(broker: B, figures: &mut Figures, names: &Names) -> Result<()> {
    let message = Bytes::copy_from_slice(&names.value);
    let publish = async |_| broker.publish(message.clone()).await;
    let published = Load::lasting(SPELL, OUTSTANDING).run(publish).await?;
    figures.add("Acknowledged publishes, per second", B::SYSTEM, published.per_second());

    for (subscribers, messages) in [(1, names.count / 4), (20, names.count / 20)] {
        let readers = try_join_all((0..subscribers).map(|_| broker.subscribe())).await?;
        let reading = readers.into_iter().map(async |mut reader| {
            let mut received = 0;
            while received < messages {
                received += reader.receive().await?;
            }
            anyhow::Ok(())
        });
        let start = Instant::now();
        tokio::try_join!(Load::counted(messages, OUTSTANDING).run(publish), try_join_all(reading))?;
        let per_second = (subscribers * messages) as f64 / start.elapsed().as_secs_f64();
        figures.add(format!("Deliveries to {subscribers} while publishing, per second"), B::SYSTEM, per_second);
    }

    let reader = RefCell::new(broker.subscribe().await?);
    let round_trip = async |number| tokio::try_join!(publish(number), async { reader.borrow_mut().receive().await });
    let measured = Load::lasting(SPELL, 1).run(round_trip).await?;
    figures.add("Publish to delivery, one at a time, median ms", B::SYSTEM, measured.latency_ms(50.0));
    Ok(())
}

pub async fn compare(figures: &mut Figures, names: &Names) -> Result<()> {
    let ring = Ring::start(3, &[]);
    let client = ring.client().await?;
    client.create_topic(TOPIC, Retention::default()).await?;
    measure(Ours(ring, client), figures, names).await?;
    #[cfg(feature = "peers")]
    measure(crate::nats::Nats::start().await?, figures, names).await?;
    Ok(())
}
