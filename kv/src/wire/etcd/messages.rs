//! The table of messages. A field has its number, its name, its name in JSON if that differs, its type,
//! how prost encodes it, and its enum if it has one.

use std::fmt;
use std::marker::PhantomData;

use bytes::Bytes;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::json::{Names, Reader, Writer, is_same_name, plain_field};

macro_rules! first {
    ($first:expr $(, $rest:expr)?) => {
        $first
    };
}

macro_rules! messages {
    ($($(#[$doc:meta])* $message:ident {
        $($tag:tt $field:ident $(as $json:literal)?: $type:ty [$($prost:tt)*] $(in $enum:ident)?,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $message {
            $(#[prost($($prost)*, tag = $tag)] pub $field: $type,)*
        }

        plain_field!($message);

        #[allow(unused_mut, reason = "a message may have no fields")]
        impl Serialize for $message {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let mut members = to.serialize_map(None)?;
                $(if self.$field != <$type>::default() {
                    let value = Writer(&self.$field, first!($($enum::NAMES,)? &[]));
                    members.serialize_entry(first!($($json,)? stringify!($field)), &value)?;
                })*
                members.end()
            }
        }

        impl<'de> Deserialize<'de> for $message {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_map(Members(Self::default()))
            }
        }

        #[allow(unused_mut, unused_variables, reason = "a message may have no fields")]
        impl<'de> Visitor<'de> for Members<$message> {
            type Value = $message;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(mut self, mut from: A) -> Result<$message, A::Error> {
                while let Some(name) = from.next_key::<String>()? {
                    $(if is_same_name(&name, first!($($json,)? stringify!($field))) {
                        let reader = Reader(first!($($enum::NAMES,)? &[]), PhantomData);
                        self.0.$field = from.next_value_seed(reader)?;
                        continue;
                    })*
                    from.next_value::<IgnoredAny>()?;
                }
                Ok(self.0)
            }
        }
    )*};
}

/// Fills a message from the members of an object.
struct Members<M>(M);

macro_rules! enums {
    ($($enum:ident { $($name:ident = $number:literal),* })*) => {$(
        pub mod $enum {
            $(pub const $name: i32 = $number;)*
            pub(super) const NAMES: super::Names = &[$(stringify!($name)),*];
        }
    )*};
}

enums! {
    sort_order { NONE = 0, ASCEND = 1, DESCEND = 2 }
    sort_target { KEY = 0, VERSION = 1, CREATE = 2, MOD = 3, VALUE = 4 }
    compare_result { EQUAL = 0, GREATER = 1, LESS = 2, NOT_EQUAL = 3 }
    compare_target { VERSION = 0, CREATE = 1, MOD = 2, VALUE = 3, LEASE = 4 }
    filter_type { NOPUT = 0, NODELETE = 1 }
    event_type { PUT = 0, DELETE = 1 }
    alarm_action { GET = 0, ACTIVATE = 1, DEACTIVATE = 2 }
    alarm_type { NONE = 0, NOSPACE = 1, CORRUPT = 2 }
}

messages! {
    /// Every message that has no fields.
    Empty {}
    /// Every response that has only a header.
    HeaderResponse {
        1 header: Option<ResponseHeader> [message],
    }
    RangeRequest {
        1 key: Bytes [bytes = "bytes"],
        2 range_end: Bytes [bytes = "bytes"],
        3 limit: i64 [int64],
        4 revision: i64 [int64],
        5 sort_order: i32 [int32] in sort_order,
        6 sort_target: i32 [int32] in sort_target,
        7 serializable: bool [bool],
        8 keys_only: bool [bool],
        9 count_only: bool [bool],
        10 min_mod_revision: i64 [int64],
        11 max_mod_revision: i64 [int64],
        12 min_create_revision: i64 [int64],
        13 max_create_revision: i64 [int64],
    }
    RangeResponse {
        1 header: Option<ResponseHeader> [message],
        2 kvs: Vec<KeyValue> [message, repeated],
        3 more: bool [bool],
        4 count: i64 [int64],
    }
    ResponseHeader {
        1 cluster_id: u64 [uint64],
        2 member_id: u64 [uint64],
        3 revision: i64 [int64],
        4 raft_term: u64 [uint64],
    }
    KeyValue {
        1 key: Bytes [bytes = "bytes"],
        2 create_revision: i64 [int64],
        3 mod_revision: i64 [int64],
        4 version: i64 [int64],
        5 value: Bytes [bytes = "bytes"],
        6 lease: i64 [int64],
    }
    PutRequest {
        1 key: Bytes [bytes = "bytes"],
        2 value: Bytes [bytes = "bytes"],
        3 lease: i64 [int64],
        4 prev_kv: bool [bool],
        5 ignore_value: bool [bool],
        6 ignore_lease: bool [bool],
    }
    PutResponse {
        1 header: Option<ResponseHeader> [message],
        2 prev_kv: Option<KeyValue> [message],
    }
    DeleteRangeRequest {
        1 key: Bytes [bytes = "bytes"],
        2 range_end: Bytes [bytes = "bytes"],
        3 prev_kv: bool [bool],
    }
    DeleteRangeResponse {
        1 header: Option<ResponseHeader> [message],
        2 deleted: i64 [int64],
        3 prev_kvs: Vec<KeyValue> [message, repeated],
    }
    TxnRequest {
        1 compare: Vec<Compare> [message, repeated],
        2 success: Vec<RequestOp> [message, repeated],
        3 failure: Vec<RequestOp> [message, repeated],
    }
    Compare {
        1 result: i32 [int32] in compare_result,
        2 target: i32 [int32] in compare_target,
        3 key: Bytes [bytes = "bytes"],
        4 version: Option<i64> [int64, optional],
        5 create_revision: Option<i64> [int64, optional],
        6 mod_revision: Option<i64> [int64, optional],
        7 value: Option<Bytes> [bytes = "bytes", optional],
        8 lease: Option<i64> [int64, optional],
        64 range_end: Bytes [bytes = "bytes"],
    }
    RequestOp {
        1 request_range: Option<RangeRequest> [message],
        2 request_put: Option<PutRequest> [message],
        3 request_delete_range: Option<DeleteRangeRequest> [message],
        4 request_txn: Option<TxnRequest> [message],
    }
    TxnResponse {
        1 header: Option<ResponseHeader> [message],
        2 succeeded: bool [bool],
        3 responses: Vec<ResponseOp> [message, repeated],
    }
    ResponseOp {
        1 response_range: Option<RangeResponse> [message],
        2 response_put: Option<PutResponse> [message],
        3 response_delete_range: Option<DeleteRangeResponse> [message],
        4 response_txn: Option<TxnResponse> [message],
    }
    CompactionRequest {
        1 revision: i64 [int64],
        2 physical: bool [bool],
    }
    WatchRequest {
        1 create_request: Option<WatchCreateRequest> [message],
        2 cancel_request: Option<WatchCancelRequest> [message],
        3 progress_request: Option<Empty> [message],
    }
    WatchCreateRequest {
        1 key: Bytes [bytes = "bytes"],
        2 range_end: Bytes [bytes = "bytes"],
        3 start_revision: i64 [int64],
        4 progress_notify: bool [bool],
        5 filters: Vec<i32> [int32, repeated] in filter_type,
        6 prev_kv: bool [bool],
        7 watch_id: i64 [int64],
        8 fragment: bool [bool],
    }
    WatchCancelRequest {
        1 watch_id: i64 [int64],
    }
    WatchResponse {
        1 header: Option<ResponseHeader> [message],
        2 watch_id: i64 [int64],
        3 created: bool [bool],
        4 canceled: bool [bool],
        5 compact_revision: i64 [int64],
        6 cancel_reason: String [string],
        7 fragment: bool [bool],
        11 events: Vec<Event> [message, repeated],
    }
    Event {
        1 kind as "type": i32 [int32] in event_type,
        2 kv: Option<KeyValue> [message],
        3 prev_kv: Option<KeyValue> [message],
    }
    LeaseGrantRequest {
        1 ttl as "TTL": i64 [int64],
        2 id as "ID": i64 [int64],
    }
    LeaseGrantResponse {
        1 header: Option<ResponseHeader> [message],
        2 id as "ID": i64 [int64],
        3 ttl as "TTL": i64 [int64],
        4 error: String [string],
    }
    LeaseRevokeRequest {
        1 id as "ID": i64 [int64],
    }
    LeaseKeepAliveRequest {
        1 id as "ID": i64 [int64],
    }
    LeaseKeepAliveResponse {
        1 header: Option<ResponseHeader> [message],
        2 id as "ID": i64 [int64],
        3 ttl as "TTL": i64 [int64],
    }
    LeaseTimeToLiveRequest {
        1 id as "ID": i64 [int64],
        2 keys: bool [bool],
    }
    LeaseTimeToLiveResponse {
        1 header: Option<ResponseHeader> [message],
        2 id as "ID": i64 [int64],
        3 ttl as "TTL": i64 [int64],
        4 granted_ttl as "grantedTTL": i64 [int64],
        5 keys: Vec<Bytes> [bytes = "bytes", repeated],
    }
    LeaseLeasesResponse {
        1 header: Option<ResponseHeader> [message],
        2 leases: Vec<LeaseStatus> [message, repeated],
    }
    LeaseStatus {
        1 id as "ID": i64 [int64],
    }
    StatusResponse {
        1 header: Option<ResponseHeader> [message],
        2 version: String [string],
        3 db_size as "dbSize": i64 [int64],
        4 leader: u64 [uint64],
        5 raft_index as "raftIndex": u64 [uint64],
        6 raft_term as "raftTerm": u64 [uint64],
        7 raft_applied_index as "raftAppliedIndex": u64 [uint64],
        8 errors: Vec<String> [string, repeated],
        9 db_size_in_use as "dbSizeInUse": i64 [int64],
        10 is_learner as "isLearner": bool [bool],
    }
    AlarmRequest {
        1 action: i32 [int32] in alarm_action,
        2 member_id as "memberID": u64 [uint64],
        3 alarm: i32 [int32] in alarm_type,
    }
    AlarmResponse {
        1 header: Option<ResponseHeader> [message],
        2 alarms: Vec<AlarmMember> [message, repeated],
    }
    AlarmMember {
        1 member_id as "memberID": u64 [uint64],
        2 alarm: i32 [int32] in alarm_type,
    }
    MemberListRequest {
        1 linearizable: bool [bool],
    }
    MemberListResponse {
        1 header: Option<ResponseHeader> [message],
        2 members: Vec<Member> [message, repeated],
    }
    Member {
        1 id as "ID": u64 [uint64],
        2 name: String [string],
        3 peer_urls as "peerURLs": Vec<String> [string, repeated],
        4 client_urls as "clientURLs": Vec<String> [string, repeated],
        5 is_learner as "isLearner": bool [bool],
    }
    AuthenticateRequest {
        1 name: String [string],
        2 password: String [string],
    }
    AuthenticateResponse {
        1 header: Option<ResponseHeader> [message],
        2 token: String [string],
    }
    AuthStatusResponse {
        1 header: Option<ResponseHeader> [message],
        2 enabled: bool [bool],
        3 auth_revision as "authRevision": u64 [uint64],
    }
    LockRequest {
        1 name: Bytes [bytes = "bytes"],
        2 lease: i64 [int64],
    }
    LockResponse {
        1 header: Option<ResponseHeader> [message],
        2 key: Bytes [bytes = "bytes"],
    }
    UnlockRequest {
        1 key: Bytes [bytes = "bytes"],
    }
    CampaignRequest {
        1 name: Bytes [bytes = "bytes"],
        2 lease: i64 [int64],
        3 value: Bytes [bytes = "bytes"],
    }
    CampaignResponse {
        1 header: Option<ResponseHeader> [message],
        2 leader: Option<LeaderKey> [message],
    }
    LeaderKey {
        1 name: Bytes [bytes = "bytes"],
        2 key: Bytes [bytes = "bytes"],
        3 rev: i64 [int64],
        4 lease: i64 [int64],
    }
    LeaderRequest {
        1 name: Bytes [bytes = "bytes"],
    }
    LeaderResponse {
        1 header: Option<ResponseHeader> [message],
        2 kv: Option<KeyValue> [message],
    }
    ProclaimRequest {
        1 leader: Option<LeaderKey> [message],
        2 value: Bytes [bytes = "bytes"],
    }
    ResignRequest {
        1 leader: Option<LeaderKey> [message],
    }
}
