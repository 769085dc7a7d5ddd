//! Keeps a number of requests outstanding, and measures their rate and latency.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use namering_client::{Client, Error};
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy)]
pub struct Load {
    pub outstanding: usize,
    pub duration: Duration,
    /// Stops early after this many requests.
    pub requests: u64,
    /// Requests per second. Latency then counts from when a request was due, so a stall is not hidden.
    pub pace: Option<f64>,
}

pub struct Measurement {
    elapsed: Duration,
    latencies_ns: Histogram<u64>,
}

impl Default for Measurement {
    fn default() -> Measurement {
        Measurement { elapsed: Duration::ZERO, latencies_ns: Histogram::new(3).expect("three digits are allowed") }
    }
}

impl Measurement {
    pub fn record(&mut self, latency: Duration) {
        self.latencies_ns += latency.as_nanos() as u64;
    }

    pub fn requests(&self) -> u64 {
        self.latencies_ns.len()
    }

    pub fn per_second(&self) -> f64 {
        self.requests() as f64 / self.elapsed.as_secs_f64()
    }

    /// The latency that `percent` of the requests stayed within.
    pub fn latency_ms(&self, percent: f64) -> f64 {
        self.latencies_ns.value_at_percentile(percent) as f64 / 1e6
    }
}

impl Load {
    pub fn lasting(duration: Duration, outstanding: usize) -> Load {
        Load { outstanding, duration, requests: u64::MAX, pace: None }
    }

    pub fn counted(requests: u64, outstanding: usize) -> Load {
        Load { outstanding, duration: Duration::MAX, requests, pace: None }
    }

    /// Calls `request` with 0, 1, 2 and so on. The first error ends the run.
    pub async fn run<T, E>(self, request: impl AsyncFn(u64) -> Result<T, E>) -> Result<Measurement, E> {
        self.run_while(|| true, request).await
    }

    /// As [`Load::run`], and also ends once `wanted` is false.
    pub async fn run_while<T, E>(
        self,
        wanted: impl Fn() -> bool,
        request: impl AsyncFn(u64) -> Result<T, E>,
    ) -> Result<Measurement, E> {
        let measurement = RefCell::new(Measurement::default());
        let (next, start) = (Cell::new(0), Instant::now());
        let work = async || {
            let mut now = Instant::now();
            while next.get() < self.requests && wanted() {
                let number = next.replace(next.get() + 1);
                let due = self.pace.map_or(now, |pace| start + Duration::from_secs_f64(number as f64 / pace));
                if due - start >= self.duration {
                    break;
                } else if due > now {
                    sleep_until(due).await;
                }
                request(number).await?;
                now = Instant::now();
                measurement.borrow_mut().record(now - due);
            }
            Ok(())
        };
        let workers: FuturesUnordered<_> = (0..self.outstanding).map(|_| work()).collect();
        // Tokio's fairness budget would have each worker polled many times for nothing.
        tokio::task::coop::unconstrained(workers.try_collect::<()>()).await?;
        Ok(Measurement { elapsed: start.elapsed(), ..measurement.into_inner() })
    }
}

/// The names that a run uses, and the value that it gives them.
pub struct Names {
    pub prefix: String,
    pub count: u64,
    pub value: Vec<u8>,
}

impl Names {
    pub fn name(&self, number: u64) -> String {
        format!("{}{number:012}", self.prefix)
    }

    pub fn any(&self) -> String {
        self.name(fastrand::u64(..self.count))
    }

    /// Runs `request` once for each name, as fast as it goes.
    pub async fn each<T, E>(&self, request: impl AsyncFn(String) -> Result<T, E>) -> Result<Measurement, E> {
        let outstanding = ((8 << 20) / (self.value.len() + 1)).clamp(1, 4096);
        Load::counted(self.count, outstanding).run(async |number| request(self.name(number)).await).await
    }

    pub async fn insert_all(&self, client: &Client) -> Result<Measurement, Error> {
        self.each(async |name| client.insert(name, &self.value).await).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_counted_load_makes_each_request_once_and_never_exceeds_its_outstanding() {
        let (seen, open, most_open) = (RefCell::new(Vec::new()), Cell::new(0), Cell::new(0));
        let request = async |number| {
            open.set(open.get() + 1);
            most_open.set(most_open.get().max(open.get()));
            tokio::task::yield_now().await;
            open.set(open.get() - 1);
            seen.borrow_mut().push(number);
            Ok::<_, ()>(())
        };
        assert_eq!(Load::counted(100, 7).run(request).await.unwrap().requests(), 100);
        seen.borrow_mut().sort_unstable();
        assert_eq!((seen.into_inner(), most_open.get()), ((0..100).collect(), 7));
    }
}
