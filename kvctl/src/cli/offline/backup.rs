//! `kvctl backup`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::emulate_default_handler;

use super::{in_json, in_words};
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::{output, progress, signals};

/// Copy a running store, at one version, into a file
///
/// The file gets its name only once it is on disk and has been read back without a fault. A file
/// that has the name already is replaced only with --force, and only then.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl backup \"store-$(date +%F).backup\"")]
pub(crate) struct Backup {
    /// Where to put it
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Backup {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let name = self.file.display();
        if self.file == Path::new("-") || fs::metadata(&self.file).is_ok_and(|is| !is.is_file()) {
            return Err(Failure::usage(format!(
                "{name} is not a plain file; a backup is read back, so it needs a file's name"
            )));
        }
        let taken = || {
            Failure::usage(format!(
                "{name} exists; choose another name, or add --force to replace it"
            ))
        };
        if !self.force && fs::symlink_metadata(&self.file).is_ok() {
            return Err(taken());
        }
        let folder = self.file.parent().filter(|folder| *folder != Path::new(""));
        let folder = folder.unwrap_or(Path::new("."));
        let unwritable = |error| format!("cannot write {name}: {error}");
        let failed = |error| Failure::unfinished(unwritable(error));

        let draft =
            tempfile::Builder::new().prefix(".kvctl-").suffix(".partial").tempfile_in(folder);
        let mut draft = draft.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::usage(format!(
                "cannot write {name}: there is no directory {}",
                folder.display()
            )),
            kind => Failure::usage(unwritable(kind.into())),
        })?;
        let leftover = draft.path().to_owned();
        signals::handle([SIGHUP, SIGINT, SIGTERM], move |signal| {
            // The process is ending either way.
            let _ = fs::remove_file(&leftover);
            let _ = emulate_default_handler(signal as i32);
        })?;

        let bytes = download(client.backup()?, |part| draft.write_all(part).map_err(failed))?;
        draft.as_file().sync_all().map_err(failed)?;
        let summary = progress::during("verifying", || kv::verify_backup(draft.path()))
            .map_err(|error| Failure::from(error).midway("the copy is bad, and was not kept"))?;
        let named = if self.force {
            draft.persist(&self.file)
        } else {
            draft.persist_noclobber(&self.file)
        };
        named.map_err(|refused| match refused.error.kind() {
            io::ErrorKind::AlreadyExists => taken(),
            _ => failed(refused.error),
        })?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;

        if settings.json {
            let mut report = in_json(&summary);
            report["bytes"] = bytes.into();
            return output::json(&report);
        }
        output::line(format_args!(
            "backed up {} to {name}, {}",
            in_words(&summary),
            HumanBytes(bytes)
        ))
    }
}

fn download(mut stream: impl Read, mut write: impl FnMut(&[u8]) -> Result) -> Result<u64> {
    let bar = progress::bytes();
    let mut buffer = vec![0; 256 << 10];
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(bar.position()),
            Ok(read) => write(&buffer[..read]).map(|()| bar.inc(read as u64))?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => {
                return Err(Failure::unfinished(format!(
                    "the backup broke off after {}, and was not kept ({error}); the server's log \
                     may say why",
                    HumanBytes(bar.position())
                )));
            }
        }
    }
}
