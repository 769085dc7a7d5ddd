//! What the page asks. `page/ring.js` has the same types.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use namering_client::{Answer, Error, Route};
use namering_common::message::{RingStatus, ServerStatus, TransferStatus};
use namering_common::position::{Position, ServerId};
use namering_common::text::shown;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::{Refusal, Subject, unavailable};

/// A status asks every server, so all who watch share one for this long.
const STATUS_LIFE: Duration = Duration::from_millis(200);
const STATUS_WAIT: Duration = Duration::from_secs(10);
const SHOWN_VALUE_BYTES: usize = 2048;

struct Watched<S> {
    subject: Arc<S>,
    latest: Mutex<Option<(Instant, Result<RingStatus, String>)>>,
}

#[derive(Serialize)]
struct RingView {
    viewer: ServerId,
    healthy: bool,
    servers: Vec<ServerView>,
    transfer: Option<TransferStatus>,
}

#[derive(Serialize)]
struct ServerView {
    #[serde(flatten)]
    status: ServerStatus,
    range_text: String,
}

#[derive(Deserialize)]
struct Question {
    name: String,
}

/// The name and value are spelled as the shell prints them.
#[derive(Serialize)]
struct Trace {
    name: String,
    position: Position,
    path: Vec<ServerId>,
    value: Option<String>,
    omitted_bytes: usize,
}

pub(crate) fn routes(subject: Arc<impl Subject>) -> Router {
    let watched = Arc::new(Watched { subject, latest: Mutex::default() });
    Router::new().route("/api/ring", get(ring)).route("/api/lookup", get(lookup)).with_state(watched)
}

impl<S: Subject> Watched<S> {
    async fn status(&self) -> Result<RingStatus, String> {
        let mut latest = self.latest.lock().await;
        if let Some((_, status)) = latest.as_ref().filter(|(taken, _)| taken.elapsed() < STATUS_LIFE) {
            return status.clone();
        }
        let asked = async { self.subject.client().await?.status().await.map_err(|error| error.to_string()) };
        let status = timeout(STATUS_WAIT, asked).await.unwrap_or_else(|_| Err("the ring does not answer".into()));
        *latest = Some((Instant::now(), status.clone()));
        status
    }
}

async fn ring(State(watched): State<Arc<Watched<impl Subject>>>) -> Result<Json<RingView>, Refusal> {
    let RingStatus { healthy, servers, transfer, .. } = watched.status().await.map_err(unavailable)?;
    let servers = servers.into_iter().map(|status| ServerView { range_text: status.range.to_string(), status });
    Ok(Json(RingView { viewer: watched.subject.id(), healthy, servers: servers.collect(), transfer }))
}

async fn lookup(
    State(watched): State<Arc<Watched<impl Subject>>>,
    Query(Question { name }): Query<Question>,
) -> Result<Json<Trace>, Refusal> {
    let client = watched.subject.client().await.map_err(unavailable)?;
    let Answer { value, path } = client.routed(Route::Walk).lookup(&name).await.map_err(|error| match error {
        Error::Rejected(cause) => (StatusCode::BAD_REQUEST, format!("{cause}\n")),
        other => unavailable(other),
    })?;
    let (start, rest) = value.as_deref().map(excerpt).unzip();
    Ok(Json(Trace {
        name: shown(name.as_bytes()).into(),
        position: Position::of(name.as_bytes()),
        path: path.servers().to_vec(),
        value: start.map(|start| shown(start).into()),
        omitted_bytes: rest.map_or(0, <[u8]>::len),
    }))
}

/// Cuts text between characters, so that its start is still text.
fn excerpt(value: &[u8]) -> (&[u8], &[u8]) {
    let cut = SHOWN_VALUE_BYTES.min(value.len());
    value.split_at(str::from_utf8(value).map_or(cut, |text| text.floor_char_boundary(cut)))
}
