//! Reading a transaction strictly, and in bounded memory.

use std::fmt;
use std::io::Read;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{MAX_TXN_ITEMS, Txn};
use crate::wire::text_reader;

const TOO_MANY: &str = "too many items";

/// Why some bytes are not a transaction.
#[derive(Debug, thiserror::Error)]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub enum InvalidTxn {
    /// They are not JSON of the right shape.
    #[error("{place}: {cause}")]
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Malformed {
        /// The path to the fault, such as `ops[2].ttl`.
        place: String,
        /// The fault, with its line and column.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A list is longer than [`MAX_TXN_ITEMS`].
    #[error("{place}: more than {MAX_TXN_ITEMS} items; split the transaction")]
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    TooMany {
        /// `checks` or `ops`.
        place: String,
    },
}

impl Txn {
    /// Reads JSON, also with a byte-order mark or in UTF-16.
    pub fn parse(bytes: &[u8]) -> Result<Self, InvalidTxn> {
        let mut decoded = Vec::new();
        let marked = matches!(bytes.first(), Some(0xEF | 0xFE | 0xFF))
            && text_reader(bytes).read_to_end(&mut decoded).is_ok();
        let json = if marked { &decoded } else { bytes };
        // Tracking the path costs time, so only a second reading of what is wrong does it.
        serde_json::from_slice(json).map(|Object(txn)| txn).map_err(|cause| locate(json, cause))
    }
}

fn locate(json: &[u8], cause: serde_json::Error) -> InvalidTxn {
    let mut json = serde_json::Deserializer::from_slice(json);
    let place = match serde_path_to_error::deserialize::<_, Object<Txn>>(&mut json) {
        Err(error) => error.path().to_string().trim_end_matches(['.', '?']).to_owned(),
        Ok(_) => String::new(),
    };
    let place = if place.is_empty() { "the transaction".to_owned() } else { place };
    if cause.to_string().starts_with(TOO_MANY) {
        InvalidTxn::TooMany { place }
    } else {
        InvalidTxn::Malformed { place, cause: cause.into() }
    }
}

/// A struct that only a JSON object may fill; serde's own would take an array too.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(members))
            }
        }

        json.deserialize_map(Members(PhantomData)).map(Object)
    }
}

/// Reads an array of objects, and stops at the first one past the limit.
pub(super) fn objects<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    json: D,
) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array of objects")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Vec<T>, A::Error> {
            let mut items = Vec::new();
            while let Some(Object(item)) = array.next_element()? {
                if items.len() == MAX_TXN_ITEMS {
                    return Err(de::Error::custom(TOO_MANY));
                }
                items.push(item);
            }
            Ok(items)
        }
    }

    json.deserialize_seq(Items(PhantomData))
}
