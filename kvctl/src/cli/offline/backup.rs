//! `kvctl backup`.
//!
//! A backup that is cut short or damaged must never pass for a good one. A file is therefore
//! written under a temporary name, synced, read back, and only then renamed. A pipe cannot be read
//! back or taken back, so its bytes are verified as they pass and the exit code tells the result.
//! Either way, verifying streams: memory does not grow with the store.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::Client;
use indicatif::{HumanBytes, ProgressBar};
use rustix::process::Signal;
use signal_hook::low_level::emulate_default_handler;

use super::{in_json, in_words};
use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::{output, progress, signals};

/// As many as Linux follows in one path.
const MAX_SYMLINKS: usize = 40;

/// Copy a running store, at one version, into a file or a pipe
///
/// A file gets its name only once it is on disk and has been read back without a fault. A file
/// that has the name already is replaced only with --force, and only then. What goes into a pipe is
/// verified on its way, and is whole only if the exit code is 0.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl backup \"store-$(date +%F).backup\"
  set -o pipefail; kvctl backup - | gzip > store.backup.gz")]
pub(crate) struct Backup {
    /// Where to put it, or - for standard output
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Backup {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let stdout = self.as_stdout()?;
        let to_stdout = stdout.is_some();
        let name =
            if to_stdout { "standard output".to_owned() } else { self.file.display().to_string() };
        let (summary, bytes) = match (stdout, fs::metadata(&self.file).map(|it| it.file_type())) {
            (Some(stdout), _) => stream(&client, stdout, &name)?,
            (None, Ok(kind)) if kind.is_fifo() || kind.is_char_device() => {
                let pipe = File::options().write(true).open(&self.file);
                let pipe = pipe.map_err(|error| Failure::usage(unwritable(&name, error)))?;
                stream(&client, pipe, &name)?
            }
            (None, Ok(kind)) if !kind.is_file() => {
                return Err(Failure::usage(format!("{name} is neither a plain file nor a pipe")));
            }
            (None, _) => self.save(&client, &name)?,
        };
        let report = if settings.json {
            let mut report = in_json(&summary);
            report["bytes"] = bytes.into();
            report.to_string()
        } else {
            format!("backed up {} to {name}, {}", in_words(&summary), HumanBytes(bytes))
        };
        if to_stdout {
            output::to_stderr(report);
            return Ok(());
        }
        output::line(report)
    }

    /// Standard output, if the argument is `-` or another name for it, such as `/dev/stdout`.
    fn as_stdout(&self) -> Result<Option<File>> {
        let stdout = io::stdout().as_fd().try_clone_to_owned().map_err(Failure::unfinished)?;
        let stdout = File::from(stdout);
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let is_same = fs::metadata(&self.file)
            .is_ok_and(|named| stdout.metadata().is_ok_and(|it| identity(it) == identity(named)));
        Ok((is_same || self.file == Path::new("-")).then_some(stdout))
    }

    fn save(&self, client: &Client, name: &str) -> Result<(kv::Summary, u64)> {
        let taken = || {
            Failure::usage(format!(
                "{name} exists; choose another name, or add --force to replace it"
            ))
        };
        let failed = |error| Failure::unfinished(unwritable(name, error));
        let path = follow_symlinks(&self.file)?;
        if !self.force && fs::symlink_metadata(&path).is_ok() {
            return Err(taken());
        }
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let folder = folder.unwrap_or(Path::new("."));

        let draft =
            tempfile::Builder::new().prefix(".kvctl-").suffix(".partial").tempfile_in(folder);
        let draft = draft.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::usage(format!(
                "cannot write {name}: there is no directory {}",
                folder.display()
            )),
            kind => Failure::usage(unwritable(name, kind.into())),
        })?;
        let leftover = draft.path().to_owned();
        signals::handle([Signal::HUP, Signal::INT, Signal::TERM], move |signal| {
            // The process is ending either way.
            let _ = fs::remove_file(&leftover);
            let _ = emulate_default_handler(signal.as_raw());
        })?;

        let not_kept = |failure: Failure| failure.midway("the backup was not kept");
        let mut download = Download::start(client, draft.as_file(), name)?;
        let copied = io::copy(&mut download, &mut io::sink());
        let bytes = download.finish().map_err(not_kept)?;
        copied.and_then(|_| draft.as_file().sync_all()).map_err(failed)?;
        let summary = progress::during("verifying", || kv::verify_backup(draft.path()))
            .map_err(|error| not_kept(error.into()))?;
        let renamed =
            if self.force { draft.persist(&path) } else { draft.persist_noclobber(&path) };
        renamed.map_err(|refused| match refused.error.kind() {
            io::ErrorKind::AlreadyExists => taken(),
            _ => failed(refused.error),
        })?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
        Ok((summary, bytes))
    }
}

fn stream(client: &Client, sink: File, name: &str) -> Result<(kv::Summary, u64)> {
    if sink.is_terminal() {
        return Err(Failure::usage(format!("{name} is a terminal; name a file, or use a pipe")));
    }
    let unusable = |failure: Failure| failure.midway("what was written is not a whole backup");
    let mut download = Download::start(client, &sink, name)?;
    let verified = kv::verify_backup_stream(&mut download, "the server's answer");
    let bytes = download.finish().map_err(unusable)?;
    let summary = verified.map_err(|error| unusable(error.into()))?;
    // The shell may have opened a file for `-`.
    if sink.metadata().is_ok_and(|it| it.is_file()) {
        sink.sync_all().map_err(|error| Failure::unfinished(unwritable(name, error)))?;
    }
    Ok((summary, bytes))
}

/// Where a write to `path` would land. Unlike for `fs::canonicalize`, no file need be there yet.
fn follow_symlinks(path: &Path) -> Result<PathBuf> {
    let mut resolved = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&resolved) else { return Ok(resolved) };
        resolved.pop();
        resolved.push(target);
    }
    Err(Failure::usage(format!("{} is a loop of symbolic links", path.display())))
}

fn unwritable(name: &str, error: io::Error) -> String {
    format!("cannot write {name}: {error}")
}

/// The server's bytes, which are copied to `sink` as they are read.
struct Download<'a> {
    source: Box<dyn Read>,
    sink: &'a File,
    name: &'a str,
    bar: ProgressBar,
    /// Says which side failed, which the reader's own error cannot.
    failure: Option<Failure>,
}

impl<'a> Download<'a> {
    fn start(client: &Client, sink: &'a File, name: &'a str) -> Result<Self> {
        let source = Box::new(client.backup()?);
        Ok(Self { source, sink, name, bar: progress::bytes(), failure: None })
    }

    /// How many bytes were copied.
    fn finish(self) -> Result<u64> {
        self.failure.map_or(Ok(self.bar.position()), Err)
    }

    fn fail(&mut self, message: String) -> io::Error {
        self.failure = Some(Failure::unfinished(&message));
        io::Error::other(message)
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => self.fail(format!(
                "it broke off after {} ({error}); the server's log may say why",
                HumanBytes(self.bar.position())
            )),
        })?;
        let written = self.sink.write_all(&buffer[..read]);
        written.map_err(|error| self.fail(unwritable(self.name, error)))?;
        self.bar.inc(read as u64);
        Ok(read)
    }
}
