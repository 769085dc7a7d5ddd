//! What a crash leaves is repaired, and all other damage is reported.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use namering_common::message::Batch;
use namering_common::op::{Action, Expiry, Op, Step};
use namering_common::position::Position;
use openraft::EntryPayload;
use tempfile::TempDir;

use super::log::{Log, Record};
use super::{segment, snapshot};
use crate::raft::founding_meta;
use crate::state::{Command, Machine, Packed, Stage};
use crate::types::{Entry, LogId, Seat};
use crate::{Disk, StateFolder};

const REPLICA: u64 = 7;

struct Bench {
    home: TempDir,
    disk: Arc<dyn Disk>,
}

fn log_id(index: u64) -> LogId {
    LogId { index, ..founding_meta(REPLICA, Seat::default()).last_log_id.unwrap() }
}

impl Bench {
    fn new() -> Bench {
        let home = TempDir::new().unwrap();
        let disk = Arc::new(StateFolder::open(home.path(), false).unwrap());
        segment::create(&*disk, REPLICA, 0).unwrap();
        Bench { home, disk }
    }

    fn segment(&self, number: u32) -> PathBuf {
        self.home.path().join(segment::file_name(REPLICA, number))
    }

    async fn record(&self, records: impl IntoIterator<Item = Record>) {
        let log = Log::open(self.disk.clone(), REPLICA).await.unwrap();
        for record in records {
            log.record_and_sync(record).await.unwrap();
        }
        log.close().await;
    }

    async fn append(&self, indexes: std::ops::Range<u64>, value_bytes: usize) {
        let entry = |index| {
            let ops = vec![Op::Step(Step::new("0", Action::Put(vec![b'v'; value_bytes].into(), Expiry::Never)))];
            let batches = vec![Batch { position: Position::BOOTSTRAP, ticket: None, ops }];
            let command = Command::Run { time_ms: 1, memory_full: false, batches: Packed::of(&batches) };
            Record::Entry(Entry { log_id: log_id(index), payload: EntryPayload::Normal(Arc::new(command)) })
        };
        self.record(indexes.map(entry)).await;
    }

    async fn indexes(&self) -> io::Result<Vec<u64>> {
        let mut log = Log::open(self.disk.clone(), REPLICA).await?;
        let entries = openraft::RaftLogReader::try_get_log_entries(&mut log, ..).await;
        log.close().await;
        Ok(entries?.iter().map(|entry| entry.log_id.index).collect())
    }

    /// A segment of three entries, as it is right after the third was written: its header knows of two.
    async fn with_unmarked_tail(&self, value_bytes: usize) -> (Vec<u8>, usize) {
        self.append(0..2, value_bytes).await;
        let mut bytes = fs::read(self.segment(0)).unwrap();
        let marked = bytes.len();
        self.append(2..3, value_bytes).await;
        bytes.extend(&fs::read(self.segment(0)).unwrap()[marked..]);
        (bytes, marked)
    }
}

#[tokio::test]
async fn a_tail_cut_anywhere_is_repaired_and_any_shorter_file_is_damage() {
    let bench = Bench::new();
    let (bytes, marked) = bench.with_unmarked_tail(8).await;
    for size in 0..bytes.len() {
        fs::write(bench.segment(0), &bytes[..size]).unwrap();
        if size < marked {
            assert_eq!(bench.indexes().await.unwrap_err().kind(), ErrorKind::InvalidData, "{size} bytes");
        } else {
            bench.append(2..4, 8).await;
            assert_eq!(bench.indexes().await.unwrap(), [0, 1, 2, 3], "{size} bytes");
        }
    }
}

#[tokio::test]
async fn a_sector_that_was_never_written_is_a_torn_tail_only_past_the_mark() {
    let bench = Bench::new();
    let (bytes, marked) = bench.with_unmarked_tail(2000).await;
    for (sector, expected) in [(marked.next_multiple_of(512), Some(vec![0, 1])), (512, None)] {
        let mut holed = bytes.clone();
        holed[sector..sector + 512].fill(0);
        fs::write(bench.segment(0), holed).unwrap();
        assert_eq!(bench.indexes().await.ok(), expected);
    }
}

#[tokio::test]
async fn every_flipped_bit_in_a_log_is_damage_even_in_the_last_record() {
    let bench = Bench::new();
    let (bytes, _) = bench.with_unmarked_tail(8).await;
    for bit in 0..8 * bytes.len() {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        fs::write(bench.segment(0), flipped).unwrap();
        assert_eq!(bench.indexes().await.unwrap_err().kind(), ErrorKind::InvalidData, "bit {bit}");
    }
}

#[tokio::test]
async fn any_missing_segment_is_damage_until_it_is_purged() {
    let bench = Bench::new();
    bench.append(0..20, 1 << 20).await;
    for segment in (0..3).map(|number| bench.segment(number)) {
        let aside = bench.home.path().join("aside");
        fs::rename(&segment, &aside).unwrap();
        assert_eq!(bench.indexes().await.unwrap_err().kind(), ErrorKind::InvalidData, "{segment:?}");
        fs::rename(&aside, &segment).unwrap();
    }
    bench.record([Record::TruncateAfter(Some(log_id(13))), Record::PurgeThrough(log_id(10))]).await;
    assert!(!bench.segment(0).exists());
    assert_eq!(bench.indexes().await.unwrap(), [11, 12, 13]);
}

#[test]
fn a_snapshot_is_read_whole_or_not_at_all() {
    let bench = Bench::new();
    let mut machine = Machine::default();
    let slot = machine.slot_mut(Position::BOOTSTRAP);
    slot.stage = Stage::Held;
    slot.shelf.seed(b"0", b"Fig", Some(99));
    snapshot::write(&*bench.disk, REPLICA, founding_meta(REPLICA, Seat::default()), machine.image()).unwrap();
    let restored = Machine::from_image(&snapshot::read(&*bench.disk, REPLICA).unwrap().1);
    let shelf = &restored.slot(Position::BOOTSTRAP).shelf;
    assert_eq!(shelf.live(b"0", 98).map(|record| (record.value, record.deadline_ms)), Some((&b"Fig"[..], Some(99))));

    let path = bench.home.path().join(format!("{REPLICA:016x}.snapshot"));
    let bytes = fs::read(&path).unwrap();
    for index in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[index] ^= 0x10;
        for damaged in [&changed[..], &bytes[..index]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(snapshot::read(&*bench.disk, REPLICA).unwrap_err().kind(), ErrorKind::InvalidData, "{index}");
        }
    }
}

#[tokio::test]
async fn a_segment_that_cannot_be_removed_fails_the_log() {
    let bench = Bench::new();
    bench.append(0..12, 1_000_000).await;
    let log = Log::open(bench.disk.clone(), REPLICA).await.unwrap();
    fs::remove_file(bench.segment(0)).unwrap();
    fs::create_dir(bench.segment(0)).unwrap();
    let purge_until_refused = async { while log.record_and_sync(Record::PurgeThrough(log_id(10))).await.is_ok() {} };
    tokio::time::timeout(Duration::from_secs(60), purge_until_refused).await.unwrap();
    log.close().await;
}
