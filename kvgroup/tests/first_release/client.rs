//! The crate `kvctl`.

use kvctl::acked::List;
use kvctl::wire::{
    ChangeEvent, Compacted, KeyPage, LogEntry, LogList, LogPage, Problem, ProblemKind, Status, Ttl,
    Txn, TxnAnswer,
};
use kvctl::*;

use crate::promise::*;

implement!(List: Plain);
implement!(ClientBuilder: Plain + Clone);
implement!(PutOptions, ScanQuery: Plain + Clone + Copy + Default);
implement!(ListQuery: Plain + Clone + Default);
implement!(ConfigError: Plain + StdError);
implement!(Watch: Shared);
implement!(Client: Shared + Clone);
implement!(Error: Shared + StdError);
implement!(Entry, WatchEvent, Watched: Value);
implement!(Condition: Value + Copy);

functions!(List {
    fn open(path: &Path) -> io::Result<List>;
    fn add(it: &mut List, key: &str, version: u64) -> io::Result<()>;
    fn flush(it: &mut List) -> io::Result<()>;
});

functions!(Client {
    fn get(it: &Client, key: &str) -> Result<Option<Entry>, Error>;
    fn get_at(it: &Client, key: &str, version: u64) -> Result<Option<Entry>, Error>;
    fn wait_for_change(it: &Client, key: &str, version: u64, wait: Duration) -> Result<bool, Error>;
    fn put(it: &Client, key: &str, value: impl AsRef<[u8]>) -> Result<u64, Error>;
    fn put_with(it: &Client, key: &str, value: impl AsRef<[u8]>, options: PutOptions)
        -> Result<u64, Error>;
    fn delete(it: &Client, key: &str) -> Result<bool, Error>;
    fn delete_if(it: &Client, key: &str, version: u64) -> Result<bool, Error>;
    fn list(it: &Client, query: &ListQuery) -> Result<KeyPage, Error>;
    fn txn(it: &Client, txn: &Txn) -> Result<TxnAnswer, Error>;
    fn log_head(it: &Client, log: &str) -> Result<Option<LogEntry>, Error>;
    fn log_scan(it: &Client, log: &str, query: &ScanQuery) -> Result<LogPage, Error>;
    fn log_append(it: &Client, log: &str, seqno: u64, value: impl AsRef<[u8]>) -> Result<(), Error>;
    fn log_truncate(it: &Client, log: &str, below: u64) -> Result<u64, Error>;
    fn log_list(it: &Client, prefix: &str, after: Option<&str>) -> Result<LogList, Error>;
    fn status(it: &Client) -> Result<Status, Error>;
    fn compact(it: &Client) -> Result<Compacted, Error>;
    fn backup(it: &Client) -> Result<impl Read + Send + use<>, Error>;
    fn watch(it: &Client, watched: Watched, after: Option<u64>) -> Watch;
    fn builder(server: impl Into<String>) -> ClientBuilder;
    fn server(it: &Client) -> &str;
    fn with_timeout(it: &Client, timeout: Duration) -> Client;
});

functions!(ClientBuilder {
    fn token(it: ClientBuilder, token: impl Into<String>) -> ClientBuilder;
    fn ca_cert(it: ClientBuilder, pem: impl Into<Vec<u8>>) -> ClientBuilder;
    fn timeout(it: ClientBuilder, timeout: Duration) -> ClientBuilder;
    fn retries(it: ClientBuilder, retries: bool) -> ClientBuilder;
    fn build(it: &ClientBuilder) -> Result<Client, ConfigError>;
});

variants!(Condition { Version(u64), Absent });

variants!(ConfigError { Server(&'static str), Token, CaCert });

fields!(Entry { value: Vec<u8>, version: u64, expires_at: Option<String> });

variants!(Error {
    Refused(Box<Problem>), NotSent(Box<dyn StdError + Send + Sync>),
    NoAnswer(Box<dyn StdError + Send + Sync>), Unknown(Box<dyn StdError + Send + Sync>),
});
functions!(Error {
    fn problem(it: &Error) -> Option<&Problem>;
    fn is(it: &Error, kind: ProblemKind) -> bool;
});

fields!(ListQuery {
    prefix: String, after: Option<String>, limit: Option<u64>, values: bool,
    delimiter: Option<String>, at: Option<u64>,
});
functions!(ListQuery {
    fn advance(it: &mut ListQuery, page: &KeyPage) -> bool;
});

functions!(PutOptions {
    fn condition(it: PutOptions, condition: impl Into<Option<Condition>>) -> PutOptions;
    fn ttl(it: PutOptions, ttl: impl Into<Option<Ttl>>) -> PutOptions;
});

fields!(ScanQuery { from: u64, limit: Option<u64>, wait: Option<Duration>, at: Option<u64> });
functions!(ScanQuery {
    fn starting_at(from: u64) -> ScanQuery;
});

functions!(Watch {
    fn next_event(it: &mut Watch) -> Result<WatchEvent, Error>;
});

variants!(WatchEvent { Change(ChangeEvent), Progress(u64) });

variants!(Watched { Key(String), Prefix(String) });

functions!(kvctl::acked {
    fn value_of(key: &str) -> String;
});

const _: fn(wire::Txn) -> kvd::wire::Txn = |same| same;
