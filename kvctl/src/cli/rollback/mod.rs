//! `kvctl rollback`: putting the keys under a prefix back as they were, with new writes.
//!
//! | module | its job |
//! |---|---|
//! | `state` | the keys at one version, as a stream in key order |
//! | `plan` | merge three such streams into a step for each key that differs |
//! | `apply` | write the steps in batches, each key under a check |
//! | `report` | print and count them |
//!
//! No more than a page of each stream and one batch are in memory, but for a state from an archive,
//! which is held whole. The whole plan goes into a temporary file before the first write, since the
//! writes could push the old state out of the server's history.

mod apply;
mod plan;
mod report;
mod state;

use kv::archive::Archive;
use kvctl::wire::ProblemKind;
use kvctl::{Client, ListQuery};

use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::spool::Spool;
use crate::when::{When, parse_version};
use crate::{hints, progress};
use apply::Writer;
use plan::Plan;
use report::Report;
use state::State;

/// Put the keys under a prefix back as they were; without --yes, only show what would change
///
/// A line is create, update, delete or skip, a tab, and the key. Keys that are or were leased, are
/// claimed, have expired since, or have changed after --seen are skipped, and the line says why.
/// Logs are left alone. It writes new versions in batches, so it is not atomic.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl rollback --prefix config/ --to 1h
  kvctl rollback --prefix config/ --to 41 --seen 57 --yes
  kvctl rollback --prefix app/ --to 2d --archive s3://backups/kv")]
pub(crate) struct Rollback {
    /// The keys that start with this; '' for all
    #[arg(long)]
    prefix: String,
    /// As they were at this version, at this RFC 3339 time, or this long ago
    #[arg(long, value_name = "WHEN")]
    to: When,
    /// Read --to from the server's archive, which reaches further back than its history
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
    /// Skip the keys that have changed after this version, which a preview names
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    seen: Option<u64>,
    /// Make the changes
    #[arg(long)]
    yes: bool,
}

impl Rollback {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::prefix(Some(&self.prefix), settings);
        let target = self.target(&client).map_err(|failure| failure.context("cannot read --to"))?;
        let now = State::on_server(&client, &self.prefix, self.present(&client)?)?;
        let (to, present) = (target.version, now.version);
        let seen = self.seen.unwrap_or(present);
        if !(to..=present).contains(&seen) {
            return Err(Failure::usage(format!(
                "--seen must lie between --to, which is version {to}, and the store's version, \
                 {present}; take it from a preview"
            )));
        }
        let earlier = (seen < present).then(|| State::on_server(&client, &self.prefix, seen));
        let earlier = earlier.transpose().map_err(|failure| match failure {
            _ if failure.is(ProblemKind::HistoryGone) => {
                failure.context("--seen is too old, so make a new preview")
            }
            _ => failure,
        })?;

        let bar = progress::counting("keys differ", None);
        let mut steps = Spool::new()?;
        for step in Plan::new(target, earlier, now) {
            steps.push(&step.map_err(|failure| failure.context("nothing was changed"))?)?;
            bar.inc(1);
        }
        drop(bar);

        let mut report = Report::start(to, seen, self.yes, settings.json);
        if !self.yes {
            steps.replay(|step| {
                report.add(&step);
                Ok(())
            })?;
            let command = self.command(settings, to);
            return report.end(&format!("{command} --seen {seen} --yes"));
        }
        let mut writer = Writer::new(&client, &mut report);
        if let Err(failure) = steps.replay(|step| writer.push(step)).and_then(|()| writer.flush()) {
            return Err(report.broken_off(failure));
        }
        report.end(&self.command(settings, present))
    }

    /// The keys as they should become.
    fn target<'a>(&self, client: &'a Client) -> Result<State<'a>> {
        let in_history =
            || State::on_server(client, &self.prefix, self.to.version(client, &self.prefix)?);
        let Some(url) = &self.archive else {
            return in_history().map_err(|failure| match failure.is(ProblemKind::HistoryGone) {
                true => {
                    let hint = "if the server has an archive, pass --archive URL";
                    let message = format!("{}; {hint}", failure.message);
                    failure.reworded(message)
                }
                false => failure,
            });
        };
        let archive = Archive::open(url)?;
        let served = client.status().map_err(|error| {
            Failure::from(error).context("cannot ask the server which store it has")
        })?;
        let archived = archive.status()?;
        if served.store != Some(archived.store) {
            return Err(Failure::usage(format!(
                "{url:?} is the archive of another store than this server's; to read it, make a \
                 store from it with kvctl restore"
            )));
        }
        // Only the server knows what was written after the archive's end. The archive would answer
        // a later time with its newest version, and writes from before that time would be undone.
        let is_archived = match self.to {
            When::Version(version) => version <= archived.newest.version,
            When::Time(time) => time < archived.newest.time,
        };
        if !is_archived {
            let end = format!("the archive ends with {}", archived.newest);
            return in_history().map_err(|failure| failure.context(end));
        }
        let read = || archive.read_prefix(self.to.into(), &self.prefix);
        State::archived(progress::during("reading the archive", read)?)
    }

    /// Like [`command`], with this rollback's archive.
    fn command(&self, settings: &Settings, to: u64) -> String {
        let archive = self.archive.as_ref().map(|url| flag("archive", url));
        command(settings, &self.prefix, to) + &archive.unwrap_or_default()
    }

    /// The store's version, from a request that any token with the prefix may make.
    fn present(&self, client: &Client) -> Result<u64> {
        let mut query = ListQuery::default();
        query.prefix.clone_from(&self.prefix);
        query.limit = Some(1);
        Ok(client.list(&query)?.version)
    }
}

/// The command line that previews a rollback on the same server, quoted for a shell.
pub(crate) fn command(settings: &Settings, prefix: &str, to: u64) -> String {
    let server = settings.server_flag().map(|server| flag("server", server)).unwrap_or_default();
    format!("kvctl rollback{server}{} --to {to}", flag("prefix", prefix))
}

fn flag(name: &str, value: &str) -> String {
    // Only a NUL cannot be quoted, and no argument holds one.
    let quoted = shlex::try_quote(value).unwrap_or_default();
    format!(" --{name}{}{quoted}", if value.starts_with('-') { '=' } else { ' ' })
}
