//! A [`Bucket`] in S3 or in a directory, through the `object_store` crate.
//!
//! Requests run on a thread of their own, which serves no client. Each gets time in proportion to its
//! size, and a few tries.

use std::env;
use std::ffi::OsString;
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use tokio::runtime::{Builder, Runtime};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::bucket::{Bucket, Pending};
use super::directory::Directory;
use super::error::{Error, Result};
use super::object::MAX_HEADER_BYTES;
use super::s3;

/// A try may take this long, plus the time for its bytes at the lowest rate.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MIN_BYTES_PER_SECOND: u64 = 64 << 10;
/// An owner's right to answer rests on reads of headers, and must outlast one that gets stuck.
const HEADER_LIMITS: TimeLimits = [Duration::from_secs(1), Duration::from_secs(2), TIME_LIMIT];
/// A list may have many pages.
const LIST_LIMITS: TimeLimits = [Duration::from_secs(3600); 3];
const PAGE_NAMES: usize = 1000;
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];

type TimeLimits = [Duration; RETRY_AFTER.len() + 1];
type Answer<T> = object_store::Result<T>;

pub(super) struct Storage {
    url: String,
    /// What an error adds to the name of its object.
    note: String,
    store: Arc<dyn ObjectStore>,
    root: Path,
    /// The archive's directory, if it is one.
    pub(super) directory: Option<Arc<Directory>>,
    /// Present until the drop.
    runtime: Option<Runtime>,
}

impl Storage {
    pub(super) fn open(url: &str) -> Result<Self> {
        Self::with_variables(url, env::vars_os())
    }

    fn with_variables(
        url: &str,
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let (url, note, store, root, directory): (_, _, Arc<dyn ObjectStore>, _, _) = match url
            .split_once("://")
        {
            Some(("s3", place)) if place.contains(['?', '#']) => {
                return Err(Error::Url(
                    "write the archive as s3://bucket/prefix, with no query; the region goes in \
                     AWS_REGION, and another service's address in AWS_ENDPOINT_URL"
                        .to_owned(),
                ));
            }
            Some(("s3", place)) => {
                let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
                let (store, note) = s3::client(bucket, variables)?;
                let root = Path::parse(prefix).map_err(|it| Error::Url(it.to_string()))?;
                (format!("s3://{bucket}/{root}"), note, Arc::new(store), root, None)
            }
            Some(_) => {
                return Err(Error::Url(
                    "an archive is a directory or s3://bucket/prefix; the address of another \
                         service than Amazon's goes in AWS_ENDPOINT_URL"
                        .to_owned(),
                ));
            }
            None => {
                let unusable = |cause: &dyn std::error::Error| {
                    Error::Url(format!("{url:?} cannot be an archive's directory: {cause}"))
                };
                let directory = Directory::new(url).map_err(|it| unusable(&it))?;
                let root = Path::from_absolute_path(&directory.path).map_err(|it| unusable(&it))?;
                let store = LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true);
                let url = directory.path.display().to_string();
                (url, String::new(), Arc::new(store), root, Some(Arc::new(directory)))
            }
        };
        let mut runtime = Builder::new_multi_thread();
        runtime.worker_threads(1).max_blocking_threads(16).thread_name("archive").enable_all();
        let runtime = runtime.build().map_err(|it| Error::Storage(format!("no thread: {it}")))?;
        Ok(Self { url, note, store, root, directory, runtime: Some(runtime) })
    }

    /// Starts `request` for the object or folder `name`.
    fn start<T: Send + 'static, F: Future<Output = Answer<T>> + Send>(
        &self,
        (action, name): (&str, &str),
        limits: TimeLimits,
        request: impl Fn(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> Pending<T> {
        let what =
            format!("cannot {action} {}/{name}{}", self.url.trim_end_matches('/'), self.note);
        let path: Path = self.root.parts().chain(Path::from(name).parts()).collect();
        let (store, directory) = (self.store.clone(), self.directory.clone());
        let (sender, answer) = mpsc::sync_channel(1);
        self.runtime.as_ref().expect("present until the drop").spawn(async move {
            let mut tries = 0;
            let result = loop {
                let limit = limits[tries];
                let failure = match timeout(limit, request(store.clone(), path.clone())).await {
                    Ok(Ok(answer)) => break Ok(answer),
                    Ok(Err(error)) => (s3::cause_of(&error), s3::is_lasting(&error)),
                    Err(_) => (format!("no answer in {} s", limit.as_secs()), false),
                };
                match RETRY_AFTER.get(tries) {
                    Some(pause) => sleep(*pause).await,
                    None => break Err(failure),
                }
                tries += 1;
            };
            let _ = sender.send(result);
        });
        Box::new(move || {
            let closed = |_| Err(("the archive was closed".to_owned(), true));
            let answer = answer.recv().unwrap_or_else(closed);
            match directory.map(|directory| directory.require_present()) {
                Some(Err(cause)) => Err((cause.to_string(), false)),
                _ => answer,
            }
            .map_err(|(cause, is_lasting)| match is_lasting {
                true => Error::Refused(format!("{what}: {cause}")),
                false => Error::Storage(format!("{what}: {cause}")),
            })
        })
    }

    fn upload(&self, name: &str, chunks: Vec<Bytes>, mode: PutMode) -> Pending<bool> {
        // The upload would make it again, on the wrong volume.
        if let Some(Err(cause)) =
            self.directory.as_ref().map(|directory| directory.require_present())
        {
            let error = Error::Storage(format!("cannot write to {}: {cause}", self.url));
            return Box::new(|| Err(error));
        }
        let (payload, is_local) = (PutPayload::from_iter(chunks), self.directory.is_some());
        let limits = match payload.content_length() as u64 {
            ..=MAX_HEADER_BYTES if mode == PutMode::Overwrite && !is_local => HEADER_LIMITS,
            bytes => time_limits(bytes),
        };
        self.start(("write", name), limits, move |store, path| {
            let (payload, mode) = (payload.clone(), mode.clone());
            async move {
                match store.put_opts(&path, payload, mode.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) if is_local => Ok(false),
                    Err(error) if s3::is_taken(&error) => Ok(false),
                    answer => answer.map(|_| true),
                }
            }
        })
    }

    fn list_directory(
        &self,
        directory: Arc<Directory>,
        folder: &str,
        wants_folders: bool,
    ) -> Result<Vec<String>> {
        let name = folder.to_owned();
        self.start(("list", folder), LIST_LIMITS, move |_, _| {
            let (directory, name) = (directory.clone(), name.clone());
            async move {
                let names = spawn_blocking(move || directory.list(&name, wants_folders)).await?;
                names.map_err(|cause| generic(cause.into()))
            }
        })()
    }
}

impl Bucket for Storage {
    fn url(&self) -> &str {
        &self.url
    }

    fn get(&self, name: &str, range: Range<u64>) -> Pending<Option<Bytes>> {
        let is_local = self.directory.is_some();
        let bytes = range.end - range.start;
        let limits = if bytes <= MAX_HEADER_BYTES { HEADER_LIMITS } else { time_limits(bytes) };
        self.start(("read", name), limits, move |store, path| {
            let range = range.clone();
            async move {
                let options = GetOptions::new().with_range(Some(range.clone()));
                match store.get_opts(&path, options).await {
                    Ok(found) => found.bytes().await.map(Some),
                    Err(object_store::Error::NotFound { .. }) if is_local => Ok(None),
                    Err(error) if s3::is_absent(&error) => Ok(None),
                    // A range past the end is an error like any other.
                    Err(error) => match store.head(&path).await {
                        Ok(object) if object.size <= range.start => Ok(Some(Bytes::new())),
                        _ => Err(error),
                    },
                }
            }
        })
    }

    fn create(&self, name: &str, chunks: Vec<Bytes>) -> Pending<bool> {
        let created = self.upload(name, chunks, PutMode::Create);
        let Some((directory, name)) = self.directory.clone().zip(Some(name.to_owned())) else {
            return created;
        };
        Box::new(move || {
            let created = created()?;
            // It may be our own, from a try whose sync failed, and will then count as stored.
            if !created && let Err(cause) = directory.sync_name(&name) {
                return Err(Error::Storage(format!("cannot sync {name}: {cause}")));
            }
            Ok(created)
        })
    }

    fn put(&self, name: &str, chunks: Vec<Bytes>) -> Pending<()> {
        let answer = self.upload(name, chunks, PutMode::Overwrite);
        Box::new(|| answer().map(drop))
    }

    fn delete(&self, name: &str) -> Pending<()> {
        self.start(("delete", name), time_limits(0), |store, path| async move {
            match store.delete(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                answer => answer,
            }
        })
    }

    fn list(&self, folder: &str, between: Range<String>) -> Result<Vec<String>> {
        let (start, end) = (between.start.clone(), between.end.clone());
        let mut names = match self.directory.clone() {
            Some(directory) => self.list_directory(directory, folder, false),
            None => self.start(("list", folder), LIST_LIMITS, move |store, path| {
                list_bucket(store, path, between.clone())
            })(),
        }?;
        names.retain(|name| start < *name && *name < end);
        Ok(names)
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        if let Some(directory) = self.directory.clone() {
            return self.list_directory(directory, folder, true);
        }
        self.start(("list", folder), LIST_LIMITS, move |store, path| async move {
            // Its pages cannot be timed one by one, so first see that the bucket answers at all.
            next_page(store.list(Some(&path)).next()).await?.transpose()?;
            let folders = store.list_with_delimiter(Some(&path)).await?.common_prefixes;
            Ok(folders.iter().filter_map(|it| it.filename().map(str::to_owned)).collect())
        })()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // Without waiting for a file system that hangs.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// For each try of a request that carries `bytes`.
fn time_limits(bytes: u64) -> TimeLimits {
    [TIME_LIMIT + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND); 3]
}

/// Lists at least the names `between`. It stops a page past them, if the service sorts its lists.
async fn list_bucket(
    store: Arc<dyn ObjectStore>,
    folder: Path,
    between: Range<String>,
) -> Answer<Vec<String>> {
    let offset = folder.clone().join(between.start.as_str());
    let mut objects = store.list_with_offset(Some(&folder), &offset);
    let (mut names, mut is_sorted, mut past_end) = (Vec::<String>::new(), true, 0);
    while !(is_sorted && past_end > PAGE_NAMES)
        && let Some(object) = next_page(objects.next()).await?
    {
        let path = object?.location;
        if let Some(name) = path.filename().filter(|_| path.parent().as_ref() == Some(&folder)) {
            is_sorted &= names.last().is_none_or(|last| last.as_str() < name);
            past_end += usize::from(name >= between.end.as_str());
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// Fails if a bucket takes too long over the next page of a list.
async fn next_page<T>(next: impl Future<Output = T>) -> Answer<T> {
    timeout(2 * TIME_LIMIT, next).await.map_err(|cause| generic(cause.into()))
}

fn generic(source: Box<dyn std::error::Error + Send + Sync>) -> object_store::Error {
    object_store::Error::Generic { store: "the archive", source }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufRead, BufReader, Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    const NO_ANSWER: u16 = 0;

    /// A bucket that gives each answer, a status and the code of an error, and then keeps to the last.
    fn answering(answers: &'static [(u16, &str)]) -> Storage {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for (index, stream) in listener.incoming().map(io::Result::unwrap).enumerate() {
                let mut request = BufReader::new(&stream);
                request.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
                let (status, code) = answers[index.min(answers.len() - 1)];
                if status == NO_ANSWER {
                    std::mem::forget(stream);
                    continue;
                }
                let body = format!("<Error><Code>{code}</Code></Error>");
                let head = format!("HTTP/1.1 {status} X\r\nETag: \"1\"\r\nConnection: close");
                let answer = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
                (&stream).write_all(answer.as_bytes()).unwrap();
            }
        });
        let variables = [
            ("AWS_ENDPOINT_URL", &*endpoint),
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Storage::with_variables("s3://bucket/kv", variables).unwrap()
    }

    #[test]
    fn a_conflict_is_tried_again_and_is_neither_a_taken_name_nor_a_stored_object() {
        const CONFLICT: (u16, &str) = (409, "ConditionalRequestConflict");
        assert!(answering(&[CONFLICT, (200, "")]).create("a", vec![])().unwrap());
        assert!(
            !answering(&[CONFLICT, (412, "PreconditionFailed")]).create("a", vec![])().unwrap()
        );
        let error = answering(&[(409, "OperationAborted")]).put("a", vec![])().unwrap_err();
        assert!(error.to_string().ends_with("OperationAborted"), "{error}");
    }

    /// An owner that finds no object at its next number goes on answering clients.
    #[test]
    fn only_the_bucket_can_say_that_an_object_is_absent() {
        let bucket = answering(&[(404, "NoSuchKey")]);
        assert_eq!(bucket.get("a", 0..1)().unwrap(), None);
        for answers in [&[(404, "")], &[(404, "NoSuchBucket")], &[(403, "AccessDenied")]] {
            let bucket = answering(answers);
            let error = bucket.get("a", 0..1)().unwrap_err().to_string();
            assert!(error.ends_with(answers[0].1) && error.contains(" at http://127."), "{error}");
        }
    }

    #[test]
    fn a_stuck_read_of_a_header_is_sent_again_well_within_the_window() {
        assert!(HEADER_LIMITS[0] + RETRY_AFTER[0] < Duration::from_millis(1500));
        let bucket = answering(&[(NO_ANSWER, ""), (404, "NoSuchKey")]);
        assert_eq!(bucket.get("a", 0..MAX_HEADER_BYTES)().unwrap(), None);
    }

    #[test]
    fn only_a_failure_that_may_pass_is_worth_waiting_for() {
        let may_pass = |answers| matches!(answering(answers).folders("a"), Err(Error::Storage(_)));
        assert!(may_pass(&[(503, "SlowDown")]) && may_pass(&[(400, "RequestTimeout")]));
        assert!(!may_pass(&[(403, "AccessDenied")]) && !may_pass(&[(404, "NoSuchBucket")]));
    }

    /// A file system stands in for a service that does not sort its lists.
    #[test]
    fn an_unordered_list_is_read_to_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let names = (0..2 * PAGE_NAMES).map(|number| format!("{number:04}"));
        names.for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        let mut storage = Storage::open(folder.path().to_str().unwrap()).unwrap();
        storage.directory = None;
        assert_eq!(storage.list("", "0000".to_owned().."0100".to_owned()).unwrap().len(), 99);
    }

    #[test]
    fn a_url_with_keys_in_it_is_refused_and_not_quoted() {
        for url in
            ["s3://id:hunter2@bucket/kv", "s3://b/kv?key=hunter2", "https://id:hunter2@host/bucket"]
        {
            let message = Storage::open(url).err().unwrap().to_string();
            assert!(message.contains("s3://bucket/prefix") && !message.contains("hunter2"));
        }
    }
}
