//! Time to live through failover and hand-off.

use std::time::Duration;

use namering_client::{Client, Condition, Deadline};
use namering_testing::Lab;

use crate::{connect, soon};

const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

async fn deadline(client: &Client, name: &str) -> Option<Deadline> {
    client.entry(name).await.unwrap().value?.expiry
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_leader_neither_extends_a_life_nor_forgets_a_renewal() {
    let lab = Lab::default();
    let [_bootstrap, _neighbour, owner] = lab.ring([0, 300, 600]);
    let client = connect(&lab).await;
    let brief = Some(Duration::from_secs(3));
    for (name, life) in [("400", HOUR), ("401", brief), ("402", Some(Duration::from_secs(30)))] {
        client.insert_if(name, "up", life, Condition::Always).await.unwrap();
    }
    client.renew("402", HOUR, Condition::Present).await.unwrap().value.unwrap();
    let mut last = deadline(&client, "400").await.unwrap();
    let renewed_ms = deadline(&client, "402").await.unwrap().at_ms;
    let mut gone = false;
    // Says whether the brief name is gone.
    let mut check = async || {
        let now = deadline(&client, "400").await.unwrap();
        assert!(now.at_ms == last.at_ms && now.left_ms <= last.left_ms, "{last:?} became {now:?}");
        assert_eq!(deadline(&client, "402").await.unwrap().at_ms, renewed_ms);
        let alive = deadline(&client, "401").await.is_some();
        assert!(!(gone && alive), "an expired name came back");
        (last, gone) = (now, !alive);
        gone
    };

    drop(owner);
    check().await;
    let _owner = lab.member(600, &[]);
    lab.wait_until_healthy(&[0, 300, 600]);
    check().await;
    let mut taker = lab.member(450, &[]);
    soon(async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
    taker.ok("exit");
    check().await;
}
