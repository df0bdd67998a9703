//! The bytes on disk, as `docs/format.md` gives them. Every file is a header, then frames; a
//! frame holds records. All integers are little-endian.

mod fields;
mod frame;
mod header;
mod mark;
mod reader;
mod receipt;
mod record;
mod stream;

pub(crate) use frame::{
    BACKUP_END_BYTES, FRAME_HEADER_BYTES, FrameBuilder, FrameKind, PAGE_BYTES, SNAPSHOT_END_BYTES,
    Salt,
};
pub(crate) use header::{FileHeader, FileKind, HEADER_BYTES};
pub use mark::{Mark, MarkedFrame, StoreId};
pub(crate) use reader::{Frame, FrameReader};
pub(crate) use receipt::Receipt;
pub(crate) use record::{
    Grant, Record, Skimmed, Stamp, decode_records, decode_versions, skim_record,
};
pub(crate) use stream::FrameStream;
