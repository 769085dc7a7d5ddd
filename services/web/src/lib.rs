//! The ring page, metrics and health checks of a namering server. Nothing here changes the ring.
//!
//! | Module | Job |
//! |---|---|
//! | `connections` | accepts connections, and bounds their number and their waits |
//! | `guard` | refuses a foreign `Host`, and tells browsers what the page may do |
//! | `metrics` | writes metrics for Prometheus |
//! | `ring` | what the page asks: the ring's state, and a name's path |
//!
//! The page itself is in `page/`, and is built into the program.

mod connections;
mod guard;
mod metrics;
mod ring;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Router, middleware};
pub use metrics::{Labels, Metric, Sample};
use namering_client::Client;
use namering_common::host::Listener;
use namering_common::position::ServerId;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/drawing.js", SCRIPT, include_str!("../page/drawing.js")),
    ("/elements.js", SCRIPT, include_str!("../page/elements.js")),
    ("/geometry.js", SCRIPT, include_str!("../page/geometry.js")),
    ("/panels.js", SCRIPT, include_str!("../page/panels.js")),
    ("/ring.js", SCRIPT, include_str!("../page/ring.js")),
];

/// The server that a port speaks for. Errors are sentences for the operator.
pub trait Subject: Send + Sync + 'static {
    fn id(&self) -> ServerId;
    /// A client whose walks start at this server.
    fn client(&self) -> impl Future<Output = Result<Client, String>> + Send;
    /// Whether the server is in the ring, and its arc can be served.
    fn ready(&self) -> impl Future<Output = Result<(), String>> + Send;
    fn metrics(&self) -> Vec<Metric>;
}

/// A failed request: its status, and its cause as plain text.
type Refusal = (StatusCode, String);

fn unavailable(cause: impl ToString) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string() + "\n")
}

/// Answers whomever `listener` lets in, if they ask for loopback or for one of `hosts`. It never returns.
pub async fn serve(listener: Box<dyn Listener>, hosts: Vec<String>, subject: impl Subject) {
    let subject = Arc::new(subject);
    let mut routes = Router::new()
        .route("/healthz", get("alive\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .with_state(subject.clone())
        .merge(ring::routes(subject))
        .fallback((StatusCode::NOT_FOUND, "there is no such page; try /, /metrics, /healthz or /readyz\n"));
    for (path, kind, text) in FILES {
        routes = routes.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    connections::accept_forever(listener, routes.layer(middleware::from_fn_with_state(hosts.into(), guard::check)))
        .await
}

async fn readiness(State(subject): State<Arc<impl Subject>>) -> Result<&'static str, Refusal> {
    subject.ready().await.map(|()| "ready\n").map_err(unavailable)
}

async fn scrape(State(subject): State<Arc<impl Subject>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::encode(subject.metrics()))
}
