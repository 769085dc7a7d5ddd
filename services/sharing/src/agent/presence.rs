//! A running site holds the name `share/SITE`, which keeps out a second agent and lists the site's exports.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use namering_client::{Client, Condition};
use namering_common::text::excerpt;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::timeout;
use tracing::{debug, info, warn};

use crate::config::{Config, Import};
use crate::error::{Error, Result};
use crate::wire::{Column, locate};

const FORMAT: u32 = 2;
const LIFE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const WITHDRAW_WAIT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Card {
    format: u32,
    /// A hash of the database's path. An agent that was killed need not wait for its own claim to expire.
    holder: u64,
    run: u64,
    exports: BTreeMap<String, Vec<Column>>,
}

pub struct Presence {
    client: Client,
    config: Arc<Config>,
    name: String,
    card: Bytes,
    wake: Notify,
}

impl Presence {
    /// Fails if the name is taken, or if a provider that is running refuses an import.
    pub async fn claim(client: Client, config: Arc<Config>) -> Result<Presence> {
        let mut hasher = DefaultHasher::new();
        config.database.canonicalize().ok().hash(&mut hasher);
        let exports = config.exports.iter().map(|export| (export.name.clone(), export.columns())).collect();
        let card = Card { format: FORMAT, holder: hasher.finish(), run: fastrand::u64(..), exports };
        let value = serde_json::to_vec(&card).expect("a card has a JSON form").into();
        let presence = Presence { client, name: name_of(&config.site), config, card: value, wake: Notify::new() };
        for import in &presence.config.imports {
            presence.check_provider(import).await?;
        }
        let when = match presence.client.lookup(&presence.name).await?.value {
            Some(held) if parse(&held).is_some_and(|held| held.holder == card.holder) => Condition::Value(held),
            _ => Condition::Absent,
        };
        if presence.hold(when).await? { Ok(presence) } else { Err(presence.taken()) }
    }

    /// Renews the claim and watches the providers, until there is a reason to stop.
    pub async fn keep(&self) -> Error {
        let mut running = BTreeMap::new();
        loop {
            match self.tend(&mut running).await {
                Ok(()) => {}
                Err(Error::Ring(error)) => debug!("the site's name was not renewed: {error}"),
                Err(error) => return error,
            }
            let _ = timeout(RENEW_EVERY, self.wake.notified()).await;
        }
    }

    pub fn check_soon(&self) {
        self.wake.notify_one();
    }

    /// If this fails, the name expires.
    pub async fn withdraw(&self) {
        let _ = timeout(WITHDRAW_WAIT, self.client.delete_if(&self.name, Condition::Value(self.card.clone()))).await;
    }

    async fn tend<'a>(&'a self, running: &mut BTreeMap<&'a str, bool>) -> Result<()> {
        if !self.hold(Condition::Value(self.card.clone())).await? && !self.hold(Condition::Absent).await? {
            return Err(self.taken());
        }
        for import in &self.config.imports {
            let (site, is_running) = (import.provider().0, self.check_provider(import).await?);
            match (running.insert(site, is_running), is_running) {
                (None | Some(true), false) => {
                    warn!("provider {site} is not running; its rows stay, and edits wait for it")
                }
                (Some(false), true) => info!("provider {site} is running"),
                _ => {}
            }
        }
        Ok(())
    }

    async fn hold(&self, when: Condition) -> Result<bool> {
        Ok(self.client.insert_if(&self.name, &self.card, Some(LIFE), when).await?.value.is_some())
    }

    /// Whether the provider is running. Fails if it is, and does not offer what `import` asks for.
    async fn check_provider(&self, import: &Import) -> Result<bool> {
        let (site, export) = import.provider();
        let Some(card) = self.client.lookup(name_of(site)).await?.value else { return Ok(false) };
        let offered = parse(&card).ok_or("its site runs another version of namering".to_owned()).and_then(|card| {
            let names: Vec<_> = card.exports.keys().map(|name| excerpt(name)).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            let columns = card.exports.get(export).ok_or(format!("there is no such export; {site} has {names}"))?;
            locate(&import.columns(), columns)
        });
        offered
            .map(|_| true)
            .map_err(|reason| Error::Unfit(format!("the import from {} is refused: {reason}", import.from)))
    }

    fn taken(&self) -> Error {
        let (site, seconds) = (&self.config.site, LIFE.as_secs());
        Error::Unfit(format!(
            "another agent is running site {site}; the name is free {seconds} seconds after it has gone"
        ))
    }
}

fn name_of(site: &str) -> String {
    format!("share/{site}")
}

fn parse(value: &[u8]) -> Option<Card> {
    serde_json::from_slice(value).ok().filter(|card: &Card| card.format == FORMAT)
}
