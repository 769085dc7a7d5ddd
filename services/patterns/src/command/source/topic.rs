//! Reads what a topic of a ring keeps, and then what is published to it.

use std::time::Duration;

use anyhow::Result;
use namering_client::{Client, Delivery, Error, Message, Start, Subscription};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::LiveSource;
use super::reader::Origin;

const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Reaches the ring, and is called only for a TOPIC source. Another thread must be driving the runtime.
pub type Connect<'a> = &'a mut dyn FnMut() -> Result<(Client, Handle)>;

pub fn follow(origin: Origin, connect: Connect) -> Result<LiveSource> {
    let (client, runtime) = connect()?;
    let subscription = runtime.block_on(client.follow(&origin.name, Start::Beginning))?;
    let stream = origin.schema.stream_name(origin.stream);
    origin.log.say(format_args!("Stream {stream} reads {} from message {}", origin.name, subscription.position()));
    // A task does the waiting, because a thread that waited on the runtime's timers would panic at its end.
    let (sender, mut deliveries) = mpsc::channel(1);
    runtime.spawn(fetch(subscription, sender));
    Ok(Box::new(move |deliver| {
        let Origin { name, stream, schema, log } = &origin;
        while let Some(delivery) = deliveries.blocking_recv() {
            match delivery {
                Ok(Delivery { missed, messages }) => {
                    if missed > 0 {
                        log.warn(format_args!("{name}: messages that were removed before they were read: {missed}"));
                    }
                    for Message { sequence, time_ms, body } in messages {
                        let decoded = schema.decode_message(*stream, &body, time_ms);
                        origin.accept(format_args!("message {sequence}"), decoded).map_or(Ok(()), deliver)?;
                    }
                }
                Err(Error::Rejected(cause)) => anyhow::bail!("{name}: {cause}"),
                Err(outage) => log.warn(format_args!("{name}: {outage}; still trying")),
            }
        }
        Ok(())
    }))
}

/// Passes on each delivery, and the first error of each outage.
async fn fetch(mut subscription: Subscription, sender: mpsc::Sender<Result<Delivery, Error>>) {
    let mut is_out = false;
    loop {
        let delivery = subscription.next().await;
        let was_out = std::mem::replace(&mut is_out, delivery.is_err());
        let is_news = !was_out || matches!(delivery, Ok(_) | Err(Error::Rejected(_)));
        if sender.is_closed() || is_news && sender.send(delivery).await.is_err() {
            return;
        }
        if is_out {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
