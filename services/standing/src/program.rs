//! A query's text made ready to run, and the events that changes to names become.

use namering_client::{Change, ChangeKind};
use namering_common::text::quoted;
use namering_patterns::{Event, Query, Schema, StreamId, Value};

use crate::Error;

/// The text is stored again with each checkpoint.
pub const MAX_TEXT_BYTES: usize = 16 << 10;
/// The place in each must fit in a bookmark.
const MAX_TOPICS: usize = 16;

const NAMES_STREAM: &str = "Names";
const NAMES_DECLARATIONS: &str = "
    DECLARE EVENT Created(name string, value string)
    DECLARE EVENT Updated(name string, value string)
    DECLARE EVENT Renewed(name string, value string)
    DECLARE EVENT Deleted(name string)
    DECLARE EVENT Expired(name string)
    DECLARE STREAM Names(Created, Updated, Renewed, Deleted, Expired)";

pub struct Program {
    pub schema: Schema,
    pub query: Query,
    /// The streams that are read from the topics of the same names.
    pub topics: Vec<StreamId>,
}

impl Program {
    pub fn compile(text: &str, reads_names: bool) -> Result<Program, Error> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::Refused(format!("a standing query's text may have {MAX_TEXT_BYTES} bytes at most")));
        }
        let mut schema = Schema::parse(if reads_names { NAMES_DECLARATIONS } else { "" })?;
        let names = schema.stream(NAMES_STREAM).ok();
        let query = Query::parse_with_declarations(text, &mut schema)?;
        let (read_names, topics): (Vec<_>, Vec<_>) = query.streams().partition(|&stream| Some(stream) == names);
        if reads_names && read_names.is_empty() {
            return Err(Error::Refused(format!("a prefix of names is given, but FROM does not list {NAMES_STREAM}")));
        }
        if topics.len() > MAX_TOPICS {
            return Err(Error::Refused(format!("a standing query reads {MAX_TOPICS} topics at most")));
        }
        Ok(Program { schema, query, topics })
    }
}

/// `schema` is that of a program that reads names.
pub fn event_of(change: &Change, schema: &Schema) -> Event {
    let kind = match change.kind {
        ChangeKind::Created => "Created",
        ChangeKind::Updated => "Updated",
        ChangeKind::Renewed => "Renewed",
        ChangeKind::Deleted => "Deleted",
        ChangeKind::Expired => "Expired",
    };
    // Replacing bad bytes would put different names in one partition.
    let text = |bytes: &[u8]| Value::Text(str::from_utf8(bytes).map_or_else(|_| quoted(bytes).into(), Into::into));
    Event {
        stream: schema.stream(NAMES_STREAM).expect("it is declared above"),
        kind: schema.event_type(kind).expect("it is declared above"),
        time_ms: change.time_ms as i64,
        values: [&change.name].into_iter().chain(&change.value).map(|bytes| text(bytes)).collect(),
    }
}
