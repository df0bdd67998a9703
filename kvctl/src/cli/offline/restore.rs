//! `kvctl restore`. The backup is read once from start to end, so it may come from a pipe, and no
//! store is made until its last frame has been checked. An archive is only read.

use std::path::{Path, PathBuf};

use kv::archive::At;

use super::{in_json, in_words, open_archive};
use crate::cli::failure::{Failure, Result};
use crate::cli::input::Source;
use crate::cli::settings::Settings;
use crate::cli::when::When;
use crate::cli::{output, progress};

/// Make a store's directory from a backup or an archive
///
/// It refuses a directory that holds data, and a source that is cut short or damaged. Versions go
/// on from a number above any that the old store can have given out. It is another store, and needs
/// an archive of its own; to replace a lost server, start one with --archive-restore instead.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl restore store.backup --data restored && kvgroup --data restored
  zcat store.backup.gz | kvctl restore - --data restored
  kvctl restore s3://backups/kv --data restored --at 10m")]
pub(crate) struct Restore {
    /// The file that `kvctl backup` wrote, a pipe, or - for standard input; or an archive, which is a
    /// directory or s3://bucket/prefix
    #[arg(value_name = "SOURCE")]
    file: PathBuf,
    /// The directory to make
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Restore an archive as it was then: a version, a time (RFC 3339), or how long ago
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
}

impl Restore {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        if let Some(url) = self.file.to_str().filter(|it| it.contains("://") || self.file.is_dir())
        {
            return self.restore_archive(url, settings);
        }
        if self.at.is_some() {
            let file = &self.file;
            return Err(Failure::usage(format!(
                "--at needs an archive, and {file:?} is no directory"
            )));
        }
        let restored = if self.file == Path::new("-") {
            let Source { name, reader } = Source::open(&self.file)?;
            progress::during("restoring", || kv::restore_stream(reader, name, &self.data))
        } else {
            progress::during("restoring", || kv::restore(&self.file, &self.data))
        };
        let summary =
            restored.map_err(|error| Failure::from(error).context("nothing was restored"))?;
        if settings.json {
            return output::json(&in_json(&summary));
        }
        output::line(format_args!("restored {} into {}", in_words(&summary), self.data.display()))
    }

    fn restore_archive(&self, url: &str, settings: &Settings) -> Result {
        let at = self.at.map_or(At::Latest, At::from);
        let restored = progress::during("restoring", || open_archive(url)?.restore(at, &self.data))
            .map_err(|error| Failure::from(error).context("nothing was restored"))?;
        if let At::Time(time) = at
            && let Ok(short) = time.duration_since(restored.newest.time)
        {
            let short = jiff::SignedDuration::from_millis(short.as_millis() as i64);
            output::note(format_args!(
                "the archive ends with {}, {short:#} before the time that you asked for; any later \
                 write is missing",
                restored.newest
            ));
        }
        if settings.json {
            let mut report = in_json(&restored.summary);
            report["archived_version"] = restored.version.get().into();
            return output::json(&report);
        }
        let (summary, data) = (in_words(&restored.summary), self.data.display());
        output::line(format_args!("restored version {} into {data}: {summary}", restored.version))
    }
}
