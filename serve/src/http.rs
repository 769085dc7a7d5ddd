//! Puts a server behind its HTTP port.

use std::time::Duration;

use namering_client::Client;
use namering_common::address::Address;
use namering_common::host::Listener;
use namering_common::map::Phase;
use namering_common::position::ServerId;
use namering_node::Server;
use namering_web::{Metric, Subject};

use crate::own_client::OwnClient;
use crate::{ServerOptions, metrics};

struct Shown {
    server: Server,
    client: OwnClient,
}

impl Subject for Shown {
    fn id(&self) -> ServerId {
        self.server.id()
    }

    async fn client(&self) -> Result<Client, String> {
        self.client.get().await.map_err(|error| error.to_string())
    }

    async fn ready(&self) -> Result<(), String> {
        self.server.ready(Duration::ZERO).await.map_err(|error| error.to_string())?;
        match self.server.map().and_then(|map| Some(map.members.get(&self.id())?.phase)) {
            Some(Phase::Serving) => Ok(()),
            Some(Phase::Entering) => Err("this server is still entering the ring".into()),
            Some(Phase::Exiting | Phase::Leaving) | None => Err("this server is exiting the ring".into()),
        }
    }

    fn metrics(&self) -> Vec<Metric> {
        metrics::of(&self.server)
    }
}

/// Serves until the program ends, and returns the page's address. `listener` is on the host of `bound`.
pub(crate) fn open(server: &Server, listener: Box<dyn Listener>, bound: Address, options: &ServerOptions) -> String {
    let advertised = server.address().parse().map_or(bound.host.clone(), |address: Address| address.host);
    let address = Address { host: advertised.clone(), port: listener.port() };
    let hosts = options.http_host.iter().cloned().chain([bound.host, advertised]).collect();
    tokio::spawn(namering_web::serve(listener, hosts, Shown { server: server.clone(), client: OwnClient::of(server) }));
    format!("{}://{address}/", if options.credentials.is_some() { "https" } else { "http" })
}
