//! The messages of etcd's v3 protocol, for the server, its tests and its benchmarks.
//!
//! Each is a [`prost::Message`] for gRPC, and works with serde for the JSON gateway. They are written
//! by hand, so the build needs no `protoc`. The names are etcd's, and its API reference explains them.
//!
//! The members of a `oneof` are optional fields here, which is the same on the wire. An enum is its
//! number, with a module of constants.

#![expect(missing_docs, reason = "etcd's API reference explains each message")]

#[cfg(feature = "etcd-client")]
pub mod client;
mod json;
mod messages;

pub use bytes::Bytes;
pub use messages::*;
pub use prost::Message;

/// gRPC puts a flag for compression, and a big-endian length, before each message.
pub const PREFIX_BYTES: usize = 5;

/// What goes before an uncompressed message of this length.
pub fn prefix(length: u32) -> [u8; PREFIX_BYTES] {
    let [a, b, c, d] = length.to_be_bytes();
    [0, a, b, c, d]
}

/// A message with its prefix.
///
/// # Panics
/// If it has 4 GiB or more.
pub fn frame(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len();
    let mut framed = Vec::with_capacity(PREFIX_BYTES + length);
    framed.extend(prefix(length.try_into().expect("a message is below 4 GiB")));
    message.encode_raw(&mut framed);
    framed
}
