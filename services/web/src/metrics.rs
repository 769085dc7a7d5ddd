//! Metrics as plain data, and their text for Prometheus.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub struct Metric {
    /// A counter's gets `_total` added.
    pub name: &'static str,
    pub help: &'static str,
    /// All of one kind. A metric with none is left out.
    pub samples: Vec<(Labels, Sample)>,
}

#[derive(Debug)]
pub enum Sample {
    Counter(u64),
    Gauge(u64),
    /// Each bucket is an upper bound, and how many fell between the bound before and that one.
    Histogram {
        sum: f64,
        buckets: Vec<(f64, u64)>,
    },
}

impl Sample {
    fn kind(&self) -> MetricType {
        match self {
            Sample::Counter(_) => MetricType::Counter,
            Sample::Gauge(_) => MetricType::Gauge,
            Sample::Histogram { .. } => MetricType::Histogram,
        }
    }

    fn encode(&self, encoder: &mut MetricEncoder) -> fmt::Result {
        match self {
            Sample::Counter(count) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
            // The encoder refuses what does not fit a signed number.
            Sample::Gauge(level) => encoder.encode_gauge(&i64::try_from(*level).unwrap_or(i64::MAX)),
            Sample::Histogram { sum, buckets } => {
                let count = buckets.iter().map(|(_, count)| count).sum();
                encoder.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)
            }
        }
    }
}

impl Collector for Metric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some((_, first)) = self.samples.first() else { return Ok(()) };
        let mut family = encoder.encode_descriptor(self.name, self.help, None, first.kind())?;
        self.samples.iter().try_for_each(|(labels, sample)| match labels.is_empty() {
            true => sample.encode(&mut family),
            false => sample.encode(&mut family.encode_family(labels)?),
        })
    }
}

pub(crate) fn encode(metrics: Vec<Metric>) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    metrics.into_iter().for_each(|metric| registry.register_collector(Box::new(metric)));
    text::encode(&mut text, &registry).expect("a string takes any text");
    text
}
