//! `kvctl log scan`. Following is long polling from the last number seen. Each page names the log's
//! first entry, which shows whether a truncation has taken entries that were not yet read. The server
//! tells from `seen` whether the log is still the same one.

use crate::{Client, ScanQuery};

use super::line;
use crate::cli::failure::{Failure, Result};
use crate::cli::outage::Outage;
use crate::cli::settings::Settings;
use crate::cli::{FULL_PAGE, LONG_POLL, output};

/// Print a log's entries, one on each line: the number, a tab, and the value
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl log scan orders
  kvctl log scan orders --from 100 --follow --json")]
pub(crate) struct Scan {
    /// The log's name
    log: String,
    /// Start at this number, instead of the first that is kept; exit with 3 if it is truncated
    #[arg(long, value_name = "SEQNO")]
    from: Option<u64>,
    /// Stop after this many
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Go on with new entries as they come; exit with 3 if one is truncated unread, or the log deleted
    #[arg(long, short)]
    follow: bool,
}

impl Scan {
    pub(super) fn run(self, client: &Client, settings: &Settings) -> Result {
        output::exit_when_unread();
        let mut query = ScanQuery::starting_at(self.from.unwrap_or(0));
        let mut left = self.limit.unwrap_or(u64::MAX);
        let mut may_skip = self.from.is_none();
        let mut outage = Outage::default();
        loop {
            query.limit = Some(left.min(FULL_PAGE));
            let scan = || client.log_scan(&self.log, &query);
            let page = if self.follow { outage.ride_out(scan) } else { scan() }?;
            if page.first > query.from && !may_skip {
                return Err(Failure::unfinished(format!(
                    "ENTRIES WERE MISSED: {} to {} have been truncated; the rest starts at --from {}",
                    query.from,
                    page.first - 1,
                    page.first
                )));
            }
            let lines = page.entries.iter().map(|entry| line(entry, settings));
            output::text(lines.collect::<Result<String>>()?)?;
            left = left.saturating_sub(page.entries.len() as u64);
            if left == 0 || (page.next_from.is_none() && !self.follow) {
                return Ok(());
            }
            query.from =
                page.entries.last().map_or(query.from, |last| last.seqno.saturating_add(1));
            query.seen = page.seen;
            query.wait = self.follow.then_some(LONG_POLL);
            may_skip = false;
        }
    }
}
