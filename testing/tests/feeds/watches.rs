//! A watcher sees every change, or is told that it did not.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use namering_client::{Change, ChangeKind, Client, Condition, Revision, Watch, WatchEvent};
use namering_testing::Lab;

use crate::{connect, soon};

/// What a watcher believes, by its events alone.
#[derive(Default)]
struct Mirror {
    names: BTreeMap<Bytes, Bytes>,
    revisions: BTreeMap<Bytes, Revision>,
    changes: Vec<Change>,
    gaps: usize,
}

impl Mirror {
    /// Applies events up to the first that is `last`.
    async fn follow(&mut self, watch: &mut Watch, last: impl Fn(&WatchEvent) -> bool) {
        loop {
            let event = soon(watch.next()).await.unwrap();
            match event.clone() {
                WatchEvent::Present(name, entry) => self.set(name, entry.value, entry.revision),
                WatchEvent::Changed(change) => {
                    self.set(change.name.clone(), change.value.clone(), change.revision);
                    self.changes.push(change);
                }
                WatchEvent::Missed => *self = Mirror { gaps: self.gaps + 1, ..Mirror::default() },
                WatchEvent::Listed => {}
            }
            if last(&event) {
                return;
            }
        }
    }

    fn set(&mut self, name: Bytes, value: Option<Bytes>, revision: Revision) {
        assert!(self.revisions.insert(name.clone(), revision) < Some(revision), "{name:?} went back or repeated");
        match value {
            Some(value) => self.names.insert(name, value),
            None => self.names.remove(&name),
        };
    }

    async fn list(&mut self, watch: &mut Watch) {
        self.follow(watch, |event| *event == WatchEvent::Listed).await;
    }
}

/// Sets, deletes and lets expire one name until told to stop. Answers the revisions of its writes.
async fn churn(client: Client, name: String, stop: Arc<AtomicBool>) -> Vec<Revision> {
    let mut revisions = Vec::new();
    while !stop.load(Relaxed) {
        for life in [None, Some(Duration::from_millis(1)), None] {
            revisions.extend(client.insert_if(&name, "busy", life, Condition::Always).await.unwrap().value);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        revisions.extend(client.delete(&name).await.unwrap().value);
    }
    revisions.push(client.insert(&name, "last").await.unwrap().value);
    revisions
}

#[tokio::test(flavor = "multi_thread")]
async fn every_change_arrives_once_through_failover_snapshot_and_hand_off() {
    let lab = Lab::default();
    let [_bootstrap, _neighbour, owner] = lab.ring([0, 300, 600]);
    let client = connect(&lab).await;
    client.insert("api/old", "there").await.unwrap();
    let (mut watch, mut mirror) = (client.watch("api/"), Mirror::default());
    mirror.list(&mut watch).await;
    assert_eq!(mirror.names, [("api/old".into(), "there".into())].into());

    // The tags put names in every arc, and in the part that moves.
    let names = ["api/{a}", "api/{b}", "api/{c}", "api/{d}", "api/{g}", "api/{k}"];
    let watcher = tokio::spawn(async move {
        let is_last =
            |event: &WatchEvent| matches!(event, WatchEvent::Changed(change) if change.value == Some("last".into()));
        for _ in names {
            mirror.follow(&mut watch, is_last).await;
        }
        mirror
    });
    let stop = Arc::new(AtomicBool::new(false));
    let writers = names.map(|name| tokio::spawn(churn(client.clone(), name.into(), stop.clone())));
    drop(owner);
    // This trims the log, so the owner can only come back by a snapshot.
    for _ in 0..24 {
        client.insert("400", vec![0; 1 << 20]).await.unwrap();
    }
    let _owner = lab.member(600, &[]);
    lab.wait_until_healthy(&[0, 300, 600]);
    lab.member(500, &[]).ok("exit");
    stop.store(true, Relaxed);

    let (written, mirror) = (join_all(writers).await, watcher.await.unwrap());
    assert_eq!(mirror.gaps, 0);
    for (name, written) in names.into_iter().zip(written) {
        let seen = mirror.changes.iter().filter(|change| change.name == name);
        let (expiries, writes): (Vec<_>, Vec<_>) = seen.partition(|change| change.kind == ChangeKind::Expired);
        assert_eq!(writes.iter().map(|change| change.revision).collect::<Vec<_>>(), written.unwrap(), "{name}");
        assert_eq!(expiries.len(), writes.len() / 4, "{name}");
    }
    let mut listed = Mirror::default();
    listed.list(&mut client.watch("api/")).await;
    assert_eq!(mirror.names, listed.names);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_that_stops_reading_holds_nobody_up_and_is_told_of_the_gap() {
    let lab = Lab::default();
    let _servers = lab.ring([0]);
    let client = connect(&lab).await;
    client.insert("big/doomed", "x").await.unwrap();
    let [mut slow, mut quick] = [(); 2].map(|()| (client.watch("big/"), Mirror::default()));
    slow.1.list(&mut slow.0).await;
    quick.1.list(&mut quick.0).await;

    client.delete("big/doomed").await.unwrap();
    for round in 0..20 {
        let revision = client.insert("big/value", vec![round; 1 << 20]).await.unwrap().value;
        let is_it = |event: &WatchEvent| matches!(event, WatchEvent::Changed(change) if change.name == "big/value" && change.revision == revision);
        quick.1.follow(&mut quick.0, is_it).await;
    }
    slow.1.list(&mut slow.0).await;
    assert_eq!((slow.1.gaps, quick.1.gaps), (1, 0));
    assert!(slow.1.names == quick.1.names && slow.1.names.len() == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_the_listing_already_showed_is_not_repeated() {
    let lab = Lab::default();
    let _servers = lab.ring([0]);
    let client = connect(&lab).await;
    client.insert("10", "first").await.unwrap();
    let (mut watch, mut mirror) = (client.watch("10"), Mirror::default());
    // Positions are listed in rising order, so this stops long before 1000.
    mirror.follow(&mut watch, |_| true).await;
    for value in ["one", "two"] {
        client.insert("1000", value).await.unwrap();
    }
    mirror.list(&mut watch).await;
    client.insert("1000", "three").await.unwrap();
    mirror.follow(&mut watch, |_| true).await;
    assert_eq!(mirror.changes[0].value, Some("three".into()));
}
