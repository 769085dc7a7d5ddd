//! A client whose walks start at this server.

use namering_client::Client;
use namering_common::map::RingId;
use namering_node::{Error, Server};
use tokio::sync::Mutex;

pub(crate) struct OwnClient {
    server: Server,
    /// With the ring that it was made for: after an exit, this server may enter another.
    made: Mutex<Option<(Option<RingId>, Client)>>,
}

impl OwnClient {
    pub fn of(server: &Server) -> OwnClient {
        OwnClient { server: server.clone(), made: Mutex::default() }
    }

    pub async fn get(&self) -> Result<Client, Error> {
        let (mut made, ring) = (self.made.lock().await, self.server.map().map(|map| map.ring));
        let client = match made.take() {
            Some((its_ring, client)) if its_ring == ring => client,
            _ => self.server.client().await?,
        };
        *made = Some((ring, client.clone()));
        Ok(client)
    }
}
