//! `kvctl archive`: beginning an archive and looking into one, with no server.

use jiff::Timestamp;
use kv::archive::{self, Point};
use serde_json::{Value, json};

use super::{in_json, in_words};
use crate::cli::failure::Result;
use crate::cli::settings::Settings;
use crate::cli::{output, progress};

/// Begin or look into an archive: a directory, or s3://bucket/prefix with the usual AWS_* variables
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  kvctl archive status s3://backups/kv
  kvctl archive verify /mnt/archive")]
pub(crate) enum Archive {
    /// Check the storage, and mark an empty archive as meant
    ///
    /// A server with --standby or --archive-restore begins a new store only on an archive that has
    /// this mark. An archive that is in use is left as it is.
    #[command(after_help = "Examples:
  kvctl archive init s3://backups/kv")]
    Init {
        /// The archive
        url: String,
    },
    /// Show the versions and times that can be restored
    #[command(after_help = "Examples:
  kvctl archive status s3://backups/kv
  kvctl archive status /mnt/archive --json | jq .newest.time")]
    Status {
        /// The archive
        url: String,
    },
    /// Read all of an archive; exit with 1 if an object is missing or damaged
    #[command(after_help = "Examples:
  kvctl archive verify s3://backups/kv")]
    Verify {
        /// The archive
        url: String,
    },
}

impl Archive {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        match self {
            Self::Init { url } => init(&url, settings),
            Self::Status { url } => status(&archive::Archive::open(&url)?, settings),
            Self::Verify { url } => verify(&open_archive(&url)?, settings),
        }
    }
}

/// For a long read, which waits out a short outage.
pub(crate) fn open_archive(url: &str) -> std::result::Result<archive::Archive, archive::Error> {
    let on_wait = |cause: &_| output::note(format_args!("waiting for the archive: {cause}"));
    Ok(archive::Archive::open(url)?.patient(on_wait))
}

fn init(url: &str, settings: &Settings) -> Result {
    match archive::Archive::init(url)? {
        is_new if settings.json => output::json(&json!({"new": is_new})),
        true => output::line("the archive is ready for its first server"),
        false => output::line("the archive is in use, and was left as it is"),
    }
}

fn status(archive: &archive::Archive, settings: &Settings) -> Result {
    let archive::Status { store, oldest, newest, gaps, .. } = archive.status()?;
    if settings.json {
        let gaps = gaps.iter().map(|gap| json!({"from": point(gap.from), "to": point(gap.to)}));
        let (oldest, newest, gaps) = (point(oldest), point(newest), Vec::from_iter(gaps));
        return output::json(
            &json!({"store": store, "oldest": oldest, "newest": newest, "gaps": gaps}),
        );
    }
    let store = output::field(store.as_bytes());
    let mut text = format!("store   {store}\noldest  {oldest}\nnewest  {newest}\n");
    text.extend(gaps.iter().map(|gap| format!("gap     between {} and {}\n", gap.from, gap.to)));
    output::text(text)
}

fn verify(archive: &archive::Archive, settings: &Settings) -> Result {
    let archive::Verified { summary, objects, snapshots, .. } =
        progress::during("verifying", || archive.verify())?;
    if settings.json {
        let mut report = in_json(&summary);
        (report["objects"], report["snapshots"]) = (objects.into(), snapshots.into());
        return output::json(&report);
    }
    let summary = in_words(&summary);
    output::line(format_args!(
        "no damage in {objects} objects and {snapshots} snapshots: {summary}"
    ))
}

fn point(Point { version, time, .. }: Point) -> Value {
    json!({"version": version, "time": Timestamp::try_from(time).ok()})
}
