//! The quick set of seeds. Each runs in a child process, which is this test program again.

use crate::{run_here, this_program};

const SEED_VARIABLE: &str = "NAMERING_SIMULATOR_SEED";

/// The line that sums up the run.
fn run_in_child(seed: u64) -> String {
    let mut child = this_program();
    child.args(["--exact", "tests::child", "--ignored", "--nocapture"]).env(SEED_VARIABLE, seed.to_string());
    let output = child.output().unwrap();
    assert!(output.status.success(), "seed {seed} failed {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().find(|line| line.contains("digest")).unwrap().into()
}

#[test]
#[ignore = "the other tests run it"]
fn child() {
    run_here(std::env::var(SEED_VARIABLE).map_or(0, |seed| seed.parse().unwrap()), None);
}

#[test]
fn the_ring_keeps_its_promises_under_faults() {
    (0..16).for_each(|seed| drop(run_in_child(seed)));
}

#[test]
fn a_seed_replays_exactly() {
    let runs = || [100, 101, 102].map(run_in_child);
    let first = runs();
    assert_eq!(first, runs());
    assert_ne!(first[0], first[1]);
}
