//! Runs namering's real programs for tests: on loopback, on free ports, in a temporary folder.
//!
//! A [`Lab`] starts [`Program`]s. Dropping a program kills it, and prints its log if the test has failed.

mod binaries;
mod lab;
mod program;

use std::time::{Duration, Instant};

pub use lab::Lab;
pub use nix::sys::signal::Signal;
pub use program::{Finished, Program};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `found` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
