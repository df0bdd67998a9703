//! `kvctl list`.
//!
//! Every page is read at the first page's version, so the list is a consistent snapshot however
//! long it takes. Pages are printed as they come, so memory does not grow with the store.

use crate::ListQuery;
use crate::wire::KeyPage;

use crate::cli::failure::Result;
use crate::cli::settings::Settings;
use crate::cli::view::{View, ViewFlags};
use crate::cli::{FULL_PAGE, hints, output};

/// List keys in byte order, as they were at one version
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl list
  kvctl list config/ --values
  kvctl list --delimiter /
  kvctl list jobs/ --reverse --limit 10
  kvctl list config/ --json | jq .version")]
pub(crate) struct List {
    /// Only keys that start with this
    #[arg(value_name = "PREFIX")]
    start: Option<String>,
    /// The same, as a flag
    #[arg(long, conflicts_with = "start")]
    prefix: Option<String>,
    /// Only keys after this one; with --reverse, before it
    #[arg(long, value_name = "KEY")]
    after: Option<String>,
    /// Stop after this many
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print each value after its key and a tab, both with backslash escapes
    #[arg(long)]
    values: bool,
    /// Fold the keys that hold this after the prefix, as folders
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    #[command(flatten)]
    view: ViewFlags,
    /// List backwards, from the last key
    #[arg(long)]
    reverse: bool,
    /// Only keys that are claimed or delayed; each page is then read at its own version
    #[arg(long, conflicts_with_all = ["at", "archive"])]
    claimed: bool,
}

impl List {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let prefix = self.start.as_ref().or(self.prefix.as_ref()).map_or("", String::as_str);
        hints::prefix(Some(prefix), settings);
        self.view.read(settings, prefix, |view| self.print(&view, prefix, settings))
    }

    fn print(&self, view: &View, prefix: &str, settings: &Settings) -> Result {
        let mut left = self.limit.unwrap_or(u64::MAX);
        let mut query = ListQuery {
            prefix: prefix.to_owned(),
            after: self.after.clone(),
            limit: Some(left.min(FULL_PAGE)),
            values: self.values,
            delimiter: self.delimiter.clone(),
            reverse: self.reverse,
            claimed: self.claimed,
            ..ListQuery::default()
        };

        let mut page = view.list(&query)?;
        let mut document = settings.json.then(|| Document::start(page.version)).transpose()?;
        loop {
            match &mut document {
                Some(document) => document.extend(&page)?,
                None => output::text(lines(&page, self.reverse))?,
            }
            let listed = page.keys.len() + page.prefixes.as_ref().map_or(0, Vec::len);
            left = left.saturating_sub(listed as u64);
            if !query.advance(&page) || left == 0 {
                return document.map_or(Ok(()), |document| document.end(&page));
            }
            query.limit = query.limit.min(Some(left));
            page = view.list(&query).map_err(|failure| failure.midway("the list is incomplete"))?;
        }
    }
}

fn lines(page: &KeyPage, reverse: bool) -> String {
    let keys = page.keys.iter().map(|info| (info.name(), info.value.as_ref()));
    let folders = page.prefixes.iter().flatten().map(|prefix| (prefix.into(), None));
    let mut rows: Vec<_> = keys.chain(folders).collect();
    rows.sort_by(|(left, _), (right, _)| left.cmp(right));
    if reverse {
        rows.reverse();
    }
    rows.into_iter()
        .map(|(name, value)| match value {
            Some(value) => {
                format!("{}\t{}\n", output::field(name.as_bytes()), output::field(value.as_bytes()))
            }
            None => format!("{name}\n"),
        })
        .collect()
}

/// All pages as one, written as they come. If one fails, the output is not valid JSON.
struct Document {
    separator: &'static str,
    prefixes: Vec<String>,
}

impl Document {
    fn start(version: u64) -> Result<Self> {
        output::text(format!(r#"{{"version":{version},"keys":["#))?;
        Ok(Self { separator: "", prefixes: Vec::new() })
    }

    fn extend(&mut self, page: &KeyPage) -> Result {
        self.prefixes.extend(page.prefixes.iter().flatten().cloned());
        let mut text = String::new();
        for info in &page.keys {
            text.extend([self.separator, &output::to_json(info)?]);
            self.separator = ",";
        }
        output::text(text)
    }

    fn end(self, last: &KeyPage) -> Result {
        let prefixes = output::to_json(&self.prefixes)?;
        let next_after = output::to_json(&last.next_after)?;
        output::line(format_args!(r#"],"prefixes":{prefixes},"next_after":{next_after}}}"#))
    }
}
