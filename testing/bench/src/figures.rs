//! Collects each round's figures, and prints their medians as a table.

use std::fmt;

pub const OURS: &str = "namering";

#[derive(Default)]
pub struct Figures(Vec<Series>);

struct Series {
    work: String,
    system: &'static str,
    rounds: Vec<f64>,
}

impl Series {
    fn median(&self) -> f64 {
        let mut sorted = self.rounds.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
    }
}

/// To three significant digits.
fn rounded(value: f64) -> String {
    match value.abs() {
        1e6.. => rounded(value / 1e6) + "M",
        1e3.. => rounded(value / 1e3) + "k",
        100.0.. | 0.0 => format!("{value:.0}"),
        small => format!("{value:.*}", (2.0 - small.log10().floor()) as usize),
    }
}

impl Figures {
    pub fn add(&mut self, work: impl Into<String>, system: &'static str, value: f64) {
        let work = work.into();
        eprintln!("{system}: {work}: {}", rounded(value));
        match self.0.iter_mut().find(|series| series.work == work && series.system == system) {
            Some(series) => series.rounds.push(value),
            None => self.0.push(Series { work, system, rounds: vec![value] }),
        }
    }

    /// Runs `work`, and adds the seconds that it took namering.
    pub fn time<T>(&mut self, title: &str, work: impl FnOnce() -> T) -> T {
        let start = std::time::Instant::now();
        let result = work();
        self.add(format!("{title}, s"), OURS, start.elapsed().as_secs_f64());
        result
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | namering | Peer | namering ÷ peer |\n|---|---|---|---|")?;
        for ours in self.0.iter().filter(|series| series.system == OURS) {
            let peers = || self.0.iter().filter(|series| series.work == ours.work && series.system != OURS);
            let theirs: Vec<_> = peers().map(|peer| format!("{} {}", peer.system, rounded(peer.median()))).collect();
            let ratios = peers().map(|peer| ours.median() / peer.median());
            let ratios: Vec<_> = ratios.filter(|ratio| ratio.is_finite()).map(rounded).collect();
            writeln!(
                f,
                "| {} | {} | {} | {} |",
                ours.work,
                rounded(ours.median()),
                theirs.join("; "),
                ratios.join("; ")
            )?;
        }
        Ok(())
    }
}
