//! Peers' programs, and what Linux reports about a running program.

use anyhow::{Context, Result, ensure};
use namering_testing::{Lab, Program};

/// Starts a program from PATH. The words of `line` hold no spaces.
pub fn start(lab: &Lab, line: &str) -> Program {
    lab.start("/usr/bin/env", &line.split_whitespace().collect::<Vec<_>>())
}

/// Runs a program from PATH to its end, and returns what it printed.
pub fn output(lab: &Lab, line: &str) -> Result<String> {
    let output = lab.command("/usr/bin/env", &line.split_whitespace().collect::<Vec<_>>()).output()?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// User and system time together, in the kernel's steps of 10 ms.
pub fn cpu_seconds(program: &Program) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", program.id()))?;
    let fields = stat.rsplit_once(')').context("no program name")?.1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()? / 100.0)).sum()
}
