//! Pattern queries over event streams, in the language of CORE (Bucchi et al., VLDB 2022).
//!
//! Text becomes a [`Schema`] and [`Query`] values. An [`Engine`] runs one query: it is handed
//! events, hands back matches, and touches no file, socket or clock.
//!
//! ```
//! use std::sync::Arc;
//! use namering_patterns::{Engine, Limits, Query, Schema};
//!
//! let schema = Schema::parse("DECLARE EVENT Wind(speed double) DECLARE STREAM S(Wind)")?;
//! let query = Query::parse("SELECT * WHERE Wind AS a ; Wind FILTER a[speed > 20]", &schema)?;
//! let mut engine = Engine::new(query, Limits::default());
//!
//! let mut found = Vec::new();
//! for (position, line) in (0..).zip(["Wind(speed=3)", "Wind(speed=25)", "Wind(speed=9)"]) {
//!     let event = Arc::new(schema.decode_call(schema.stream("S")?, line, 0)?.event);
//!     found.extend(engine.push(position, &event)?.map(|found| (found.first, found.last)));
//! }
//! assert_eq!(found, [(1, 2)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "command")]
mod command;
mod compile;
mod decode;
mod engine;
mod event;
mod language;
mod number;
mod report;
mod schema;

#[cfg(feature = "command")]
pub use command::{Connect, MatchArgs, run};
pub use compile::Query;
pub use decode::{CsvDecoder, DecodeError, Decoded};
pub use engine::{Checkpoint, Engine, Limits, Match, Matches, Statistics, Stopped};
pub use event::{Event, Value};
pub use language::{MAX_TEXT_BYTES, QueryError};
pub use report::Report;
pub use schema::{Schema, StreamId, TypeId, UnknownName};
