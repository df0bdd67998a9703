//! Notes on arguments that are valid, but seldom what was meant.
//!
//! There are none with `--json`, where a script reads standard error.

use crate::cli::output;
use crate::cli::settings::Settings;

pub(crate) fn prefix(prefix: Option<&str>, settings: &Settings) {
    if !settings.json && prefix.is_some_and(|prefix| prefix.ends_with('*')) {
        output::note("a prefix is not a pattern, so its * matches only a *; try it without");
    }
}

/// For a prefix that is put before names, or taken off them.
pub(crate) fn bare_prefix(prefix: &str, settings: &Settings) {
    if !settings.json && prefix.ends_with(char::is_alphanumeric) {
        output::note(format_args!("no / is added to a prefix; did you mean \"{prefix}/\"?"));
    }
}

pub(crate) fn watched_key(key: Option<&str>, settings: &Settings) {
    if !settings.json && key.is_some_and(|key| key.ends_with(['/', '*'])) {
        output::note(
            "this is about one key of exactly that name; for the keys under it, use --prefix",
        );
    }
}
