//! The JSON that the server and its clients exchange, and the text formats inside it.

mod access;
mod duration;
#[cfg(feature = "etcd")]
pub mod etcd;
mod history;
mod keys;
mod leases;
mod logs;
mod name;
mod payload;
mod problem;
mod status;
mod text;
mod txn;
mod watch;

pub use access::{Grant, Identity};
pub use duration::{Delay, InvalidDuration, MAX_TTL, Ttl, parse_duration};
pub use history::{HistoryChange, HistoryPage};
pub use keys::{Claimed, KeyInfo, KeyPage, LastWrite, PrefixUsage, Pushed, Usage};
pub use leases::{Lease, LeaseInfo, LeasePage};
pub use logs::{Appended, Deleted, LogEntry, LogInfo, LogList, LogPage};
pub use name::Name;
pub use payload::Payload;
pub use problem::{Outcome, Problem, ProblemKind};
pub use status::{ArchiveStatus, Compacted, Health, Limits, StandbyStatus, Status};
pub use text::{read_pem, text_reader};
pub use txn::{
    Check, InvalidTxn, MAX_TXN_ITEMS, Op, OpKind, OpResult, Txn, TxnAnswer, UnknownResult,
};
pub use watch::{Change, ChangeEvent, ChangeKind, Progress};

use serde::{Deserialize, Deserializer};

/// Tells a member that is `null` from one that is left out, which serde otherwise reads alike.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(json: D) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn what_a_later_server_may_say_passes_for_nothing_else() {
        assert_eq!(from_value::<OpResult>(json!({})).unwrap(), OpResult::Appended {});
        for later in [json!({"swapped": true}), json!([]), json!(7)] {
            let result: OpResult = from_value(later.clone()).unwrap();
            assert!(matches!(result, OpResult::Other(_)), "{result:?}");
            assert_eq!(json!(result), later);
        }
        assert_eq!(from_value::<ChangeKind>(json!("touch")).unwrap(), ChangeKind::Other);
        assert_eq!(from_value::<Outcome>(json!("pending")).unwrap(), Outcome::Unknown);
    }

    #[test]
    #[cfg(feature = "server")]
    fn the_schema_has_only_what_this_server_says() {
        let (kinds, results) = (schemars::schema_for!(ChangeKind), schemars::schema_for!(OpResult));
        assert_eq!(kinds.as_value()["oneOf"].as_array().unwrap().len(), 3);
        assert_eq!(results.as_value()["anyOf"].as_array().unwrap().len(), 7);
    }
}
