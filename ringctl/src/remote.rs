//! A ring that is reached over the network, when a command first needs it.

use std::path::PathBuf;

use namering_client::{Client, Route};
use namering_common::access;
use namering_common::address::Address;
use namering_shell::{Failure, Session};

pub struct Remote {
    servers: Vec<Address>,
    credentials: Option<PathBuf>,
    client: Option<Client>,
    route: Route,
}

impl Remote {
    pub fn new(servers: Vec<Address>, credentials: Option<PathBuf>) -> Remote {
        Remote { servers, credentials, client: None, route: Route::Direct }
    }
}

impl Session for Remote {
    async fn client(&mut self) -> Result<Client, Failure> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let host = access::host(self.credentials.as_deref(), false).map_err(Failure::new)?;
        let client =
            Client::connect_with(host, self.servers.iter().map(Address::to_string)).await.map_err(|error| {
                Failure::new(format!("{error}; start bnserver, or name a running server with --server HOST:PORT"))
            })?;
        Ok(self.client.insert(client).clone())
    }

    fn route(&mut self) -> &mut Route {
        &mut self.route
    }
}
