//! The limits on a transaction's size.
//!
//! Two bytes can stand for an op, which takes hundreds once it is decoded. So a request is counted
//! before it is decoded, and again, exactly, afterwards.

use kv::wire::etcd::TxnRequest;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tonic::Status;

use super::Format;
use super::errors::TOO_MANY_OPS;
use super::receive::malformed;

/// The most compares, and the most ops, in both branches and at all depths together.
const MAX_ITEMS: usize = kv::wire::MAX_TXN_ITEMS;
/// A transaction with none inside it has a depth of 1.
const MAX_DEPTH: usize = 16;

/// At least how many compares and ops an encoded transaction has. It refuses one with far too many.
pub(super) fn count_items(format: Format, bytes: &[u8]) -> Result<usize, Status> {
    match format {
        Format::Grpc => {
            let mut items = 0;
            count_in_txn(bytes, 1, &mut items).map(|()| items)
        }
        Format::Json => {
            // A compare is one object, and an op two. Base64 has no braces.
            let objects = memchr::memchr_iter(b'{', bytes).take(4 * MAX_ITEMS).count();
            if objects < 4 * MAX_ITEMS { Ok(objects) } else { Err(TOO_MANY_OPS.into()) }
        }
    }
}

fn count_in_txn(txn: &[u8], depth: usize, items: &mut usize) -> Result<(), Status> {
    for_each_message(txn, |field, item| {
        *items += usize::from(matches!(field, 1..=3));
        if *items > 2 * MAX_ITEMS || depth > MAX_DEPTH {
            return Err(TOO_MANY_OPS.into());
        }
        match field {
            // `success` and `failure`, and in one of their ops `request_txn`.
            2 | 3 => for_each_message(item, |field, nested| match field {
                4 => count_in_txn(nested, depth + 1, items),
                _ => Ok(()),
            }),
            _ => Ok(()),
        }
    })
}

/// Visits the fields of a protobuf message that have a length, with their numbers.
fn for_each_message(
    mut bytes: &[u8],
    mut visit: impl FnMut(u32, &[u8]) -> Result<(), Status>,
) -> Result<(), Status> {
    while !bytes.is_empty() {
        let (field, wire_type) = decode_key(&mut bytes).map_err(malformed)?;
        if wire_type != WireType::LengthDelimited {
            skip_field(wire_type, field, &mut bytes, DecodeContext::default())
                .map_err(malformed)?;
            continue;
        }
        let length = decode_varint(&mut bytes).map_err(malformed)?;
        let content = bytes.split_off(..usize::try_from(length).unwrap_or(usize::MAX));
        visit(field, content.ok_or_else(|| malformed("a field is cut short"))?)?;
    }
    Ok(())
}

/// Refuses a transaction that is past a limit.
pub(super) fn check(txn: &TxnRequest) -> Result<(), Status> {
    let (compares, ops, depth) = measure(txn);
    match compares <= MAX_ITEMS && ops <= MAX_ITEMS && depth <= MAX_DEPTH {
        true => Ok(()),
        false => Err(TOO_MANY_OPS.into()),
    }
}

/// Its compares, its ops and its depth.
fn measure(txn: &TxnRequest) -> (usize, usize, usize) {
    let own = (txn.compare.len(), txn.success.len() + txn.failure.len(), 1);
    let nested = txn.success.iter().chain(&txn.failure).filter_map(|op| op.request_txn.as_ref());
    nested.map(measure).fold(own, |sum, it| (sum.0 + it.0, sum.1 + it.1, sum.2.max(it.2 + 1)))
}
