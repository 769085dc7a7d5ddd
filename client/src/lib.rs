//! The client of a namering ring.
//!
//! A [`Client`] is cheap to clone, and its clones share connections. Requests that are made at the same
//! time travel together. The client follows servers as they enter, exit and fail, and its retries never
//! apply a write twice.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use {namering_common::host::TcpHost, namering_node::*, std::sync::Arc};
//! # let (id, listen, folder) = (Default::default(), "127.0.0.1:0".into(), tempfile::tempdir()?);
//! # let options = Options { id, listen, advertise: None, contacts: Vec::new(), max_memory_bytes: 1 << 30 };
//! # let server = Server::start(options, Arc::new(TcpHost), Arc::new(StateFolder::open(folder.path(), false)?)).await?;
//! # server.found(Seed::default(), None).await?;
//! # let address = server.address();
//! // `address` is any server of the ring, such as "127.0.0.1:7400".
//! let client = namering_client::Client::connect([address]).await?;
//! client.insert("400", "Okra").await?;
//! let answer = client.lookup("400").await?;
//! assert_eq!(answer.value.unwrap(), "Okra");
//! # server.stop().await;
//! # Ok(()) }
//! ```

mod backup;
mod client;
mod dispatch;
mod error;
mod lane;
mod listing;
mod names;
mod ring;
mod subscription;
mod topics;
mod wait;
mod watch;

pub use backup::Backup;
pub use client::{Answer, Client, Path, Pending, Route};
pub use error::Error;
pub use listing::{Listing, Scan};
pub use namering_common::op::{Action, Condition, Deadline, Entry, Expiry, Outcome, Rejection, Revision, Step};
pub use namering_common::topic::{
    Bookmark, Published, Retention, Sequence, Start, SubscriberInfo, TopicInfo, TopicRejection,
};
pub use namering_common::watch::{Change, ChangeKind};
pub use ring::LocalServer;
pub use subscription::{Delivery, Message, Replay, Subscription};
pub use topics::Publishing;
pub use watch::{Watch, WatchEvent};
