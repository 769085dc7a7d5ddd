//! Slows a bulk copy while the server has clients, so that they keep most of the processor and the disk.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::counters::Counters;

const PAUSE_PER_WORK: u32 = 6;
/// However slow a step is, the copy goes on at a useful rate.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct Pacer {
    counters: Arc<Counters>,
    answered: u64,
    step_started: Instant,
}

impl Pacer {
    pub fn new(counters: &Arc<Counters>) -> Pacer {
        Pacer { counters: counters.clone(), answered: counters.answered(), step_started: Instant::now() }
    }

    /// Ends a step, and says how long to pause. `None` if no client was answered since the step before.
    pub fn end_step(&mut self) -> Option<Duration> {
        let (now, answered) = (Instant::now(), self.counters.answered());
        let pause = LONGEST_PAUSE.min(PAUSE_PER_WORK * (now - self.step_started));
        let pause = (std::mem::replace(&mut self.answered, answered) != answered).then_some(pause);
        self.step_started = now + pause.unwrap_or_default();
        pause
    }

    pub async fn rest(&mut self) {
        if let Some(pause) = self.end_step() {
            sleep(pause).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_step_in_which_a_client_was_answered_ends_in_a_pause() {
        let counters = Arc::<Counters>::default();
        counters.writes.add(1, Duration::ZERO);
        let mut pacer = Pacer::new(&counters);
        assert_eq!(pacer.end_step(), None);
        counters.reads.add(1, Duration::ZERO);
        assert!(pacer.end_step().is_some_and(|pause| pause <= LONGEST_PAUSE));
        assert_eq!(pacer.end_step(), None);
    }
}
