//! The queries of one run, each with its engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::MatchArgs;
use super::log::Log;
use super::output::Outputs;
use crate::compile::MAX_QUERIES;
use crate::report::NamedEvent;
use crate::{Engine, Event, Limits, Query, Report, Schema};

const METRICS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Running<'a> {
    args: &'a MatchArgs,
    schema: &'a Schema,
    log: &'a Log,
    queries: Vec<RunningQuery>,
    stopped: usize,
    position: u64,
    matches_left: u64,
    began: Instant,
    metrics_logged: Instant,
}

struct RunningQuery {
    number: usize,
    engine: Engine,
    is_stopped: bool,
    has_warned_of_clock: bool,
}

impl<'a> Running<'a> {
    pub fn new(args: &'a MatchArgs, schema: &'a Schema, log: &'a Log) -> Self {
        Self {
            args,
            schema,
            log,
            queries: Vec::new(),
            stopped: 0,
            position: 0,
            matches_left: args.max_matches.map_or(u64::MAX, u64::from),
            began: Instant::now(),
            metrics_logged: Instant::now(),
        }
    }

    pub fn add(&mut self, queries: Vec<Query>) {
        for query in queries {
            let number = self.queries.len() + 1;
            if number > MAX_QUERIES {
                return self.log.error(format_args!("{MAX_QUERIES} queries are running already"));
            }
            if self.args.verbose {
                let text = query.text().split_whitespace().collect::<Vec<_>>().join(" ");
                self.log.say(format_args!("Query {number} starts at #{}: {text}", self.position));
            }
            let engine = Engine::new(query, Limits::default());
            self.queries.push(RunningQuery { number, engine, is_stopped: false, has_warned_of_clock: false });
        }
    }

    pub fn is_done(&self) -> bool {
        self.matches_left == 0 || self.stopped == self.queries.len()
    }

    pub fn read(&mut self, event: Event, outputs: &mut Outputs) -> Result<()> {
        let (event, position) = (Arc::new(event), self.position);
        self.position += 1;
        if self.args.verbose {
            self.log.say(format_args!("#{position} {}", NamedEvent::new(&event, self.schema)));
        }
        for query in self.queries.iter_mut().filter(|query| !query.is_stopped) {
            let number = query.number;
            match query.engine.push(position, &event) {
                Ok(matches) => {
                    for (_, found) in (0..self.matches_left).zip(matches) {
                        self.matches_left -= 1;
                        outputs.write(&Report::new(number, &found, self.schema))?;
                    }
                }
                Err(reason) => {
                    self.log.error(format_args!("query {number} was stopped at #{position}: {reason}"));
                    query.is_stopped = true;
                    self.stopped += 1;
                }
            }
            if !query.has_warned_of_clock && query.engine.statistics().late_events > 0 {
                query.has_warned_of_clock = true;
                self.log.warn(format_args!(
                    "query {number}: the clock goes back at #{position}; \
                     a late event counts as happening at the latest time seen"
                ));
            }
        }
        outputs.flush()
    }

    pub fn log_metrics_if_due(&mut self) {
        if self.args.log_metrics && self.metrics_logged.elapsed() >= METRICS_INTERVAL {
            self.metrics_logged = Instant::now();
            self.log_metrics();
        }
    }

    pub fn finish(self) -> Result<()> {
        if self.args.log_metrics {
            self.log_metrics();
        }
        ensure!(self.stopped == 0, "{} of {} queries were stopped", self.stopped, self.queries.len());
        Ok(())
    }

    fn log_metrics(&self) {
        let seconds = self.began.elapsed().as_secs_f64();
        for RunningQuery { number, engine, .. } in &self.queries {
            self.log.say(format_args!("Query {number} after {seconds:.3} s: {}", engine.statistics()));
        }
    }
}
