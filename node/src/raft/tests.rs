//! openraft's own suite, on this log and store.

use std::sync::Arc;

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::store::Store;
use crate::storage::log::Log;
use crate::storage::segment;
use crate::types::Types;
use crate::{Disk, StateFolder};

struct Builder;

impl StoreBuilder<Types, Arc<Log>, Arc<Store>, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Arc<Log>, Arc<Store>), StorageError<Types>> {
        let home = TempDir::new().unwrap();
        let disk: Arc<dyn Disk> = Arc::new(StateFolder::open(home.path(), false).unwrap());
        segment::create(&*disk, 1, 0).unwrap();
        Ok((
            home,
            Log::open(disk.clone(), 1).await.unwrap(),
            Store::open(disk, 1, Default::default(), Default::default()).await.unwrap(),
        ))
    }
}

#[tokio::test]
async fn the_log_and_store_pass_the_suite() {
    Suite::test_all(Builder).await.unwrap();
}
