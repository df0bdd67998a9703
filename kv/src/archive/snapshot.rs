//! Snapshots in the archive: the bytes of a backup, cut into parts.
//!
//! Parts are plain objects, so they load in parallel in little memory, a snapshot has no limit on its
//! size, and an abandoned one is there for retention to see. A folder of parts means nothing until an
//! object of the chain names it, since a replaced owner can still write one.

use std::io::{self, Read};

use crate::shipping::{Keep, Rebuild};
use bytes::{Buf, Bytes};

use super::bucket::{Bucket, LARGE_REQUESTS, Pending, number_in, pipeline};
use super::error::{Error, Result};
use super::object::{Position, Snapshot};

const FOLDER: &str = "snapshots";
const CHECKSUM_BYTES: usize = 4;

impl Snapshot {
    pub(super) fn folder(&self) -> String {
        folder(self.after, self.id)
    }

    pub(super) fn part_names(&self) -> impl Iterator<Item = String> + use<> {
        let folder = self.folder();
        (0..self.bytes.div_ceil(self.part_bytes.max(1))).map(move |it| format!("{folder}/{it:06}"))
    }
}

fn folder(after: u64, id: u32) -> String {
    format!("{FOLDER}/{after:020}-{id:08x}")
}

/// The parts that a snapshot's folder has, in any order.
pub(super) fn parts_in(bucket: &dyn Bucket, folder: &str) -> Result<Vec<String>> {
    let names = bucket.list(folder, "0".to_owned().."a".to_owned())?.into_iter();
    Ok(names.filter(|it| number_in(it, 6).is_some()).map(|it| format!("{folder}/{it}")).collect())
}

/// Each snapshot's folder, named or not, with its [`Snapshot::after`].
pub(super) fn folders(bucket: &dyn Bucket) -> Result<Vec<(u64, String)>> {
    let parse = |name: String| {
        let (after, id) = name.split_once('-')?;
        let (after, id) = (number_in(after, 20)?, u32::from_str_radix(id, 16).ok()?);
        Some((after, folder(after, id))).filter(|(_, folder)| folder.ends_with(&name))
    };
    Ok(bucket.folders(FOLDER)?.into_iter().filter_map(parse).collect())
}

/// What ends a part. It covers the name too, so that no part can stand in for another.
pub(super) fn checksum(name: &str, bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(name.as_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

/// Streams `snapshot` into memory.
pub(super) fn load(bucket: &dyn Bucket, snapshot: &Snapshot, keep: &Keep) -> Result<Rebuild> {
    let requests = snapshot.part_names().map(|name| -> Pending<Bytes> {
        let answer = bucket.get(&name, 0..snapshot.part_bytes + CHECKSUM_BYTES as u64);
        Box::new(move || {
            let mut part = answer()?.ok_or_else(|| Error::Missing(name.clone()))?;
            let stated = part.split_off(part.len().saturating_sub(CHECKSUM_BYTES));
            match stated[..] == checksum(&name, &part) {
                true => Ok(part),
                false => Err(Error::damaged(&name, "it fails its checksum")),
            }
        })
    });
    let mut parts =
        Parts { rest: pipeline(requests, LARGE_REQUESTS), current: Bytes::new(), failure: None };
    let folder = snapshot.folder();
    match Rebuild::load(&mut parts, &folder, keep) {
        Ok(rebuild) if Position::from(rebuild.mark()) == snapshot.at => Ok(rebuild),
        Ok(_) => Err(Error::damaged(&folder, "it is not the snapshot that the log names")),
        Err(crate::Error::Damaged(damage)) => Err(Error::damaged(&folder, damage.fault)),
        Err(error) => Err(parts.failure.unwrap_or(error.into())),
    }
}

struct Parts<I> {
    rest: I,
    current: Bytes,
    failure: Option<Error>,
}

impl<I: Iterator<Item = Result<Bytes>>> Read for Parts<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.rest.next().unwrap_or(Ok(Bytes::new())).map_err(|error| {
                self.failure = Some(error);
                io::ErrorKind::Other
            })?;
        }
        (&mut self.current).reader().read(buffer)
    }
}
