//! A [`Bucket`] in S3 or in a directory, through the `object_store` crate.
//!
//! Requests run on a thread of their own, which serves no client. Each gets time in proportion to its
//! size, and a few tries. Errors are cut down to their cause, since S3 quotes a refused request in
//! full, session token included.

use std::error::Error as _;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, io, iter, path};

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use super::bucket::{Bucket, Pending};
use super::error::{Error, Result};

/// A request may take this long, plus the time for its bytes at the lowest rate.
const PATIENCE: Duration = Duration::from_secs(5);
const MIN_BYTES_PER_SECOND: u64 = 64 << 10;
/// For a list, which may have many pages.
const LIST_PATIENCE: Duration = Duration::from_secs(3600);
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];

type Answer<T> = object_store::Result<T>;

pub(super) struct Storage {
    url: String,
    store: Arc<dyn ObjectStore>,
    root: Path,
    /// The archive's directory, if it is one.
    pub(super) directory: Option<PathBuf>,
    /// Present until the drop.
    runtime: Option<Runtime>,
}

impl Storage {
    pub(super) fn open(url: &str) -> Result<Self> {
        let (url, store, root, directory): (_, Arc<dyn ObjectStore>, _, _) = match url
            .split_once("://")
        {
            Some(("s3", place)) => {
                let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
                let store = Arc::new(s3(bucket)?);
                let root = Path::parse(prefix).map_err(|it| Error::Url(it.to_string()))?;
                (format!("s3://{bucket}/{root}"), store, root, None)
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
                let directory = absolute(url).map_err(|it| unusable(&it))?;
                let root = Path::from_absolute_path(&directory).map_err(|it| unusable(&it))?;
                let store = LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true);
                (directory.display().to_string(), Arc::new(store), root, Some(directory))
            }
        };
        let mut runtime = Builder::new_multi_thread();
        runtime.worker_threads(1).max_blocking_threads(16).thread_name("archive").enable_all();
        let runtime = runtime.build().map_err(|it| Error::Storage(format!("no thread: {it}")))?;
        Ok(Self { url, store, root, directory, runtime: Some(runtime) })
    }

    /// Starts `request` for the object or folder `name`.
    fn start<T: Send + 'static, F: Future<Output = Answer<T>> + Send>(
        &self,
        (action, name): (&str, &str),
        patience: Duration,
        request: impl Fn(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> Pending<T> {
        let what = format!("cannot {action} {}/{name}", self.url.trim_end_matches('/'));
        let path: Path = self.root.parts().chain(Path::from(name).parts()).collect();
        let (store, directory) = (self.store.clone(), self.directory.clone());
        let (sender, answer) = mpsc::sync_channel(1);
        self.runtime.as_ref().expect("present until the drop").spawn(async move {
            let mut pauses = RETRY_AFTER.into_iter();
            let result = loop {
                let cause = match timeout(patience, request(store.clone(), path.clone())).await {
                    Ok(Ok(answer)) => break Ok(answer),
                    Ok(Err(error)) => cause_of(&error),
                    Err(_) => format!("no answer in {} s", patience.as_secs()),
                };
                match pauses.next() {
                    Some(pause) => sleep(pause).await,
                    None => break Err(cause),
                }
            };
            let _ = sender.send(result);
        });
        Box::new(move || {
            let answer = answer.recv().unwrap_or_else(|_| Err("the archive was closed".to_owned()));
            // A volume that is not mounted must not pass for an empty archive.
            match directory.map(|directory| directory.metadata()) {
                Some(Err(cause)) => Err(cause.to_string()),
                _ => answer,
            }
            .map_err(|cause| Error::Storage(format!("{what}: {cause}")))
        })
    }

    fn upload(&self, name: &str, chunks: Vec<Bytes>, mode: PutMode) -> Pending<bool> {
        // The upload would make it again, on the wrong volume.
        if let Some(Err(cause)) = self.directory.as_ref().map(|directory| directory.metadata()) {
            let error = Error::Storage(format!("cannot write to {}: {cause}", self.url));
            return Box::new(|| Err(error));
        }
        let payload = PutPayload::from_iter(chunks);
        self.start(
            ("write", name),
            patience(payload.content_length() as u64),
            move |store, path| {
                let (payload, mode) = (payload.clone(), mode.clone());
                async move {
                    match store.put_opts(&path, payload, mode.into()).await {
                        Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                        answer => answer.map(|_| true),
                    }
                }
            },
        )
    }
}

impl Bucket for Storage {
    fn url(&self) -> &str {
        &self.url
    }

    fn get(&self, name: &str, range: Range<u64>) -> Pending<Option<Bytes>> {
        self.start(("read", name), patience(range.end - range.start), move |store, path| {
            let range = range.clone();
            async move {
                let options = GetOptions::new().with_range(Some(range.clone()));
                match store.get_opts(&path, options).await {
                    Ok(found) => found.bytes().await.map(Some),
                    Err(object_store::Error::NotFound { .. }) => Ok(None),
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
        self.upload(name, chunks, PutMode::Create)
    }

    fn put(&self, name: &str, chunks: Vec<Bytes>) -> Pending<()> {
        let answer = self.upload(name, chunks, PutMode::Overwrite);
        Box::new(|| answer().map(drop))
    }

    fn delete(&self, name: &str) -> Pending<()> {
        self.start(("delete", name), PATIENCE, |store, path| async move {
            match store.delete(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                answer => answer,
            }
        })
    }

    fn list(&self, folder: &str, between: Range<String>) -> Result<Vec<String>> {
        self.start(("list", folder), LIST_PATIENCE, move |store, path| {
            let between = between.clone();
            async move {
                let offset = path.clone().join(between.start.as_str());
                let (mut objects, mut names) =
                    (store.list_with_offset(Some(&path), &offset), vec![]);
                let stalled = |cause| object_store::Error::Generic { store: "list", source: cause };
                while let Some(object) =
                    timeout(6 * PATIENCE, objects.next()).await.map_err(|it| stalled(it.into()))?
                {
                    let location = object?.location;
                    let name = location.filename().filter(|name| *name < between.end.as_str());
                    names.extend(name.map(str::to_owned));
                }
                Ok(names)
            }
        })()
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        self.start(("list", folder), 2 * PATIENCE, |store, path| async move {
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

fn s3(bucket: &str) -> Result<impl ObjectStore + use<>> {
    if bucket.is_empty()
        || !bucket.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    {
        // It is not quoted, since it may hold a secret.
        return Err(Error::Url(
            "write the archive as s3://bucket/prefix, with its keys in AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY"
                .to_owned(),
        ));
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // An endpoint is plain HTTP only if its own address says so.
    let client = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let mut builder = AmazonS3Builder::new().with_client_options(client);
    for (name, value) in env::vars_os() {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"));
        // As everywhere, an empty variable is unset.
        let value = value.to_str().map(str::trim).filter(|value| !value.is_empty());
        if let (Some(Ok(key)), Some(value)) = (name.map(|it| it.to_lowercase().parse()), value) {
            builder = builder.with_config(key, value);
        }
    }
    let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let built = builder.with_bucket_name(bucket).with_retry(no_retries).build();
    built.map_err(|error| Error::Url(format!("the AWS_* variables cannot be used: {error}")))
}

/// Without `..`, which no object's name may have. The last steps of `path` need not exist.
fn absolute(path: &str) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let steps: Vec<_> = path.components().collect();
    let after_last_up = steps.iter().rposition(|it| *it == path::Component::ParentDir);
    let (first, rest) = steps.split_at(after_last_up.map_or(1, |index| index + 1));
    let mut resolved = PathBuf::from_iter(first).canonicalize()?;
    resolved.extend(rest);
    Ok(resolved)
}

fn patience(bytes: u64) -> Duration {
    PATIENCE + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND)
}

/// The code and the message of S3's answer if there was one, and else the deepest cause.
fn cause_of(error: &object_store::Error) -> String {
    let text = error.to_string();
    let element = |name: &str| {
        let after_tag = text.split_once(&format!("<{name}>"))?.1;
        Some(after_tag.split('<').next()?.to_owned())
    };
    let cause = match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (Some(code), None) => code,
        _ => iter::successors(error.source(), |it| (*it).source())
            .last()
            .map_or(text.clone(), ToString::to_string),
    };
    cause.chars().take_while(|it| *it != '<' && !it.is_control()).take(300).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_the_cause_and_drops_the_quoted_request() {
        let body = "403 Forbidden: <Error><Code>ExpiredToken</Code><Message>It has expired.\
                    </Message><Token-0>SECRET</Token-0></Error>";
        let error = object_store::Error::Generic { store: "S3", source: body.into() };
        assert_eq!(cause_of(&error), "ExpiredToken: It has expired.");
    }

    #[test]
    fn a_url_with_keys_in_it_is_refused_and_not_quoted() {
        for url in ["s3://id:SECRET@bucket/kv", "https://id:SECRET@host/bucket"] {
            let message = Storage::open(url).err().unwrap().to_string();
            assert!(message.contains("s3://bucket/prefix") && !message.contains("SECRET"));
        }
    }
}
