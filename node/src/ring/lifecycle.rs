//! What an operator has a server do: found a ring, enter, exit, close the ring down, stop.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use namering_client::{Client, Route};
use namering_common::frame::Channel;
use namering_common::map::{Member, Phase, RingMap};
use namering_common::message::{Directions, Refusal, Request};
use namering_common::op::Op;
use namering_common::position::{Position, Range, ServerId};
use tokio::time::{Instant, sleep};

use super::admission::{Change, check_room, stuck};
use super::seed::Seed;
use super::survey::{Extra, Survey, servers_are};
use crate::net::peer::PeerRequest;
use crate::node::Node;
use crate::state::{Machine, Stage};
use crate::{Error, Standing};

const POLL_PAUSE: Duration = Duration::from_millis(10);
/// How long to wait for servers that do not answer.
const OUTAGE_WAIT: Duration = Duration::from_secs(5);
/// How long to wait for a ring that is working on this change or an earlier one.
const CHANGE_WAIT: Duration = Duration::from_secs(3600);
const STEP_DOWN_WAIT: Duration = Duration::from_secs(1);
const SLOW_COPY_BYTES_PER_SECOND: u64 = 4 << 20;

#[derive(Debug)]
pub struct Entered {
    pub range: Range,
    pub predecessor: ServerId,
    pub successor: ServerId,
    /// The walk from the bootstrap to the server that held this ID. Empty if `already`.
    pub path: Vec<ServerId>,
    /// The server was in the ring before it was asked.
    pub already: bool,
}

#[derive(Debug)]
pub struct Exited {
    pub range: Range,
    pub successor: ServerId,
}

/// Paces retries: for long while the ring is busy, and briefly while it cannot answer.
struct Patience {
    started: Instant,
    last_progress: Instant,
    /// An attempt may have taken effect.
    unsure: bool,
}

impl Patience {
    fn new() -> Patience {
        Patience { started: Instant::now(), last_progress: Instant::now(), unsure: false }
    }

    async fn bear(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        self.unsure |= matches!(refusal, Refusal::Unsure(_));
        match refusal {
            Refusal::Busy(_) if self.started.elapsed() < CHANGE_WAIT => self.last_progress = Instant::now(),
            Refusal::Busy(_) | Refusal::Denied(_) => return Err(refusal.unsure_if(self.unsure)),
            _ if self.last_progress.elapsed() > OUTAGE_WAIT => return Err(refusal.unsure_if(self.unsure)),
            _ => {}
        }
        sleep((self.started.elapsed() / 20).clamp(POLL_PAUSE / 2, POLL_PAUSE * 5)).await;
        Ok(())
    }
}

impl Node {
    pub fn not_a_member(&self) -> Error {
        match self.identity.standing() {
            Standing::Removed => Error::Refused(
                "this server was removed from the ring while it was away; start it with --fresh to enter as a new server".into(),
            ),
            Standing::Halted(remedy) => Error::Refused(remedy),
            Standing::Outside | Standing::Member => Error::Outside,
        }
    }

    pub async fn found_ring(self: &Arc<Node>, seed: Seed, data_fingerprint: Option<u64>) -> Result<(), Error> {
        let _changing = self.replicas.changing.lock().await;
        let card = self.identity.card();
        if card.id != Position::BOOTSTRAP || self.identity.standing() != Standing::Outside {
            return Err(Error::Refused("only a bootstrap with no stored ring can start one".into()));
        }
        seed.check_room(self.max_memory_bytes)?;
        let Seed(mut arc) = seed;
        Position::all().for_each(|position| arc.slot_mut(position).stage = Stage::Held);
        arc.recount();
        let [ring, directory, group] = [(); 3].map(|()| self.host().random());
        let (address, redis_address) = (card.address, card.redis_address);
        let member =
            Member { address, redis_address, disk: Some(card.disk), group, phase: Phase::Serving, down: false };
        let members = BTreeMap::from([(card.id, member)]);
        let (transfer, foundings, exits) = Default::default();
        let map = Arc::new(RingMap { ring, version: 1, directory, members, transfer, foundings, exits });
        let mut keeper = Machine::default();
        keeper.map = Some(map.clone());
        let replicas =
            [(directory, self.write_replica(Some(keeper)).await?), (group, self.write_replica(Some(arc)).await?)];
        let founded = self.identity.save_with(|saved| {
            (saved.standing, saved.map) = (Standing::Member, Some(map.clone()));
            (saved.replicas, saved.data_fingerprint) = (replicas.into(), data_fingerprint);
        });
        founded.await?;
        self.identity.announce();
        Ok(self.open_listed().await?)
    }

    pub async fn ready(&self, wait: Duration) -> Result<(), Error> {
        let give_up = Instant::now() + wait;
        loop {
            let survey = self.survey().await.map_err(|_| self.not_a_member())?;
            let member = &survey.map.members[&self.identity.id];
            if member.phase == Phase::Leaving || survey.leader(member.group).is_some() {
                return Ok(());
            }
            if Instant::now() >= give_up {
                return Err(Error::Refused(match survey.silent().next() {
                    Some(_) => format!(
                        "waiting for a majority: {} not answering; start what is stopped, name a member that \
                         moved with --join, or, only if a server and its disk are gone for good, run `evict ID --force`",
                        servers_are(survey.silent())
                    ),
                    None => "the arc is still being read from disk; requests will be answered when that is done".into(),
                }));
            }
            sleep(POLL_PAUSE).await;
        }
    }

    async fn ask_directory(&self, map: &RingMap, change: &Change) -> Result<(), Refusal> {
        let map = self.peers().call_leader(map, map.directory, &PeerRequest::Change(change.clone())).await?;
        self.identity.adopt(&map);
        Ok(())
    }

    /// Has a member's `change` admitted, waiting its turn.
    pub async fn request_change(&self, change: &Change) -> Result<(), Refusal> {
        let mut patience = Patience::new();
        while let Some(map) = self.identity.map()
            && let Err(refusal) = self.ask_directory(&map, change).await
        {
            let silence = async { stuck(&self.survey().await.ok()?) };
            let unsure = matches!(refusal, Refusal::Unsure(_));
            let cause = if unsure || matches!(refusal, Refusal::Unavailable(_)) { silence.await } else { None };
            patience.bear(cause.unwrap_or(refusal).unsure_if(unsure)).await?;
        }
        Ok(())
    }

    /// Watches the ring until `done`, or until this server is out of it.
    async fn watch_until(&self, done: impl Fn(&Survey) -> bool) -> Result<(), Refusal> {
        let mut patience = Patience::new();
        while let Ok(survey) = self.survey().await
            && !done(&survey)
        {
            let waiting =
                patience.bear(stuck(&survey).unwrap_or(Refusal::Busy("the hand-off is taking too long".into())));
            waiting
                .await
                .map_err(|cause| Refusal::Unsure(format!("the change will finish when it can, but for now {cause}")))?;
        }
        Ok(())
    }

    /// Gives leaders and copies time to reach their places, so that the next path ends at the owner.
    async fn let_settle(&self, mut map: Arc<RingMap>) {
        let start = Instant::now();
        loop {
            let survey = self.survey_all(map.clone(), Extra::Nothing).await;
            let largest_bytes = map.groups().map(|(group, _)| survey.bytes(group)).max().unwrap_or(0);
            let wait = STEP_DOWN_WAIT + Duration::from_secs(largest_bytes / SLOW_COPY_BYTES_PER_SECOND);
            let will_not_settle =
                start.elapsed() > wait || survey.map.changing().is_some() || survey.silent().next().is_some();
            if survey.is_healthy() || will_not_settle {
                return;
            }
            sleep(POLL_PAUSE / 2).await;
            map = self.identity.map().unwrap_or(map);
        }
    }

    async fn find_ring(&self, known: Option<&RingMap>) -> Result<RingMap, Refusal> {
        let members = known.iter().flat_map(|map| map.members.values().map(|member| &member.address));
        let others: Vec<_> =
            self.contacts.iter().chain(members).filter(|&address| *address != self.identity.address).collect();
        let mut cause = None;
        for address in others {
            match self.peers().links.call::<Directions>(address, Channel::Client, &Request::Map).await {
                Ok(directions) => return Ok(directions.map),
                Err(refusal) => drop(cause.get_or_insert(refusal)),
            }
        }
        Err(cause.unwrap_or(Refusal::Denied("no address of another server was given".into())))
    }

    /// Walks from the bootstrap to the server that holds this server's ID, then asks to be let in.
    async fn apply_to_enter(&self, map: &RingMap) -> Result<Vec<ServerId>, Refusal> {
        let (card, max_memory_bytes) = (self.identity.card(), self.max_memory_bytes);
        let id = card.id;
        let mut path = Vec::new();
        // If the ID is in use, the directory's answer matters more than the walk, which may never end.
        if !map.members.contains_key(&id) && map.changing().is_none() {
            let walked = async {
                let servers = map.members.values().filter(|member| member.disk.is_some()).map(|member| &member.address);
                let servers: Vec<_> = servers.cloned().collect();
                let client = Client::connect_with(self.host().clone(), servers).await?;
                client.routed(Route::Walk).submit(id, Op::Count).await?.await
            };
            path = walked.await.map_err(|error| Refusal::Unavailable(error.to_string()))?.path.servers().to_vec();
        }
        let version = map.version;
        self.ask_directory(map, &Change::Enter { card, max_memory_bytes, version }).await.map(|()| path)
    }

    pub async fn enter(&self) -> Result<Entered, Error> {
        let (id, mut path) = (self.identity.id, Vec::new());
        // A server that restarted during its exit may not have heard that it is out.
        let _ = self.survey().await;
        let already = match self.identity.standing() {
            Standing::Member => true,
            Standing::Outside => false,
            _ => return Err(self.not_a_member()),
        };
        // The disk's ID must not be forgotten once the ring knows it.
        self.identity.save().await?;
        let (mut patience, mut known) = (Patience::new(), None);
        while self.identity.standing() == Standing::Outside {
            let attempt = match self.find_ring(known.as_ref()).await {
                Ok(map) => self.apply_to_enter(known.insert(map)).await,
                Err(refusal) => Err(refusal),
            };
            match attempt {
                Ok(walked) => path = walked,
                Err(refusal) if known.is_none() => {
                    patience.bear(refusal).await.map_err(|cause| Error::NoRing(cause.to_string()))?
                }
                Err(refusal) => patience.bear(refusal).await?,
            }
        }
        self.watch_until(|survey| survey.map.members[&id].owns_arc()).await?;
        let Some(map) = self.identity.map() else {
            return Err(Error::Refused("the ring gave up on this server while it was entering; try again".into()));
        };
        self.let_settle(map.clone()).await;
        Ok(Entered {
            range: map.range(id),
            predecessor: map.predecessor(id),
            successor: map.successor(id),
            path,
            already,
        })
    }

    pub async fn exit(&self) -> Result<Exited, Error> {
        let card = self.identity.card();
        let before = self.identity.map().ok_or_else(|| self.not_a_member())?;
        self.request_change(&Change::Exit { id: card.id, disk: card.disk }).await?;
        let map = self.identity.map().unwrap_or(before);
        self.watch_until(|_| false).await?;
        self.identity.save().await?;
        if self.identity.standing() != Standing::Outside {
            return Err(self.not_a_member());
        }
        // Tells the others now, so that the next walk does not call here.
        if let Some(after) = self.identity.parting_map() {
            self.let_settle(after).await;
        }
        Ok(Exited { range: map.range(card.id), successor: map.successor(card.id) })
    }

    /// Answers the bootstrap's close-down once this server's exit has started.
    pub async fn exit_and_end(self: &Arc<Node>) -> Result<(), Refusal> {
        let card = self.identity.card();
        self.ask_directory(&*self.member_map()?, &Change::Exit { id: card.id, disk: card.disk }).await?;
        let node = self.clone();
        self.spawn(async move {
            while node.watch_until(|_| false).await.is_err() {}
            node.told_to_end.cancel();
        });
        Ok(())
    }

    pub async fn close_ring(&self) -> Result<(), Error> {
        let survey = self.survey().await.map_err(|_| self.not_a_member())?;
        if survey.silent().next().is_some() {
            return Err(Error::Refused(format!(
                "the ring cannot close down while {} down; start what is down, or remove it with `evict ID`",
                servers_are(survey.silent())
            )));
        }
        let bytes = survey.map.groups().map(|(group, _)| survey.bytes(group)).sum();
        check_room(&survey, self.identity.id, bytes, Some(self.max_memory_bytes))?;
        let mut patience = Patience::new();
        // From the highest ID down, so that each arc moves once, straight to the bootstrap.
        while let Some(map) = self.identity.map()
            && let Some((&last, _)) = map.members.last_key_value().filter(|&(&last, _)| last != self.identity.id)
        {
            match self.peers().call::<()>(&map, last, &PeerRequest::Close).await {
                Ok(()) => self.watch_until(|survey| !survey.map.members.contains_key(&last)).await?,
                Err(refusal) => patience.bear(refusal).await?,
            }
            // The last server has no one else to tell it that it is out.
            if let (Some(address), Some(after)) = (self.identity.address_of(&map, last), self.identity.map()) {
                self.question(&address, &after, Extra::Nothing).await;
            }
        }
        Ok(())
    }

    pub async fn stop(&self) {
        self.surroundings.stopping.store(true, Relaxed);
        self.identity.announce();
        let give_up = Instant::now() + STEP_DOWN_WAIT;
        while Instant::now() < give_up && self.replicas.running().iter().any(|replica| super::roster::has_heir(replica))
        {
            sleep(POLL_PAUSE).await;
        }
        let _changing = self.replicas.changing.lock().await;
        self.stopped.cancel();
        self.replicas.close(|_| true).await;
        if let Err(error) = self.save_and_tidy().await {
            tracing::warn!("cannot save the server's state: {error}");
        }
        for links in [&self.peers().links, &self.walks] {
            links.retain(|_| false);
        }
    }
}
