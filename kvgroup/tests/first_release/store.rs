//! The crate `kv`.

use kv::*;

use crate::promise::*;

implement!(Key: Plain + Borrow<[u8]> + Clone + Display + FromStr<Err = InvalidKey> + Hash + Ord);
implement!(Version: Plain + Clone + Copy + Default + Display + Hash + Ord);
implement!(Write: Plain + Clone + Default);
implement!(Repair, Subscription, Watcher, Store: Shared);
implement!(Housekeeper, Reader: Shared + Clone);
implement!(WriteError: Shared + Clone + StdError);
implement!(Error: Shared + From<Damage> + StdError);
implement!(Backup: Shared + Read);
implement!(
    Repaired, Committed, OpResult, Change, Event, List, LogInfo, Scan, Stats, Topic, Summary,
    Condition, Op: Value
);
implement!(Entry: Value + AsRef<[u8]>);
implement!(Health: Value + Copy);
implement!(Fault, InvalidKey, OpFailure, ReadError: Value + Copy + StdError);
implement!(Options, LogPage, Page: Value + Default);
implement!(Damage: Value + StdError);

functions!(Backup {
    fn version(it: &Backup) -> Version;
});

functions!(Entry {
    fn value(it: &Entry) -> &[u8];
    fn version(it: &Entry) -> Version;
    fn expires_at(it: &Entry) -> Option<SystemTime>;
});

fields!(Damage { path: PathBuf, offset: u64, fault: Fault });

variants!(Error {
    Locked(PathBuf), Damaged(Damage), NoStore(PathBuf), NotEmpty(PathBuf), Failed(Arc<Error>),
    Closed,
});
fields!(Error::Io { action: &'static str, path: PathBuf, source: io::Error });
fields!(Error::UnknownFormat { path: PathBuf, format: u32 });

variants!(Fault {
    Missing, MissingStart, Header(&'static str), Format(u32), CutShort, Checksum, Content,
    LogEndsEarly(Version),
});

functions!(Housekeeper {
    fn run(it: &Housekeeper, report: impl FnMut(Error));
    fn step(it: &Housekeeper) -> Result<bool, Error>;
    fn compact(it: &Housekeeper) -> Result<Version, Error>;
});

variants!(InvalidKey { Empty, TooLong(usize), NotUtf8, ControlCharacter(char), DotSegment });

functions!(Key {
    fn new(name: impl AsRef<[u8]>) -> Result<Key, InvalidKey>;
    fn as_bytes(it: &Key) -> &[u8];
    fn as_str(it: &Key) -> &str;
});

functions!(Repair {
    fn plan(path: impl AsRef<Path>) -> Result<Option<Repair>, Error>;
    fn damage(it: &Repair) -> &Damage;
    fn kept(it: &Repair) -> &Summary;
    fn last_seen(it: &Repair) -> Version;
    fn uncertain_up_to(it: &Repair) -> Option<Version>;
    fn unreadable_snapshot_bytes(it: &Repair) -> u64;
    fn log_is_whole(it: &Repair) -> bool;
    fn apply(it: Repair) -> Result<Repaired, Error>;
});

fields!(Repaired { version: Version, kept_aside: Vec<PathBuf> });

fields!(Options { max_memory_bytes: u64, history_bytes: u64, idempotency_bytes: u64 });

fields!(Committed { version: Version, results: Vec<OpResult>, replayed: bool });

variants!(OpFailure {
    NotANumber, Overflow, OutOfBounds(i64), KeyNotFound, TooManyKeys, AnswerTooLarge,
    AnswerTooLargeToRemember, WriteTooLarge, NotNext(Option<u64>), PastHead(u64), LogNotFound,
    ReadOnly,
});

variants!(OpResult {
    Created, Replaced, Deleted(u64), Found(Key, Entry), NotFound, Added(i64),
    Touched(Option<SystemTime>), Appended,
});

variants!(WriteError {
    IdempotencyMismatch, MemoryFull, DiskFull, Unavailable(Arc<Error>), OutcomeUnknown(Arc<Error>),
});
fields!(WriteError::ConditionFailed { check: usize, current: Option<Version> });
fields!(WriteError::OpFailed { op: usize, failure: OpFailure });

variants!(Change { Put(Entry), Delete, Expire });

fields!(Event { version: Version, changes: Vec<(Key, Change)> });

variants!(Health { Ok, DiskFull, MemoryFull, Failed });

fields!(List {
    prefix: String, after: Option<String>, limit: usize, max_value_bytes: usize,
    delimiter: Option<String>, at: Option<Version>,
});
functions!(List {
    fn new(prefix: impl Into<String>) -> List;
});

fields!(LogInfo { name: Key, first: u64, head: u64 });

fields!(LogPage { entries: Vec<(u64, Entry)>, next_from: Option<u64>, first: u64 });

fields!(Page {
    entries: Vec<(Key, Entry)>, prefixes: Vec<String>, next_after: Option<String>, version: Version,
});

variants!(ReadError { Gone(Version), Future(Version) });

functions!(Reader {
    fn list(it: &Reader, list: &List) -> Result<Page, ReadError>;
    fn log_head(it: &Reader, log: &Key) -> Option<(u64, Entry)>;
    fn scan_log(it: &Reader, log: &Key, scan: &Scan) -> Result<LogPage, ReadError>;
    fn list_logs(it: &Reader, prefix: &str, after: &str, limit: usize) -> (Vec<LogInfo>, bool);
    fn get_at(it: &Reader, key: &Key, version: Version) -> Result<Option<Entry>, ReadError>;
    fn stats(it: &Reader) -> Stats;
    fn subscribe(it: &Reader, topic: Topic) -> Subscription;
    fn watch(it: &Reader, topic: Topic, after: Option<Version>) -> Result<Watcher, ReadError>;
    fn version(it: &Reader) -> Version;
    fn get(it: &Reader, key: &Key) -> Option<Entry>;
    fn query(it: &Reader, write: &Write) -> Result<Committed, WriteError>;
    fn next_expiry(it: &Reader) -> Option<Duration>;
    fn backup(it: &Reader) -> Result<Backup, Error>;
});

fields!(Scan { from: u64, limit: usize, max_value_bytes: usize, at: Option<Version> });
functions!(Scan {
    fn new(from: u64) -> Scan;
});

fields!(Stats {
    health: Health,
    version: Version,
    oldest_version: Version,
    keys: u64,
    logs: u64,
    writes: u64,
    syncs: u64,
    snapshots: u64,
    memory_bytes: u64,
    disk_bytes: u64,
});

functions!(Subscription {
    fn poll_changed(it: &mut Subscription, context: &mut Context<'_>) -> Poll<()>;
    fn wait(it: &mut Subscription, timeout: Duration) -> bool;
});

variants!(Topic { Key(Key), Prefix(String), Log(Key), Expiry });

functions!(Watcher {
    fn version(it: &Watcher) -> Version;
    fn next_event(it: &mut Watcher) -> Result<Option<Event>, ReadError>;
    fn poll_ready(it: &mut Watcher, context: &mut Context<'_>) -> Poll<()>;
    fn wait(it: &mut Watcher, timeout: Duration) -> bool;
});

fields!(Summary { version: Version, keys: u64, logs: u64, records: u64, torn_bytes: u64 });

functions!(Store {
    fn open(path: impl AsRef<Path>, options: Options) -> Result<Store, Error>;
    fn recovered(it: &Store) -> &Summary;
    fn reader(it: &Store) -> Reader;
    fn housekeeper(it: &Store) -> Housekeeper;
    fn commit(it: &mut Store, writes: &[Write]) -> Vec<Result<Committed, WriteError>>;
    fn sync_time(it: &Store) -> Option<Duration>;
    fn close(it: Store) -> Result<(), Error>;
});

functions!(Version {
    fn new(number: u64) -> Option<Version>;
    fn get(it: Version) -> u64;
});

variants!(Condition {
    Exists, Absent, Version(Version), VersionIn(Vec<Version>), VersionNotIn(Vec<Version>),
    Value(Bytes),
});
functions!(Condition {
    fn holds(it: &Condition, entry: Option<&Entry>) -> bool;
});

variants!(Op {
    Put { key: Key, value: Bytes, ttl: Option<Duration> }, Delete(Key), DeletePrefix(String),
    Get(Key), Add { key: Key, by: i64, min: i64, max: i64, ttl: Option<Duration> },
    Touch { key: Key, ttl: Option<Duration> }, Append { log: Key, seqno: u64, value: Bytes },
    Truncate { log: Key, below: u64 },
});

functions!(Write {
    fn new(ops: impl Into<Vec<Op>>) -> Write;
    fn put(key: Key, value: impl Into<Bytes>) -> Write;
    fn delete(key: Key) -> Write;
    fn sweep() -> Write;
    fn check(it: Write, key: Key, condition: Condition) -> Write;
    fn idempotent(it: Write, id: [u8; 16], request: [u8; 16]) -> Write;
    fn is_read_only(it: &Write) -> bool;
});

functions!(kv {
    fn check(path: impl AsRef<Path>) -> Result<Summary, Error>;
    fn restore(backup: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<Summary, Error>;
    fn verify_backup(path: impl AsRef<Path>) -> Result<Summary, Error>;
});

const _: Version = Version::MAX;
const _: fn(Bytes) -> bytes::Bytes = |same| same;
