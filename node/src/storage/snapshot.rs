//! The file that holds a group's state up to some log entry.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::record::{self, Reader, damaged};
use crate::state::{Head, Image, Piece, chunks};
use crate::types::{Meta, ReplicaId};

#[derive(Serialize, Deserialize)]
enum Record {
    Start(Box<(Meta, Head)>),
    Pieces(Vec<Piece>),
}

pub fn file_name(replica: ReplicaId) -> String {
    format!("{replica:016x}.snapshot")
}

/// Lets go of each page once it is written, so that the machine need not copy it any more.
pub fn write(disk: &dyn Disk, replica: ReplicaId, meta: Meta, image: Image) -> io::Result<()> {
    write_paced(disk, replica, meta, image, || None)
}

/// Before each chunk, rests for as long as `pause` says.
pub fn write_paced(
    disk: &dyn Disk,
    replica: ReplicaId,
    meta: Meta,
    image: Image,
    mut pause: impl FnMut() -> Option<Duration>,
) -> io::Result<()> {
    let pieces = chunks(image.pieces, Piece::weight).map(Record::Pieces);
    let pieces = pieces.inspect(|_| pause().into_iter().for_each(|pause| disk.rest(pause)));
    record::write_file(
        disk,
        &file_name(replica),
        [Record::Start(Box::new((meta, image.head)))].into_iter().chain(pieces),
    )
}

/// An empty state if there is no snapshot.
pub fn read(disk: &dyn Disk, replica: ReplicaId) -> io::Result<(Meta, Image)> {
    let name = file_name(replica);
    let mut reader = match Reader::open(disk, &name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
        other => other?,
    };
    let Some(Record::Start(start)) = reader.next()? else { return Err(damaged(&name, "it has no start")) };
    let (meta, head) = *start;
    let mut image = Image { head, pieces: Vec::new() };
    while let Some(Record::Pieces(pieces)) = reader.next()? {
        image.pieces.extend(pieces);
    }
    Ok((meta, image))
}
