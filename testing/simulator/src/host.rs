//! The simulated network, wall clock and randomness of one machine.

use std::cell::Cell;
use std::io;
use std::net::IpAddr;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use futures_util::future::BoxFuture;
use namering_common::host::{Arrival, Host, Listener, Role, Stream};
use turmoil::net::{TcpListener, TcpStream};

const START_OF_RUN_MS: u64 = 1_800_000_000_000;

thread_local! {
    static TRUE_MS: Cell<u64> = const { Cell::new(0) };
}

/// The time since the run began, which no machine can see.
pub fn true_ms() -> u64 {
    TRUE_MS.get()
}

pub fn set_true_ms(now_ms: u64) {
    TRUE_MS.set(now_ms);
}

#[derive(Default)]
pub struct SimulatedHost {
    pub clock_offset_ms: AtomicI64,
}

impl Host for SimulatedHost {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move { Ok(Box::new(TcpStream::connect(address).await?) as _) })
    }

    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).expect("an address has a port");
        Box::pin(async move { Ok(Box::new(Port(TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?)) as _) })
    }

    fn now_ms(&self) -> u64 {
        (START_OF_RUN_MS + true_ms()).saturating_add_signed(self.clock_offset_ms.load(Relaxed))
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

struct Port(TcpListener);

impl Listener for Port {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Arrival, IpAddr)>> {
        Box::pin(async {
            let (stream, peer) = self.0.accept().await?;
            Ok((Box::pin(async { Ok((Box::new(stream) as Stream, Role::Server)) }) as _, peer.ip()))
        })
    }

    fn port(&self) -> u16 {
        self.0.local_addr().expect("a bound socket has an address").port()
    }
}
