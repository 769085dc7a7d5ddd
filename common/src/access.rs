//! Who may connect: loopback only by default, and elsewhere only holders of the ring's credentials.
//!
//! A credentials file is PEM: a private key, its certificate, then the certificate of the ring's authority.
//! A server's certificate carries [`SERVER_NAME`] instead of an address, so servers may move.

use std::io;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::host::{Arrival, Host, Listener, Role, Stream, TcpHost};

pub const SERVER_NAME: &str = "server.namering.invalid";

#[derive(Debug, thiserror::Error)]
#[error("cannot use the credentials {}: {cause}", path.display())]
pub struct BadCredentials {
    path: PathBuf,
    cause: Box<dyn std::error::Error + Send + Sync>,
}

/// This machine, allowed to listen on any address.
struct OpenHost(Option<Tls>);

#[derive(Clone)]
struct Tls {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    role: Role,
    /// The side that connects is the TLS server.
    for_callbacks: bool,
}

impl Tls {
    /// Also gives the role of the other side.
    async fn secure(&self, stream: Stream, as_server: bool) -> io::Result<(Stream, Role)> {
        if !as_server {
            return Ok((Box::new(self.connector.connect(server_name(), stream).await?), Role::Server));
        }
        let stream = self.acceptor.accept(stream).await?;
        let role = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map_or(Role::Client, role_of);
        Ok((Box::new(stream), role))
    }
}

fn server_name() -> ServerName<'static> {
    SERVER_NAME.try_into().expect("it is a host name")
}

fn role_of(certificate: &CertificateDer) -> Role {
    let named = ParsedCertificate::try_from(certificate)
        .and_then(|parsed| rustls::client::verify_server_name(&parsed, &server_name()));
    if named.is_ok() { Role::Server } else { Role::Client }
}

/// This machine. With `credentials`, every connection in and out uses mutual TLS. Without them it listens
/// only on loopback, unless `insecure` lets anyone who reaches the port read, write and act as a server.
pub fn host(credentials: Option<&Path>, insecure: bool) -> Result<Arc<dyn Host>, BadCredentials> {
    open_host(credentials, insecure, false)
}

/// As [`host`], for connections from a server back to a client. The client listens, and accepts only a server
/// of its ring.
pub fn callback_host(credentials: Option<&Path>, insecure: bool) -> Result<Arc<dyn Host>, BadCredentials> {
    open_host(credentials, insecure, true)
}

fn open_host(credentials: Option<&Path>, insecure: bool, for_callbacks: bool) -> Result<Arc<dyn Host>, BadCredentials> {
    let read = |path: &Path| read_credentials(path).map_err(|cause| BadCredentials { path: path.into(), cause });
    Ok(match credentials.map(read).transpose()? {
        None if !insecure => Arc::new(TcpHost),
        tls => Arc::new(OpenHost(tls.map(|tls| Tls { for_callbacks, ..tls }))),
    })
}

fn read_credentials(path: &Path) -> Result<Tls, Box<dyn std::error::Error + Send + Sync>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > 1 << 20 {
        return Err("give server.pem or client.pem, which `ringctl credentials FOLDER` makes".into());
    }
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err("other users can read its key; run `chmod 600` on it".into());
    }
    let text = std::fs::read_to_string(path)?;
    let pem = text.trim_start_matches('\u{feff}').as_bytes();
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|cause| format!("it has no private key: {cause}"))?;
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    let Ok([own, authority]) = <[_; 2]>::try_from(certificates) else {
        return Err("it must hold two certificates: its own, then the authority's".into());
    };
    let mut roots = RootCertStore::empty();
    roots.add(authority)?;
    let (roots, role) = (Arc::new(roots), role_of(&own));
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the alternative takes minutes to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
    let client = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let client = client.with_root_certificates(roots).with_client_auth_cert(vec![own.clone()], key.clone_key())?;
    let server = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let server = server.with_client_cert_verifier(verifier);
    let server = server.with_single_cert(vec![own], key)?;
    Ok(Tls { connector: Arc::new(client).into(), acceptor: Arc::new(server).into(), role, for_callbacks: false })
}

impl Host for OpenHost {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move {
            let stream = TcpHost.connect(address).await?;
            let Some(tls) = &self.0 else { return Ok(stream) };
            let (stream, _) = tls.secure(stream, tls.for_callbacks).await.map_err(|cause| {
                io::Error::other(format!("TLS failed ({cause}); both sides need credentials of the same ring"))
            })?;
            Ok(stream)
        })
    }

    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            Ok(match &self.0 {
                None => Box::new(TcpListener::bind(address).await?) as _,
                Some(Tls { role: Role::Client, for_callbacks: false, .. }) => {
                    return Err(io::Error::other("a client's credentials cannot act as a server's; use server.pem"));
                }
                Some(tls) => Box::new(TlsListener(TcpListener::bind(address).await?, tls.clone())) as _,
            })
        })
    }

    fn now_ms(&self) -> u64 {
        TcpHost.now_ms()
    }

    fn random(&self) -> u64 {
        TcpHost.random()
    }
}

struct TlsListener(TcpListener, Tls);

impl Listener for TlsListener {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Arrival, IpAddr)>> {
        Box::pin(async {
            let ((arrival, peer), tls) = (Listener::accept(&mut self.0).await?, self.1.clone());
            Ok((Box::pin(async move { tls.secure(arrival.await?.0, !tls.for_callbacks).await }) as _, peer))
        })
    }

    fn port(&self) -> u16 {
        self.0.port()
    }
}
