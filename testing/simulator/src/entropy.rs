//! Puts all of the process's randomness under the seed.
//!
//! tokio's choice among ready branches, openraft's election timeouts and the order of hash maps all start
//! from the C library's `getrandom`. Replacing that leaves the code under test, and its build, as they ship.

use std::ffi::c_uint;

/// Runs `work` on a new thread, because a thread keeps the random keys that it has already drawn.
pub fn with_seed<T: Send + 'static>(seed: u64, work: impl FnOnce() -> T + Send + 'static) -> T {
    let thread = std::thread::spawn(move || {
        fastrand::seed(seed);
        work()
    });
    thread.join().expect("a panic ends the process")
}

/// # Safety
/// `buffer` must have room for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: c_uint) -> isize {
    for offset in 0..length {
        // SAFETY: the offset is within the room that the caller promised.
        unsafe { buffer.add(offset).write(fastrand::u8(..)) };
    }
    length as isize
}

pub fn one_in(times: u32) -> bool {
    fastrand::u32(..times) == 0
}

pub fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}
