//! `kvctl txn`. The JSON is parsed here first, so that a fault is named by its place in the user's
//! file, and so that the client knows whether the transaction writes.

use std::path::PathBuf;

use crate::wire;

use crate::cli::failure::{Failure, Result};
use crate::cli::input::Source;
use crate::cli::output;
use crate::cli::settings::Settings;

/// Run a transaction, all or nothing, and print its results as JSON
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  kvctl txn transfer.json
  kvctl txn '{"ops": [{"op": "add", "key": "visits", "by": 1}]}'
  echo '{"checks": [{"key": "a", "exists": false}],
         "ops": [{"op": "put", "key": "a", "value": "x", "ttl": "30s"}]}' | kvctl txn"#)]
pub(crate) struct Txn {
    /// The file that holds the transaction, - for standard input, or the JSON itself
    #[arg(default_value = "-")]
    file: PathBuf,
}

impl Txn {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let argument = self.file.as_os_str().as_encoded_bytes();
        let looks_like_json = matches!(argument.trim_ascii().first(), Some(b'{' | b'['));
        let (name, json) = if looks_like_json && !self.file.exists() {
            ("the argument".to_owned(), argument.to_vec())
        } else {
            let source = Source::open(&self.file)?;
            // The server takes twice its largest value, and UTF-16 doubles that.
            (source.name.clone(), source.read_body(&client, 4)?)
        };
        let txn = wire::Txn::parse(&json).map_err(|error| Failure::usage(error).context(name))?;
        output::json(&client.txn(&txn)?)
    }
}
