//! Runs work that may block on input or output.

use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// Unlike `spawn_blocking`, a plain thread that waits for input does not hold up the program's end.
pub(crate) async fn on_own_thread<T: Send + 'static>(work: impl FnOnce(Handle) -> T + Send + 'static) -> T {
    let (runtime, (sender, result)) = (Handle::current(), oneshot::channel());
    std::thread::spawn(move || sender.send(work(runtime)));
    result.await.expect("the shell does not panic")
}
