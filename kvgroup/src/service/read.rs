//! Reads. Each checks the caller's grant, and then runs where it delays nobody else.
//!
//! A read of one key runs at once. A page first waits for its turn at the [pacer](super::pacer). A
//! read of the past may take long, so it leaves the network threads.

use std::time::SystemTime;

use kv::{
    Entry, History, HistoryPage, Key, List, LogInfo, LogPage, Page, ReadError, Reader, Scan, Topic,
    Usage, Version,
};

use super::pacer::Source;
use super::{Error, Level, Pacer, Session, answer_bytes};

/// A page with values ends once it holds this much of them.
pub(crate) const PAGE_VALUE_BYTES: usize = 4 << 20;
/// Finding an item of a page is about as much work as sending this much.
pub(super) const ITEM_WORK_BYTES: usize = 256;
/// The same for a step of a count.
const STEP_WORK_BYTES: usize = 16 << 10;

impl Session {
    /// The key's entry, now or `at` a version.
    pub(crate) async fn get(&self, key: &Key, at: Option<Version>) -> Result<Option<Entry>, Error> {
        self.require(Level::Read, key.as_bytes())?;
        let Some(at) = at else { return Ok(self.service.reader.get(key)) };
        let key = key.clone();
        // Boxed, or every read would carry the room for it.
        let read = self.search(self.source_of(Some(at)), move |reader| reader.get_at(&key, at));
        Box::pin(read).await.map_err(|error| self.gone_or_skipped(error, Some(at)))
    }

    /// The version that the store had at `time`.
    pub(crate) async fn version_at(&self, time: SystemTime) -> Result<Version, Error> {
        self.require_somewhere(Level::Read)?;
        let source =
            if self.service.reader.is_time_on_disk(time) { Source::Disk } else { Source::Memory };
        self.search(source, move |reader| reader.version_at(time)).await
    }

    pub(crate) async fn list(&self, list: List) -> Result<Page, Error> {
        self.require(Level::Read, &list.prefix)?;
        let at = list.at;
        let page = self.page(at, list.limit, move |reader| reader.list(&list)).await;
        page.map_err(|error| self.gone_or_skipped(error, at))
    }

    /// Tells a gap in the history from its start.
    fn gone_or_skipped(&self, error: Error, at: Option<Version>) -> Error {
        let Error::Read(ReadError::Gone(next)) = error else { return error };
        let oldest = self.service.stats().oldest_version;
        if at >= Some(oldest) { Error::Skipped { next, oldest } } else { error }
    }

    pub(crate) async fn usage(&self, list: &List) -> Result<Usage, Error> {
        self.require(Level::Read, &list.prefix)?;
        // A walk may last long, and holds each prefix that it has found, with two of its keys.
        let found_bytes = 3 * answer_bytes(list.limit, list.limit * list.prefix.len());
        let _room = self.service.budget.admit_answer(found_bytes)?;
        Ok(count(&self.service.reader, &self.service.pacer, list).await)
    }

    pub(crate) async fn history(&self, history: History) -> Result<HistoryPage, Error> {
        self.require(Level::Read, name_of(&history.topic))?;
        let mut older = history.clone();
        let page = self.search(Source::Memory, move |it| it.recent_history(&history)).await?;
        if !page.events.is_empty() || page.next_before.is_none() {
            return Ok(page);
        }
        older.before = page.next_before;
        self.search(Source::Disk, move |reader| reader.history(&older)).await
    }

    pub(crate) fn log_head(&self, log: &Key) -> Result<Option<(u64, Entry)>, Error> {
        self.require(Level::Read, log.as_bytes())?;
        Ok(self.service.reader.log_head(log))
    }

    pub(crate) async fn scan_log(&self, log: Key, scan: Scan) -> Result<LogPage, Error> {
        self.require(Level::Read, log.as_bytes())?;
        match self.page(scan.at, scan.limit, move |reader| reader.scan_log(&log, &scan)).await {
            Err(Error::Read(ReadError::Gone(start))) => Err(Error::LogPastGone(start)),
            page => page,
        }
    }

    /// A page of logs, and whether there are more.
    pub(crate) async fn list_logs(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<LogInfo>, bool), Error> {
        self.require(Level::Read, prefix)?;
        self.service.pacer.turn(limit * ITEM_WORK_BYTES).await;
        Ok(self.service.reader.list_logs(prefix, after, limit))
    }

    /// Runs a read of up to `limit` items, of the present or of the version `at`.
    async fn page<T: Send + 'static>(
        &self,
        at: Option<Version>,
        limit: usize,
        read: impl FnOnce(&Reader) -> Result<T, ReadError> + Send + 'static,
    ) -> Result<T, Error> {
        if at.is_some() {
            return self.search(self.source_of(at), read).await;
        }
        self.service.pacer.turn(limit * ITEM_WORK_BYTES).await;
        Ok(read(&self.service.reader)?)
    }

    /// Where the version `at` is to be found.
    pub(super) fn source_of(&self, at: Option<Version>) -> Source {
        let is_on_disk = at.is_some_and(|at| self.service.reader.is_on_disk(at));
        if is_on_disk { Source::Disk } else { Source::Memory }
    }

    /// Runs a read that may block.
    async fn search<T: Send + 'static>(
        &self,
        source: Source,
        read: impl FnOnce(&Reader) -> Result<T, ReadError> + Send + 'static,
    ) -> Result<T, Error> {
        let service = self.service;
        Ok(service.pacer.search(source, || read(&service.reader)).await?)
    }
}

/// What a grant must cover for a caller to follow `topic`.
pub(super) fn name_of(topic: &Topic) -> &[u8] {
    match topic {
        Topic::Key(name) | Topic::Log(name) => name.as_bytes(),
        Topic::Prefix(prefix) => prefix.as_bytes(),
        Topic::Interval(interval) => interval.common_prefix(),
        _ => b"",
    }
}

/// Takes a turn for each step, so that others are served meanwhile, and a hang-up ends the walk.
async fn count(reader: &Reader, pacer: &Pacer, list: &List) -> Usage {
    let mut walk = reader.walk_usage(list);
    loop {
        pacer.turn(STEP_WORK_BYTES).await;
        if let Some(usage) = walk.step() {
            return usage;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use kv::{Key, Op, Options, Store, Write};

    use super::*;

    #[tokio::test]
    async fn a_long_count_pauses_many_times() {
        let directory = tempfile::tempdir().unwrap();
        let mut store = Store::open(directory.path(), Options::default()).unwrap();
        let key = |n: u32| Key::new(n.to_string()).unwrap();
        let put = |n| Write::new([Op::Put { key: key(n), value: "".into(), ttl: None }]);
        store.commit(&Vec::from_iter((0..3000).map(put)));

        let (reader, pacer, list) = (store.reader(), Pacer::start(), List::new(""));
        let (mut counting, mut pauses) = (pin!(count(&reader, &pacer, &list)), 0);
        let usage = loop {
            match counting.as_mut().now_or_never() {
                Some(usage) => break usage,
                None => pauses += 1,
            }
            tokio::task::yield_now().await;
        };
        assert_eq!(usage.totals.keys, 3000);
        assert!(pauses >= 10, "{pauses}");
    }
}
