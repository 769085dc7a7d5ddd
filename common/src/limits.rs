//! Sizes that clients and servers agree on.

pub const MAX_NAME_BYTES: usize = 1024;
pub const MAX_VALUE_BYTES: usize = 1 << 20;
/// The names and values of one atomic batch, and the values that it may return.
pub const MAX_OP_BYTES: usize = 4 << 20;
/// The weight of all the batches of one request.
pub const MAX_REQUEST_BYTES: usize = 2 * MAX_OP_BYTES;
/// Requests, replies, log entries and hand-off chunks are closed once they pass this size.
pub const CHUNK_BYTES: usize = 256 << 10;
/// Room for a chunk that the largest operation has overfilled.
pub const MAX_FRAME_BYTES: usize = 16 << 20;
/// A line of a file or of piped input: room for the largest value with every byte escaped.
pub const MAX_LINE_BYTES: usize = 8 << 20;

/// How long the ring serves a watch or a subscription that is not renewed.
pub const LEASE_MS: u64 = 60_000;
/// Different prefixes that may be watched at once. Any number of watchers may share one.
pub const MAX_WATCHED_PREFIXES: usize = 256;
pub const DEFAULT_TOPIC_BYTES: u64 = 64 << 20;
pub const MAX_TOPIC_BYTES: u64 = 1 << 30;
/// The name of a subscriber or of a bookmark.
pub const MAX_LABEL_BYTES: usize = 256;
pub const MAX_BOOKMARK_BYTES: usize = 4096;
