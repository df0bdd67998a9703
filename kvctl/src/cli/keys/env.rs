//! `kvctl env`.
//!
//! The keys are read at one version, and then kvctl becomes the command, so signals, the terminal
//! and the exit code need no passing on. The command gets all of its configuration or does not run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::wire::KeyInfo;
use crate::{Client, ListQuery};
use indicatif::HumanBytes;

use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::{FULL_PAGE, hints, output};

/// What Linux passes to a program: in one variable, and at most in all.
const MAX_VARIABLE_BYTES: usize = 128 << 10;
const MAX_ENVIRONMENT_BYTES: u64 = 6 << 20;

/// Run a command with the keys under a prefix as environment variables
///
/// A variable's name is its key without the prefix, with _ for each /. It replaces an inherited
/// variable of that name, PATH included, so whoever may write those keys controls the command. The
/// command also inherits KV_TOKEN.
///
/// The exit code is the command's own. It is 1 if there is no such key, and 2 if a key cannot be a
/// variable.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl import .env --prefix app/
  kvctl env app/ -- ./server --verbose")]
pub(crate) struct Env {
    /// What the keys start with
    prefix: String,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Env {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        hints::prefix(Some(&self.prefix), settings);
        let variables = self.read(&settings.client()?).and_then(|keys| self.variables(keys));
        let variables = variables.map_err(|failure| failure.context("the command was not run"))?;
        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let error = Command::new(program).args(arguments).envs(variables).exec();
        Err(Failure::cannot_run(program, &error))
    }

    fn read(&self, client: &Client) -> Result<Vec<KeyInfo>> {
        let mut query = ListQuery::default();
        query.prefix.clone_from(&self.prefix);
        query.limit = Some(FULL_PAGE);
        query.values = true;
        let (mut keys, mut bytes) = (Vec::new(), 0);
        loop {
            let page = client.list(&query)?;
            bytes += page
                .keys
                .iter()
                .map(|info| info.name().as_bytes().len() as u64 + info.size)
                .sum::<u64>();
            if bytes > MAX_ENVIRONMENT_BYTES {
                let limit = HumanBytes(MAX_ENVIRONMENT_BYTES);
                return Err(Failure::usage(format!(
                    "the keys hold over {limit}, which no environment can; use a narrower prefix"
                )));
            }
            let more = query.advance(&page);
            // An empty key that ends in / is how Consul marks a folder.
            keys.extend(page.keys.into_iter().filter(|it| it.size > 0 || !it.key.ends_with('/')));
            if !more {
                return Ok(keys);
            }
        }
    }

    fn variables(&self, keys: Vec<KeyInfo>) -> Result<Vec<(String, OsString)>> {
        if keys.is_empty() {
            return Err(Failure::no(format!("no key starts with {:?}", self.prefix)));
        }
        let (mut variables, mut owners, mut faults) = (Vec::new(), BTreeMap::new(), Vec::new());
        for info in keys {
            if info.key_base64.is_some() {
                faults.push(format!(
                    "key {}: no variable can have its name",
                    output::quoted(&info.name())
                ));
                continue;
            }
            let KeyInfo { key, value, .. } = info;
            let value = value.ok_or_else(|| Failure::unfinished("the server sent no value"))?;
            let rest = key.strip_prefix(&self.prefix).unwrap_or(&key);
            let name = rest.replace('/', "_");
            let cause = match owners.insert(name.clone(), key.clone()) {
                Some(other) => Some(format!("{other:?} is also named {name}")),
                None => unfit(rest, value.as_bytes()).map(str::to_owned),
            };
            faults.extend(cause.map(|cause| format!("key {key:?}: {cause}")));
            variables.push((name, OsString::from_vec(value.into_bytes())));
        }
        if faults.is_empty() {
            return Ok(variables);
        }
        let failure = Failure::usage(format!("keys that cannot be variables: {}", faults.len()));
        Err(Failure { faults, ..failure })
    }
}

fn unfit(name: &str, value: &[u8]) -> Option<&'static str> {
    if name.is_empty() {
        Some("the prefix leaves it no name")
    } else if name.starts_with('/') {
        Some("its name starts with /; end the prefix with that")
    } else if name.contains('=') {
        Some("its name holds =")
    } else if value.contains(&0) {
        Some("its value holds a NUL byte")
    } else if name.len() + "=\0".len() + value.len() > MAX_VARIABLE_BYTES {
        Some("it is over the limit of 128 KiB for a variable")
    } else {
        None
    }
}
