//! Accepts connections. `axum::serve` would bound neither their number nor their waits.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use namering_common::host::{Arrival, Listener};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

/// Further callers wait in the system's queue.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// For the TLS handshake, and for the head of each request.
const REQUEST_WAIT: Duration = Duration::from_secs(5);
/// After this a connection gets no further request, so that every seat comes free in turn.
const CONNECTION_LIFE: Duration = Duration::from_secs(60);
/// Longer than the ring takes to give up on a request.
const LAST_REPLY_WAIT: Duration = Duration::from_secs(15);
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn accept_forever(mut listener: Box<dyn Listener>, routes: Router) {
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((arrival, _)) => {
                let routes = routes.clone();
                tokio::spawn(async move {
                    converse(arrival, routes).await;
                    drop(seat);
                });
            }
            Err(error) => {
                tracing::warn!("the HTTP port cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(arrival: Arrival, routes: Router) {
    let Ok(Ok((stream, _))) = timeout(REQUEST_WAIT, arrival).await else { return };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(REQUEST_WAIT).max_header_size(MAX_HEAD_BYTES);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    if timeout(CONNECTION_LIFE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LAST_REPLY_WAIT, connection).await;
    }
}
