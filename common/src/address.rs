//! Hosts and ports as people write them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::text::excerpt;

/// Read from `host:port` or `host port`, and shown as `host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

pub fn parse_port(text: &str) -> Result<u16, String> {
    text.parse().map_err(|_| format!("{} is not a port from 0 to 65535", excerpt(text)))
}

pub fn parse_host(text: &str) -> Result<String, String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_name = bare.contains(|c: char| c.is_ascii_alphabetic())
        && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if is_name || bare.parse::<IpAddr>().is_ok() {
        Ok(bare.to_owned())
    } else {
        Err(format!("{} is not a host name or IP address", excerpt(text)))
    }
}

/// Splits `host port` or `host:port`, checking neither part.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (host, port) = text.rsplit_once(char::is_whitespace).or_else(|| text.rsplit_once(':'))?;
    let host = host.trim_end();
    // A colon that ends an IPv6 address is part of it.
    let host = host.strip_suffix(':').filter(|rest| !rest.ends_with(':')).unwrap_or(host);
    Some((host.trim_end(), port.trim_start_matches(':')))
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        let (host, port) = split(text.trim()).ok_or_else(|| format!("{} is not HOST:PORT", excerpt(text)))?;
        Ok(Address { host: parse_host(host)?, port: parse_port(port)? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_address() {
        let shown = |text: &str| text.parse::<Address>().map(|address| address.to_string());
        for text in ["localhost:80", "localhost 80", " localhost\t 80 ", "localhost : 80", "localhost :80"] {
            assert_eq!(shown(text).unwrap(), "localhost:80");
        }
        for text in ["[::1]:80", "::1 80", "[::1] 80"] {
            assert_eq!(shown(text).unwrap(), "[::1]:80");
        }
        for text in ["localhost", "80", ":80", "a b 80", "localhost:65536", "127.0.0.256:80", "http://a:80"] {
            assert!(shown(text).is_err(), "{text}");
        }
    }
}
