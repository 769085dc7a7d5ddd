//! The seam between namering and the machine's network, wall clock and randomness.

use std::io;
use std::net::IpAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}
pub type Stream = Box<dyn Socket>;

/// What a caller's credentials allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Client,
    Server,
}

/// An accepted connection. Awaiting it checks the caller's credentials, away from the accept loop.
pub type Arrival = BoxFuture<'static, io::Result<(Stream, Role)>>;

pub trait Listener: Send {
    /// The next connection, with the caller's address.
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Arrival, IpAddr)>>;
    fn port(&self) -> u16;
}

pub trait Host: Send + Sync + 'static {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>>;
    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>>;
    /// Milliseconds since the Unix epoch.
    fn now_ms(&self) -> u64;
    fn random(&self) -> u64;
}

/// This machine, over plain TCP. It listens only on loopback.
pub struct TcpHost;

impl Host for TcpHost {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move { unbuffered(TcpStream::connect(address).await?) })
    }

    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host(address).await?.collect();
            if !addresses.iter().all(|address| address.ip().is_loopback()) {
                return Err(io::Error::other(
                    "an address other than loopback needs --credentials (see `ringctl credentials`), or --insecure",
                ));
            }
            Ok(Box::new(TcpListener::bind(&*addresses).await?) as _)
        })
    }

    fn now_ms(&self) -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the operating system has random numbers")
    }
}

impl Listener for TcpListener {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Arrival, IpAddr)>> {
        Box::pin(async {
            let (stream, peer) = TcpListener::accept(self).await?;
            Ok((Box::pin(async { Ok((unbuffered(stream)?, Role::Server)) }) as _, peer.ip().to_canonical()))
        })
    }

    fn port(&self) -> u16 {
        self.local_addr().expect("a bound socket has an address").port()
    }
}

fn unbuffered(stream: TcpStream) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}
