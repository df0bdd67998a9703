//! `kvctl edit`.
//!
//! An edit is a compare-and-set on the version that was opened. What the user typed is never lost:
//! the file is removed only once it is stored, or if it is unchanged.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, io};

use crate::wire::{ProblemKind, Ttl};
use crate::{Client, Condition, Entry, ListQuery, PutOptions};
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::input::Source;
use crate::cli::settings::Settings;
use crate::cli::when::ttl_until;
use crate::cli::{output, signals};

/// Open a value in $EDITOR, and store it unless somebody else has changed the key
///
/// It prints the new version. An absent key is created, and a key keeps its deadline or lease. A job
/// that is claimed or delayed is refused. If the edit cannot be stored, its file is kept.
///
/// A value that did not end in a newline does not gain the editor's. A new or empty one does, so use
/// `kvctl put` for a single line.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl edit config/app.yaml
  EDITOR='code --wait' kvctl edit config/app.yaml")]
pub(crate) struct Edit {
    /// The key
    key: String,
}

impl Edit {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let old = client.get(&self.key)?;
        if old.is_some() && self.is_claimed(&client)? {
            return Err(Failure::no(format!(
                "the job {:?} is claimed or delayed, and saving it would hand it to another worker",
                self.key
            )));
        }
        // Values may be secrets, and editors leave copies beside the file.
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("kvctl-edit-").permissions(private).tempdir();
        let mut folder = folder.map_err(no_file)?;
        let file = folder.path().join(file_name(&self.key));
        let opened = old.as_ref().map_or(&[][..], |old| &old.value);
        fs::write(&file, opened).map_err(no_file)?;

        let edited = run_editor(&file);
        let saved = Source::open(&file).and_then(|file| file.read_body(&client, 1));
        let value = saved.map(|saved| without_added_newline(saved, opened));
        let stored = if value.as_ref().is_ok_and(|value| value == opened) || !file.exists() {
            edited.map(|()| None)?
        } else {
            let stored = edited.and(value).and_then(|it| self.store(&client, &it, old.as_ref()));
            folder.disable_cleanup(stored.is_err());
            let kept = format!("your edit is in {}", file.display());
            Some(stored.map_err(|failure| failure.context(kept))?)
        };
        match stored {
            _ if settings.json => output::json(&json!({"key": self.key, "version": stored})),
            Some(version) => output::line(version),
            None => {
                output::note("nothing was changed");
                Ok(())
            }
        }
    }

    /// A later claim changes the key's version, so that the edit fails its condition.
    fn is_claimed(&self, client: &Client) -> Result<bool> {
        let mut query = ListQuery::default();
        (query.prefix, query.claimed, query.limit) = (self.key.clone(), true, Some(1));
        Ok(client.list(&query)?.keys.first().is_some_and(|job| job.key == self.key))
    }

    fn store(&self, client: &Client, value: &[u8], old: Option<&Entry>) -> Result<u64> {
        let options = match old {
            None => PutOptions::default().condition(Condition::Absent),
            Some(old) => (PutOptions::default().condition(Condition::Version(old.version)))
                .ttl(old.expires_at.as_deref().map(time_left).transpose()?)
                .lease(old.lease),
        };
        client.put_with(&self.key, value, options).map_err(|error| match Failure::from(error) {
            failure if failure.is(ProblemKind::ConditionFailed) => failure.reworded(format!(
                "the key {:?} changed meanwhile, so nothing was stored; edit it again, or \
                 overwrite it with `kvctl put --file`",
                self.key
            )),
            failure => failure,
        })
    }
}

/// The end of the key, so that the editor sees its extension.
fn file_name(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or_default();
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let name = name.replace(|c| !plain(c), "_");
    match &name[name.len().saturating_sub(100)..] {
        "" | "." | ".." => "value".to_owned(),
        end => end.to_owned(),
    }
}

/// Runs `$EDITOR` through the shell as Git does, since it may have arguments.
fn run_editor(file: &Path) -> Result {
    let editor = env::var_os("EDITOR").filter(|editor| !editor.is_empty()).unwrap_or("vi".into());
    // Ctrl-C is meant for the editor, and must end neither kvctl nor the shell between them.
    signals::handle([Signal::INT, Signal::QUIT], drop)?;
    let script = OsString::from_iter(["trap : INT QUIT; ".as_ref(), &*editor, r#" "$1""#.as_ref()]);
    let status = Command::new("/bin/sh").arg("-c").arg(script).arg("sh").arg(file).status();
    let cause = match status {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Failure::unfinished(format!(
        "the editor {editor:?} failed ({cause}), so nothing was stored"
    )))
}

/// Most editors end the last line, which would turn the value `8080` into another.
fn without_added_newline(mut saved: Vec<u8>, opened: &[u8]) -> Vec<u8> {
    let unended = opened.last().is_some_and(|&last| last != b'\n');
    if unended && saved.pop_if(|last| *last == b'\n').is_some() && !opened.ends_with(b"\r") {
        saved.pop_if(|last| *last == b'\r');
    }
    saved
}

fn time_left(expires_at: &str) -> Result<Ttl> {
    match expires_at.parse().map_err(Failure::unfinished)? {
        deadline if deadline > Timestamp::now() => Ok(ttl_until(deadline)),
        _ => Err(Failure::no("the key has expired, so nothing was stored")),
    }
}

fn no_file(error: io::Error) -> Failure {
    let folder = env::temp_dir();
    Failure::unfinished(format!("cannot make a file in {}: {error}; set TMPDIR", folder.display()))
}
