//! `kvctl rollback`: putting keys back as they were, with new writes.
//!
//! | module | its job |
//! |---|---|
//! | `state` | the keys at one version, as a stream in key order |
//! | `plan` | merge three such streams into a step for each key that differs |
//! | `apply` | write the steps in batches, each key under a check |
//! | `report` | print and count them |
//! | `terraform` | tell the states and locks of Terraform, which need more care |
//!
//! No more than a page of each stream and one batch are in memory, but for a state from an archive,
//! which is held whole. The whole plan goes into a temporary file before the first write, since the
//! writes could push the old state out of the server's history.

mod apply;
mod plan;
mod report;
mod state;
mod terraform;

use crate::Client;
use crate::wire::{MAX_TXN_ITEMS, Name, ProblemKind};
use clap::builder::NonEmptyStringValueParser;

use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::spool::Spool;
use crate::cli::view::{Archived, View};
use crate::cli::when::{When, parse_version};
use crate::cli::{hints, output, progress};
use apply::Writer;
use plan::{Action, Plan, Reason, Step};
use report::Report;
pub(crate) use state::Scope;
use state::State;

/// Put keys back as they were; without --yes, only show what would change
///
/// It writes the old values and deadlines as new versions, deletes keys that did not exist then,
/// and leaves logs alone. It works in batches, so it is not atomic. If it is interrupted, run it
/// again.
///
/// A line is create, update, delete or skip, a tab, and the key. A skip does not change the exit
/// code, and has a third field:
///   changed  it was written or deleted after --seen, or while the rollback ran
///   leased   it is on a lease, or was at --to
///   claimed  it is a job that is claimed or delayed
///   expired  the deadline that it had at --to has passed
///   lock     it is or was the lock of a Terraform run
///   locked   it is a Terraform state whose lock is held
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "Examples:
  kvctl rollback config/rate --to 1h --values
  kvctl rollback --prefix config/ --to 41 --seen 57 --yes
  kvctl rollback --prefix app/ --to 30d --archive s3://backups/kv"
)]
pub(crate) struct Rollback {
    /// The key
    #[arg(required_unless_present = "prefix", value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// The keys that start with this; '' for all
    #[arg(long, conflicts_with = "key")]
    prefix: Option<String>,
    /// As they were at this version, at this RFC 3339 time, or this long ago
    #[arg(long, value_name = "WHEN")]
    to: When,
    /// Read --to from the server's archive, which reaches further back than its history
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
    /// Skip the keys that have changed after this version, which a preview names
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    seen: Option<u64>,
    /// After each key, print its present value and the one that it gets, with backslash escapes
    #[arg(long)]
    values: bool,
    /// Make the changes
    #[arg(long)]
    yes: bool,
}

impl Rollback {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::watched_key(self.key.as_deref(), settings);
        hints::prefix(self.prefix.as_deref(), settings);
        let scope = &self.scope();
        let target =
            self.target(&client, scope).map_err(|failure| failure.context("cannot read --to"))?;
        let now = State::read(View::Server(client.clone(), None), scope)?;
        let (to, present) = (target.version, now.version);
        let seen = self.seen.unwrap_or(present);
        if !(to..=present).contains(&seen) {
            return Err(Failure::usage(format!(
                "--seen must lie between --to, which is version {to}, and the store's version, \
                 {present}; take it from a preview"
            )));
        }
        if let (Some(key), None, None) = (&self.key, target.first_key(), now.first_key()) {
            output::note(format_args!("there is no key {key:?}, and was none at version {to}"));
        }
        let earlier =
            (seen < present).then(|| State::read(View::Server(client.clone(), Some(seen)), scope));
        let earlier = earlier.transpose().map_err(|failure| match failure {
            _ if failure.is(ProblemKind::HistoryGone) => {
                failure.context("--seen is too old, so make a new preview")
            }
            _ => failure,
        })?;

        let bar = progress::counting("keys differ", None);
        let (mut steps, mut plan) = (Spool::new()?, Plan::new(target, earlier, now, self.values));
        for step in &mut plan {
            steps.push(&step.map_err(|failure| failure.context("nothing was changed"))?)?;
            bar.inc(1);
        }
        let is_one_batch = bar.position() < MAX_TXN_ITEMS as u64;
        drop(bar);
        let mut locked = plan.locked;
        locked.extend(self.key_if_locked(&client)?);
        let unless_locked = |step: Step| match step.action {
            Action::Skip(_) => step,
            _ if locked.contains(&step.key) => Step::skip(step.key, Reason::Locked),
            _ => step,
        };

        // It names versions, so it means the same later, which `--to 1h` does not.
        let this_again = self.command(settings, to, &format!(" --seen {seen} --yes"));
        let mut report = Report::start(to, seen, self.yes, settings.json, self.values);
        if !self.yes {
            steps.replay(|step| {
                report.add(&unless_locked(step));
                Ok(())
            })?;
            return report.end(&this_again);
        }
        if !is_one_batch && !settings.json {
            output::note(format_args!("if this is interrupted, finish it with: {this_again}"));
        }
        let mut writer = Writer::new(&client, &mut report);
        let written = steps.replay(|step| writer.push(unless_locked(step)));
        match written.and_then(|()| writer.flush()) {
            Ok(()) => report.end(&self.command(settings, present, "")),
            Err(failure) => Err(report.broken_off(failure, &this_again)),
        }
    }

    fn scope(&self) -> Scope {
        let prefix = || Scope::Prefix(self.prefix.clone().unwrap_or_default());
        self.key.clone().map_or_else(prefix, Scope::Key)
    }

    /// The one key to put back, if a Terraform run holds its lock. The plan does not meet that lock.
    fn key_if_locked(&self, client: &Client) -> Result<Option<Name>> {
        let Some(lock) = self.key.as_deref().and_then(terraform::lock_of) else { return Ok(None) };
        let held = client.get(&lock)?;
        Ok(held.and_then(|it| terraform::state_locked_by(&lock, &it.value)).map(Name::from))
    }

    /// The keys as they should become.
    fn target<'a>(&self, client: &Client, scope: &'a Scope) -> Result<State<'a>> {
        let archive = self.archive.as_deref().map(Archived::open).transpose()?;
        if let Some(archive) = &archive {
            archive.require_store_of(client, scope.prefix())?;
        }
        View::at(client, Some(self.to), archive, scope.prefix(), |view| State::read(view, scope))
    }

    /// Like [`command`], with this rollback's keys and archive, and more `flags`.
    fn command(&self, settings: &Settings, to: u64, flags: &str) -> String {
        let archive = self.archive.as_ref().map(|url| flag("archive", url)).unwrap_or_default();
        command(settings, &self.scope(), to, &(archive + flags))
    }
}

/// The command line of a rollback on the same server, quoted for a shell.
pub(crate) fn command(settings: &Settings, scope: &Scope, to: u64, flags: &str) -> String {
    let server = settings.server_flag().map(|server| flag("server", server)).unwrap_or_default();
    let rest = match scope {
        Scope::Prefix(prefix) => format!("{} --to {to}{flags}", flag("prefix", prefix)),
        Scope::Key(key) if key.starts_with('-') => format!(" --to {to}{flags} -- {}", quoted(key)),
        Scope::Key(key) => format!(" {} --to {to}{flags}", quoted(key)),
    };
    format!("kvctl rollback{server}{rest}")
}

fn flag(name: &str, value: &str) -> String {
    format!(" --{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value))
}

fn quoted(argument: &str) -> String {
    // Only a NUL cannot be quoted, and no argument holds one.
    shlex::try_quote(argument).unwrap_or_default().into_owned()
}
