//! Takes events from whoever connects to a TCP port.

use std::net::{Ipv4Addr, TcpListener};
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use anyhow::Result;
use socket2::{SockRef, TcpKeepalive};

use super::reader::{EventReader, Format, Origin};
use super::{Deliver, LiveSource};

const MAX_CONNECTIONS: usize = 64;
/// Nothing is ever written to a sender, so only probes can free the seat of one whose machine has gone.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(500);

pub fn listen(origin: Origin) -> Result<LiveSource> {
    let listener = match origin.name.parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) => TcpListener::bind(&origin.name),
    }?;
    let stream = origin.schema.stream_name(origin.stream);
    origin.log.say(format_args!("Stream {stream} listens on {}", listener.local_addr()?));
    Ok(Box::new(move |deliver| serve(&listener, &origin, deliver)))
}

fn serve(listener: &TcpListener, origin: &Origin, deliver: Deliver) -> ! {
    let log = &origin.log;
    thread::scope(|scope| {
        let mut readers: Vec<ScopedJoinHandle<()>> = Vec::new();
        loop {
            let (connection, peer) = match listener.accept() {
                Ok(accepted) => accepted,
                Err(error) => {
                    log.warn(format_args!("{}: cannot accept a connection: {error}", origin.name));
                    thread::sleep(PAUSE_AFTER_FAILED_ACCEPT);
                    continue;
                }
            };
            readers.retain(|reader| !reader.is_finished());
            if readers.len() == MAX_CONNECTIONS {
                log.warn(format_args!("refused {peer}: {MAX_CONNECTIONS} senders are connected"));
                continue;
            }
            if let Err(error) = SockRef::from(&connection).set_tcp_keepalive(&KEEPALIVE) {
                log.warn(format_args!("cannot turn on keepalive for {peer}: {error}"));
            }
            let sender = Origin { name: format!("sender {peer}"), ..origin.clone() };
            readers.push(scope.spawn(move || {
                if let Err(error) = EventReader::new(connection, Format::Calls, sender).deliver_all(deliver) {
                    log.warn(format_args!("{error:#}"));
                }
            }));
        }
    })
}
