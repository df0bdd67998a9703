//! The module `kvd::wire`.

use kvd::wire::*;

use crate::promise::*;

implement!(Check, Op, UnknownResult: Json);
implement!(OpKind: Json + Copy);
implement!(Ttl: Json + Copy + Display + FromStr<Err = InvalidDuration>);
implement!(Outcome, ProblemKind, ChangeKind: Json + Copy + JsonSchema);
implement!(Txn: Json + Default);
implement!(
    KeyInfo, KeyPage, Deleted, LogEntry, LogInfo, LogList, LogPage, Payload, Compacted, Health,
    Limits, Status, OpResult, TxnAnswer, Change, ChangeEvent, Progress: Json + JsonSchema
);
implement!(Problem: Json + JsonSchema + StdError);
implement!(InvalidTxn: Shared + StdError);
implement!(InvalidDuration: Value + StdError);

variants!(InvalidDuration { Malformed, OutOfRange });

functions!(Ttl {
    fn new(duration: Duration) -> Result<Ttl, InvalidDuration>;
    fn get(it: Ttl) -> Duration;
});

fields!(KeyInfo {
    key: String, version: u64, size: u64, expires_at: Option<String>, value: Option<Payload>,
});

fields!(KeyPage {
    keys: Vec<KeyInfo>, prefixes: Option<Vec<String>>, next_after: Option<String>, version: u64,
});

fields!(Deleted { deleted: u64 });

fields!(LogEntry { seqno: u64, value: Payload });

fields!(LogInfo { name: String, first: u64, head: u64 });

fields!(LogList { logs: Vec<LogInfo>, next_after: Option<String> });

fields!(LogPage { entries: Vec<LogEntry>, next_from: Option<u64>, first: u64 });

variants!(Payload { Text(String), Binary(Vec<u8>) });
functions!(Payload {
    fn new(bytes: &[u8]) -> Payload;
    fn as_bytes(it: &Payload) -> &[u8];
    fn into_bytes(it: Payload) -> Vec<u8>;
});

variants!(Outcome { NotApplied, Unknown });

fields!(Problem {
    kind: ProblemKind, title: String, status: u16, detail: String, outcome: Option<Outcome>,
    current_version: Option<Option<u64>>, head: Option<Option<u64>>, oldest_version: Option<u64>,
    check: Option<usize>, op: Option<usize>,
});

variants!(ProblemKind {
    InvalidKey,
    InvalidHeader,
    InvalidRequest,
    Unauthorized,
    Forbidden,
    KeyNotFound,
    LogNotFound,
    NoSuchRoute,
    MethodNotAllowed,
    ExpectationMismatch,
    TruncatePastHead,
    OperationFailed,
    HistoryGone,
    ConditionFailed,
    TooLarge,
    RangeNotSatisfiable,
    IdempotencyMismatch,
    Overloaded,
    StoreUnavailable,
    StoreFull,
    Other,
});

fields!(Compacted { version: u64, disk_bytes: u64 });

fields!(Health { status: String, keys: u64, last_sequence: u64 });

fields!(Limits {
    max_value_bytes: u64,
    batch: u64,
    queue: u64,
    queue_memory_bytes: u64,
    max_memory_bytes: u64,
    history_memory_bytes: u64,
    idempotency_memory_bytes: u64,
    max_connections: u64,
});

fields!(Status {
    version: u64,
    oldest_version: u64,
    keys: u64,
    logs: u64,
    writes: u64,
    syncs: u64,
    memory_bytes: u64,
    disk_bytes: u64,
    limits: Limits,
});

fields!(Check {
    key: String, version: Option<u64>, exists: Option<bool>, value: Option<String>,
    value_base64: Option<String>,
});
functions!(Check {
    fn version(key: impl Into<String>, version: u64) -> Check;
    fn exists(key: impl Into<String>, exists: bool) -> Check;
    fn value(key: impl Into<String>, value: impl AsRef<[u8]>) -> Check;
});

fields!(InvalidTxn::Malformed { place: String, cause: Box<dyn StdError + Send + Sync> });
fields!(InvalidTxn::TooMany { place: String });

fields!(Op {
    op: OpKind, key: Option<String>, prefix: Option<String>, log: Option<String>,
    seqno: Option<u64>, value: Option<String>, value_base64: Option<String>,
    ttl: Option<Option<Ttl>>, by: Option<i64>, min: Option<i64>, max: Option<i64>,
});
functions!(Op {
    fn put(key: impl Into<String>, value: impl AsRef<[u8]>) -> Op;
    fn delete(key: impl Into<String>) -> Op;
    fn delete_prefix(prefix: impl Into<String>) -> Op;
    fn get(key: impl Into<String>) -> Op;
    fn add(key: impl Into<String>, by: i64) -> Op;
    fn touch(key: impl Into<String>, ttl: Option<Ttl>) -> Op;
    fn append(log: impl Into<String>, seqno: u64, value: impl AsRef<[u8]>) -> Op;
    fn with_ttl(it: Op, ttl: Ttl) -> Op;
});

variants!(OpKind { Put, Delete, DeletePrefix, Get, Add, Touch, Append });

variants!(OpResult { Got(KeyInfo), Other(UnknownResult) });
fields!(OpResult::Put { created: bool });
fields!(OpResult::Deleted { deleted: u64 });
fields!(OpResult::Added { value: String });
fields!(OpResult::Touched { expires_at: Option<String> });
fields!(OpResult::Appended {});

fields!(Txn { checks: Vec<Check>, ops: Vec<Op> });
functions!(Txn {
    fn parse(bytes: &[u8]) -> Result<Txn, InvalidTxn>;
    fn new(checks: impl Into<Vec<Check>>, ops: impl Into<Vec<Op>>) -> Txn;
});

fields!(TxnAnswer { version: u64, results: Vec<Option<OpResult>> });

fields!(Change {
    kind: ChangeKind, key: String, value: Option<Payload>, expires_at: Option<String>,
});

fields!(ChangeEvent { version: u64, changes: Vec<Change> });

variants!(ChangeKind { Put, Delete, Expire, Other });

fields!(Progress { version: u64 });

functions!(kvd::wire {
    fn parse_duration(text: &str) -> Result<Duration, InvalidDuration>;
    fn text_reader(source: impl Read) -> impl BufRead;
});

const _: [(); 1000] = [(); MAX_TXN_ITEMS];

// These two are not `non_exhaustive`, so they can never gain a variant.
const _: fn(Payload) = |(Payload::Text(_) | Payload::Binary(_))| ();
const _: fn(Outcome) = |(Outcome::NotApplied | Outcome::Unknown)| ();

// An `impl Trait` shows the auto traits of the type behind it.
fn text_reader_is_thread_safe(input: impl Read + Send + Sync) -> impl Send + Sync {
    text_reader(input)
}
