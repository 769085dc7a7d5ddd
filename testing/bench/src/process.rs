//! Peers' programs.

use anyhow::{Result, ensure};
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
