//! Service discovery: `discovery NAME ADDRESS` runs an instance, and `discovery` alone follows the instances.
//!
//! The ring is at `NAMERING_SERVER`, or else at the sample bootstrap's address.

use std::collections::BTreeMap;
use std::time::Duration;

use namering_client::{ChangeKind, Client, Condition, Error, WatchEvent};
use namering_common::text::shown;

const LEADER: &str = "api/leader";
const LIFE: Option<Duration> = Some(Duration::from_secs(3));
const RENEW_EVERY: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("NAMERING_SERVER").unwrap_or("127.0.0.1:7400".into());
    let client = Client::connect(servers.split(',')).await?;
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => follow(&client).await,
        [name, address] => serve(&client, name, address).await,
        _ => return Err("usage: discovery [NAME ADDRESS]".into()),
    }
    Ok(())
}

/// Stays registered, and leads whenever nobody else does.
async fn serve(client: &Client, name: &str, address: &str) {
    let mut term = None;
    loop {
        let was = term;
        term = renew(client, name, address, term).await.unwrap_or_else(|error| {
            eprintln!("{error}");
            None
        });
        match (was, term) {
            (None, Some(revision)) => println!("{name} leads, with the fencing number {revision}"),
            (Some(_), None) => println!("{name} leads no longer"),
            _ => {}
        }
        tokio::time::sleep(RENEW_EVERY).await;
    }
}

/// Answers the revision of this instance's claim to lead, if it has one.
async fn renew(client: &Client, name: &str, address: &str, term: Option<u64>) -> Result<Option<u64>, Error> {
    let own = format!("api/{name}");
    if client.renew(&own, LIFE, Condition::Value(address.to_owned().into())).await?.value.is_none() {
        client.insert_if(&own, address, LIFE, Condition::Always).await?;
    }
    let claim = match term {
        Some(revision) => client.renew(LEADER, LIFE, Condition::Revision(revision)).await?,
        None => client.insert_if(LEADER, name, LIFE, Condition::Absent).await?,
    };
    Ok(claim.value)
}

/// Keeps a copy of the names under `api/`, and prints it whenever it changes.
async fn follow(client: &Client) {
    let (mut watch, mut names) = (client.watch("api/"), BTreeMap::new());
    loop {
        match watch.next().await {
            Ok(WatchEvent::Present(name, entry)) => drop(names.insert(name, entry.value.unwrap_or_default())),
            Ok(WatchEvent::Missed) => names.clear(),
            Ok(WatchEvent::Changed(change)) if change.kind == ChangeKind::Renewed => {}
            Ok(event) => {
                if let WatchEvent::Changed(change) = event {
                    names.remove(&change.name);
                    names.extend(change.value.map(|value| (change.name, value)));
                }
                let pairs: Vec<_> =
                    names.iter().map(|(name, value)| format!("{}={}", shown(name), shown(value))).collect();
                println!("[{}]", pairs.join(", "));
            }
            Err(error) => {
                eprintln!("{error}");
                tokio::time::sleep(RENEW_EVERY).await;
            }
        }
    }
}
