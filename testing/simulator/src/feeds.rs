//! Clients that follow a watch or a topic through the run, and check at its end that they missed nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use namering_client::{Client, Retention, Revision, Sequence, Start, Subscription, WatchEvent};
use tokio::time::{Instant, timeout, timeout_at};

use crate::entropy::one_in;
use crate::workload::{PREFIX, Workload};

const LISTENING_TURN: Duration = Duration::from_millis(250);
/// Enough for every name with a time to live to expire, even by the slowest clock.
const CATCH_UP_TURNS: u32 = 40;

/// What a watcher makes of its events.
#[derive(Default)]
struct Mirror {
    names: BTreeMap<Bytes, Revision>,
    /// For each name, the revisions seen since the watch last started again.
    chains: BTreeMap<Bytes, Vec<Revision>>,
    earlier_chains: Vec<(Bytes, Vec<Revision>)>,
}

impl Mirror {
    fn note(&mut self, event: WatchEvent) {
        tracing::debug!("{event:?}");
        let (name, revision, exists) = match event {
            WatchEvent::Present(name, entry) => (name, entry.revision, true),
            WatchEvent::Changed(change) => (change.name, change.revision, change.value.is_some()),
            WatchEvent::Listed => return,
            WatchEvent::Missed => {
                self.names.clear();
                return self.earlier_chains.extend(std::mem::take(&mut self.chains));
            }
        };
        let chain = self.chains.entry(name.clone()).or_default();
        assert!(chain.last() < Some(&revision), "the watch gave {name:?} at revision {revision} after {chain:?}");
        chain.push(revision);
        if exists {
            self.names.insert(name, revision);
        } else {
            self.names.remove(&name);
        }
    }
}

impl Workload {
    pub async fn watch(&self, client: &Client) {
        let (mut watch, mut mirror, mut turns_left) = (client.watch(PREFIX), Mirror::default(), CATCH_UP_TURNS);
        loop {
            let end_of_turn = Instant::now() + LISTENING_TURN;
            while let Ok(event) = timeout_at(end_of_turn, watch.next()).await {
                self.tolerate(event).into_iter().for_each(|event| mirror.note(event));
            }
            if self.is_ending() {
                let listing = self.list(client).await.expect("a healthy ring answers");
                let listing: BTreeMap<_, _> = listing.into_iter().map(|(name, entry)| (name, entry.revision)).collect();
                if listing == mirror.names {
                    break;
                }
                turns_left -= 1;
                assert!(turns_left > 0, "the watch adds up to {:?}, and the listing is {listing:?}", mirror.names);
            }
        }
        for (name, chain) in mirror.earlier_chains.into_iter().chain(mirror.chains) {
            let is_skipped = |write: &Revision| chain.binary_search(write).is_err_and(|at| 0 < at && at < chain.len());
            let skipped = self.history.revisions_written(&name).into_iter().find(is_skipped);
            assert_eq!(skipped, None, "the watch silently skipped a write to {name:?}");
        }
    }

    /// Publishes to a topic that the other client host shares, and reads all of it back.
    pub async fn use_topic(&self, client: &Client, host: &str) {
        let topic = format!("topic{}", self.tags[0]);
        while self.tolerate(client.ensure_topic(&topic, Retention::default()).await).is_none() {}
        let mut reader = Reader { workload: self, client, topic: &topic, host, subscription: None, log: Vec::new() };
        let (possible, ()) = tokio::join!(self.publish(client, &topic, host), async {
            while !self.is_ending() {
                reader.listen().await;
            }
        });
        let end = client.topic(&topic).await.expect("a healthy ring answers").next;
        for _ in 0..CATCH_UP_TURNS {
            if (reader.log.len() as Sequence) + 1 < end {
                reader.listen().await;
            }
        }
        assert!(reader.log.len() as Sequence + 1 >= end, "{host} did not get every message before {end}");

        let ours = || reader.log.iter().zip(1..).filter(|(body, _)| body.starts_with(host.as_bytes()));
        assert!(ours().is_sorted_by(|(one, _), (next, _)| one < next), "messages were repeated or reordered");
        for (body, sequence) in ours() {
            let promised = possible.get(body).unwrap_or_else(|| panic!("{body:?} was refused, and is in the topic"));
            assert!(promised.is_none_or(|promised| promised == sequence), "{body:?} moved to {sequence}");
        }
        let delivered: BTreeSet<_> = ours().map(|(body, _)| body).collect();
        let lost = possible.iter().find(|(body, sequence)| sequence.is_some() && !delivered.contains(body));
        assert_eq!(lost, None, "an acknowledged message is lost");
    }

    /// The messages that may be in the topic, with the sequence number of each that was acknowledged.
    async fn publish(&self, client: &Client, topic: &str, host: &str) -> BTreeMap<Bytes, Option<Sequence>> {
        let (mut possible, mut bodies) =
            (BTreeMap::new(), (0..).map(|count| Bytes::from(format!("{host} {count:06}"))));
        while self.think().await {
            let mut outstanding = Vec::new();
            for body in bodies.by_ref().take(fastrand::usize(..3)) {
                let publishing = client.start_publish(topic.to_owned(), vec![body.clone()]).await;
                outstanding.push((body, publishing.expect("the client's queue has room")));
            }
            for (body, publishing) in outstanding {
                let result = publishing.acknowledged().await;
                let may_be_there = result.as_ref().err().is_none_or(|error| error.may_have_applied());
                let sequence = self.tolerate(result).map(|answer| answer.value.sequence);
                possible.extend(may_be_there.then_some((body, sequence)));
            }
        }
        possible
    }
}

/// A named subscriber, which now and then subscribes anew and so gets again what it has not acknowledged.
struct Reader<'a> {
    workload: &'a Workload,
    client: &'a Client,
    topic: &'a str,
    host: &'a str,
    /// With the sequence number that it must deliver next.
    subscription: Option<(Subscription, Sequence)>,
    log: Vec<Bytes>,
}

impl Reader<'_> {
    async fn listen(&mut self) {
        let Some((subscription, next)) = &mut self.subscription else {
            let subscribed = self.client.subscribe(self.topic, self.host, Start::Beginning).await;
            self.subscription = self.workload.tolerate(subscribed).map(|new| {
                let next = new.position();
                assert!(next <= self.log.len() as Sequence + 1, "{} resumed past a message, at {next}", self.host);
                (new, next)
            });
            return;
        };
        let delivery = timeout(LISTENING_TURN, subscription.next()).await;
        let Some(delivery) = delivery.ok().and_then(|delivery| self.workload.tolerate(delivery)) else { return };
        for message in delivery.messages {
            assert_eq!(message.sequence, *next, "{} got a message out of turn", self.host);
            match self.log.get(*next as usize - 1) {
                Some(known) => assert_eq!(*known, message.body, "message {next} has changed"),
                None => self.log.push(message.body),
            }
            *next += 1;
        }
        if one_in(5) {
            self.workload.tolerate(subscription.acknowledge(*next - 1).await);
        } else if one_in(20) {
            self.subscription = None;
        }
    }
}
