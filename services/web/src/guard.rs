//! Keeps other sites out. One that points its own name at this machine could otherwise have a visitor's browser
//! read the ring.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use namering_common::access::SERVER_NAME;
use namering_common::address::parse_host;

const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";
const HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];
const FOREIGN: &str = "the Host header does not name this server; allow another name with --http-host\n";

pub(crate) async fn check(State(hosts): State<Arc<[String]>>, request: Request, next: Next) -> Response {
    let given: Vec<_> = request.headers().get_all(HOST).iter().collect();
    if matches!(given[..], [header] if header.to_str().is_ok_and(|header| is_ours(header, &hosts))) {
        (HEADERS, next.run(request).await).into_response()
    } else {
        (StatusCode::FORBIDDEN, HEADERS, FOREIGN).into_response()
    }
}

/// Any port will do, because a tunnel changes it.
fn is_ours(header: &str, hosts: &[String]) -> bool {
    let authority = header.parse::<Authority>().ok().filter(|_| !header.contains('@'));
    let Some(host) = authority.and_then(|authority| parse_host(authority.host()).ok()) else { return false };
    let mut names = hosts.iter().map(String::as_str).chain(["localhost", SERVER_NAME]);
    match host.parse::<IpAddr>() {
        Ok(ip) => ip.is_loopback() || names.any(|name| name.parse() == Ok(ip)),
        Err(_) => names.any(|name| name.eq_ignore_ascii_case(&host)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_the_servers_own_names_are_ours() {
        let hosts = ["ring.example", "10.0.0.1", "fd00:0::1"].map(String::from);
        for header in ["localhost", "127.0.0.1:9", "[::1]:80", "Ring.Example:7480", "10.0.0.1", "[fd00::1]:7480"] {
            assert!(is_ours(header, &hosts), "{header}");
        }
        for header in ["", "other.example", "localhost.other.example", "other.example@localhost", "10.0.0.2:7480"] {
            assert!(!is_ours(header, &hosts), "{header}");
        }
    }
}
