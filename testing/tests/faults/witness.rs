//! A client that writes without pause, and checks everything that it reads against what it was told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

use futures_util::future::join_all;
use namering_client::{Client, Condition, Route};
use namering_testing::{Lab, Program, wait_until};

/// Spread around the ring, so that every arc in these tests has some.
const COUNTERS: u16 = 16;

pub struct Witness {
    running: Arc<AtomicBool>,
    acknowledged: Arc<[AtomicU64]>,
    thread: JoinHandle<()>,
}

impl Witness {
    pub fn start(lab: &Lab, ids: &[u16]) -> Witness {
        let addresses: Vec<_> = ids.iter().map(|&id| lab.address(id)).collect();
        let running = Arc::new(AtomicBool::new(true));
        let acknowledged: Arc<[_]> = (0..COUNTERS).map(|_| AtomicU64::new(0)).collect();
        let (go_on, counts) = (running.clone(), acknowledged.clone());
        let watch = async move {
            let client = Client::connect(addresses).await.unwrap();
            let counters = (0..COUNTERS).zip(counts.iter()).map(|(index, count)| {
                let route = if index % 4 == 3 { Route::Walk } else { Route::Direct };
                count_up(client.routed(route), (index * 64 + 33).to_string(), count, &go_on)
            });
            join_all(counters).await;
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let witness = Witness { running, acknowledged, thread: std::thread::spawn(move || runtime.block_on(watch)) };
        witness.sees_every_arc_work();
        witness
    }

    #[track_caller]
    pub fn sees_every_arc_work(&self) {
        let before: Vec<_> = self.acknowledged.iter().map(|count| count.load(Relaxed)).collect();
        wait_until("writes to every arc", || {
            assert!(!self.thread.is_finished(), "the witness saw a wrong value");
            self.acknowledged.iter().zip(&before).all(|(count, before)| count.load(Relaxed) > before + 1)
        });
    }

    #[track_caller]
    pub fn finish(self) {
        self.sees_every_arc_work();
        self.running.store(false, Relaxed);
        self.thread.join().expect("the witness saw a wrong value");
    }
}

/// Replaces the value by compare-and-set, so a write that was lost, repeated or wrongly disowned shows.
async fn count_up(client: Client, name: String, acknowledged: &AtomicU64, running: &AtomicBool) {
    let (mut current, mut unknown) = (None, Vec::new());
    for number in 0u64.. {
        if !running.load(Relaxed) {
            return;
        }
        let value = Some(number.to_string().into());
        let when = current.clone().map_or(Condition::Absent, Condition::Value);
        match client.insert_if(&name, number.to_string(), None, when).await {
            Ok(written) if written.value.is_some() => {
                (current, unknown) = (value, Vec::new());
                acknowledged.fetch_add(1, Relaxed);
            }
            Ok(_) => assert!(!unknown.is_empty(), "{name} is no longer {current:?}"),
            Err(error) if error.may_have_applied() => unknown.push(value),
            Err(_) => {}
        }
        if let Ok(found) = client.lookup(&name).await {
            assert!(found.value == current || unknown.contains(&found.value), "{name}: {found:?}, not {current:?}");
            current = found.value;
        }
        // Leaves the processor to the servers of this test and of others.
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

/// Restarts a server that is already a member, and returns once its shell is ready.
pub fn restart(lab: &Lab, id: u16) -> Program {
    let mut server = lab.server(id, &["--json"]);
    server.ok("route walk");
    server
}

/// Loads `count` names with values of `bytes`.
pub fn load(lab: &Lab, shell: &mut Program, count: usize, bytes: usize) {
    let value = "v".repeat(bytes);
    lab.write("names.txt", (0..count).map(|number| format!("name{number} {value}\n")).collect::<String>());
    assert_eq!(shell.ok("load names.txt")["names"], count);
}

/// The names that `load` made and the ring still has, each of which must be held by exactly one arc.
#[track_caller]
pub fn loaded_names(lab: &Lab, ids: &[u16]) -> usize {
    let ring = lab.wait_until_healthy(ids);
    let held: u64 = ring["servers"].as_array().unwrap().iter().map(|server| server["names"].as_u64().unwrap()).sum();
    let mut client = lab.client();
    assert_eq!(client.ok("dump dump.jsonl")["names"], held);
    let dump = std::fs::read_to_string(lab.path("dump.jsonl")).unwrap();
    dump.lines().filter(|line| line.contains(":\"name")).count()
}
