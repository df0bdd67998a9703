//! The keys at one point in time, from the server or from its archive.
//!
//! Commands read a [`View`] in pages, and need not know which it is. An archive is read without the
//! server. But only the server knows what was written after the archive's end, so a later point is
//! read from there.

mod archived;

use crate::wire::{KeyPage, ProblemKind};
use crate::{Client, ListQuery};
use kv::archive::{At, Past};

pub(crate) use archived::Archived;

use crate::cli::failure::{Failure, Result};
use crate::cli::output;
use crate::cli::settings::Settings;
use crate::cli::when::When;

/// The flags that choose a view.
#[derive(clap::Args)]
pub(crate) struct ViewFlags {
    /// Read the store as it was at this version, at this RFC 3339 time, or this long ago
    #[arg(long, value_name = "WHEN")]
    pub(crate) at: Option<When>,
    /// Read from this archive, which reaches further back than the server's history
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
}

impl ViewFlags {
    /// Calls `read` with a view of the keys under `prefix`.
    pub(crate) fn read<T>(
        &self,
        settings: &Settings,
        prefix: &str,
        read: impl FnOnce(View) -> Result<T>,
    ) -> Result<T> {
        let archive = self.archive.as_deref().map(Archived::open).transpose()?;
        if let (Some(archive), None, false) = (&archive, self.at, settings.json) {
            output::note(archive.end());
        }
        View::at(&settings.client()?, self.at, archive, prefix, read)
    }
}

pub(crate) enum View {
    /// At this version, or else at that of the first page.
    Server(Client, Option<u64>),
    /// The keys of one prefix, in memory.
    Archive(Past),
}

impl View {
    /// Calls `read` with a view of the keys under `prefix`, and explains a past that is gone.
    pub(crate) fn at<T>(
        client: &Client,
        when: Option<When>,
        archive: Option<Archived>,
        prefix: &str,
        read: impl FnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        let on_server = || {
            let version = when.map(|when| when.version(client, prefix)).transpose()?;
            Ok::<_, Failure>(Self::Server(client.clone(), version))
        };
        match archive {
            Some(archive) if when.is_none_or(|when| archive.reaches(when)) => {
                read(Self::Archive(archive.read_prefix(when.map_or(At::Latest, At::from), prefix)?))
            }
            Some(archive) => (archive.require_store_of(client, prefix))
                .and_then(|()| read(on_server()?))
                .map_err(|it| if it.request.is_some() { it.context(archive.end()) } else { it }),
            None => on_server().and_then(read).map_err(|failure| {
                let oldest = failure.request.as_ref().and_then(|it| it.problem()?.oldest_version);
                let was_skipped = matches!(when, Some(When::Version(at)) if Some(at) >= oldest);
                if when.is_none() || was_skipped || !failure.is(ProblemKind::HistoryGone) {
                    return failure;
                }
                let message = format!(
                    "{}; if the server has an archive, pass --archive URL",
                    failure.message
                );
                failure.reworded(message)
            }),
        }
    }

    /// One page of keys. Pass it to [`ListQuery::advance`] for the next.
    pub(crate) fn list(&self, query: &ListQuery) -> Result<KeyPage> {
        match self {
            Self::Server(client, version) => {
                let mut query = query.clone();
                query.at = query.at.or(*version);
                Ok(client.list(&query)?)
            }
            Self::Archive(past) => archived::page(past, query),
        }
    }
}
