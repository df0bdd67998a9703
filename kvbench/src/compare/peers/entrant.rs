//! Who takes part: a program and its flags, under a label.
//!
//! A path stands for a build of `kvgroup`, so that two builds can race in one run.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// `kvgroup`, `kvd`, or any other build of them.
    Kv,
    Valkey,
    Etcd,
    Postgres,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entrant {
    pub(crate) label: String,
    pub(crate) kind: Kind,
    pub(crate) flags: Vec<String>,
    pub(crate) program: String,
}

impl FromStr for Entrant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut flags = shlex::split(text).context("a quote is not closed")?;
        if flags.is_empty() {
            bail!("an entrant is [LABEL=]PROGRAM [FLAGS], such as kvgroup or valkey");
        }
        let first = flags.remove(0);
        let (label, program) = match first.split_once('=') {
            Some((label, program)) if !label.is_empty() => (label.to_owned(), program),
            _ => {
                let name = Path::new(&first).file_name().unwrap_or_default().display().to_string();
                ([&[name], &flags[..]].concat().join(" "), first.as_str())
            }
        };
        let kind = match program {
            "kvgroup" | "kvd" => Kind::Kv,
            "valkey" => Kind::Valkey,
            "etcd" => Kind::Etcd,
            "postgres" => Kind::Postgres,
            path if path.contains('/') => Kind::Kv,
            _ => bail!("the program must be kvgroup, kvd, valkey, etcd, postgres or a path"),
        };
        Ok(Self { label, kind, flags, program: program.to_owned() })
    }
}

impl Entrant {
    /// Whether it is a build or a setting of `kvgroup`, rather than something to beat.
    pub(crate) fn is_kvgroup(&self) -> bool {
        self.kind == Kind::Kv && !Path::new(&self.program).ends_with("kvd")
    }

    /// The same with one more flag, unless the user has set that flag.
    pub(crate) fn with_default(&self, flag: &str, value: &str) -> Self {
        if self.has(flag) { self.clone() } else { self.with(flag, value) }
    }

    /// The same with this flag, in place of the user's setting of it.
    pub(crate) fn with(&self, flag: &str, value: &str) -> Self {
        let mut entrant = self.clone();
        if let Some(place) = self.place_of(flag) {
            let words = if self.flags[place] == flag { 2 } else { 1 };
            entrant.flags.drain(place..self.flags.len().min(place + words));
        }
        entrant.flags.extend([flag.to_owned(), value.to_owned()]);
        entrant
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.place_of(flag).is_some()
    }

    fn place_of(&self, flag: &str) -> Option<usize> {
        self.flags.iter().position(|given| given.split('=').next() == Some(flag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entrant_is_called_by_its_label_or_else_by_its_command() {
        for (text, label, program, flags) in [
            ("valkey", "valkey", "valkey", &[][..]),
            (" kvgroup  --batch=8", "kvgroup --batch=8", "kvgroup", &["--batch=8"]),
            ("'/a b/kvgroup' --gather", "kvgroup --gather", "/a b/kvgroup", &["--gather"]),
            ("new=./kvgroup --gather", "new", "./kvgroup", &["--gather"]),
        ] {
            let entrant: Entrant = text.parse().unwrap();
            assert_eq!((entrant.label.as_str(), entrant.program.as_str()), (label, program));
            assert_eq!(entrant.flags, flags);
        }
        for text in ["", "redis", "old=", "'kvgroup"] {
            assert!(text.parse::<Entrant>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_flag_of_the_user_wins_over_that_of_a_scenario() {
        let flags =
            |text: &str| text.parse::<Entrant>().unwrap().with_default("--batch", "8").flags;
        assert_eq!(flags("kvgroup"), ["--batch", "8"]);
        assert_eq!(flags("kvgroup --batch=2"), ["--batch=2"]);
    }

    #[test]
    fn a_scenario_can_replace_a_flag_in_either_form() {
        for text in ["kvgroup --batch 2 --gather", "kvgroup --batch=2 --gather"] {
            let entrant = text.parse::<Entrant>().unwrap().with("--batch", "8");
            assert_eq!(entrant.flags, ["--gather", "--batch", "8"]);
        }
    }
}
