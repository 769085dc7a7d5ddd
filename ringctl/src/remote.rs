//! A ring that is reached over the network, when a command first needs it.

use namering_client::{Client, Route};
use namering_common::address::Address;
use namering_shell::{Failure, Session};

pub struct Remote {
    servers: Vec<Address>,
    client: Option<Client>,
    route: Route,
}

impl Remote {
    pub fn new(servers: Vec<Address>) -> Remote {
        Remote { servers, client: None, route: Route::Direct }
    }
}

impl Session for Remote {
    async fn client(&mut self) -> Result<Client, Failure> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let client = Client::connect(self.servers.iter().map(Address::to_string)).await.map_err(|error| {
            Failure::new(format!("{error}; start bnserver, or name a running server with --server HOST:PORT"))
        })?;
        Ok(self.client.insert(client).clone())
    }

    fn route(&mut self) -> &mut Route {
        &mut self.route
    }
}
