//! Who takes part: a program and its flags, under a label.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

use super::drivers::wrk;
use super::peers::{etcd, postgres, valkey};
use crate::server;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// `kvgroup`, `kvd`, or any other build of them.
    Kv,
    Valkey,
    Etcd,
    Postgres,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entrant {
    pub(super) label: String,
    pub(super) kind: Kind,
    pub(super) flags: Vec<String>,
    program: String,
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
    /// The path of its server. If that or its client is missing, the error says how to get it.
    pub(super) fn locate(&self) -> Result<PathBuf> {
        match self.kind {
            Kind::Kv => server::find(&self.program),
            Kind::Valkey => valkey::find("valkey-benchmark").and(valkey::find("valkey-server")),
            Kind::Etcd => etcd::find().and_then(|etcd| wrk::find().and(Ok(etcd))),
            Kind::Postgres => postgres::find("pgbench").and(postgres::find("postgres")),
        }
    }

    /// Whether it is a build or a setting of `kvgroup`, rather than something to beat.
    pub(super) fn is_kvgroup(&self) -> bool {
        self.kind == Kind::Kv && !Path::new(&self.program).ends_with("kvd")
    }

    /// The same with one more flag, unless the user has set that flag.
    pub(super) fn with_default(&self, flag: &str, value: &str) -> Self {
        let mut entrant = self.clone();
        if !self.flags.iter().any(|given| given.split('=').next() == Some(flag)) {
            entrant.flags.extend([flag.to_owned(), value.to_owned()]);
        }
        entrant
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
}
