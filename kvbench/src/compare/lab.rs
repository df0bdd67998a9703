//! What every scenario shares: the settings, the standard data, and the taking of turns.
//!
//! A machine's speed drifts by more than the differences that are looked for. So the servers of a
//! case all run at once, idle but for one, and take short turns in many rounds. Each round has a
//! new random order, so that no server always follows the same other.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::peers::{self, ControlGroup, Entrant, Kind, Peer, Site, SlowDisk};
use super::report::{Case, Figures, Role, Row, number};
use crate::generator::{KEY_DIGITS, Pace, Plan, Workload};
use crate::interrupt;
use crate::terminal::Usage;

/// Real keys share a long path, which a comparison of two has to get past.
pub(super) const KEY_BYTES: u16 = 60;
/// Short enough to lie inside a server's index, which is its best case.
pub(super) const SHORT_KEY_BYTES: u16 = KEY_DIGITS as u16;
const KEY_PATH: &str = "tenants/acme/services/checkout/regions/eu/users/";
pub(super) const FEW_KEYS: u64 = 1000;
const VALUE_BYTES: usize = 100;

/// A sync on a cloud's network volume.
pub(super) const CLOUD_SYNC: Duration = Duration::from_millis(1);
/// A sync that takes about one turn of a fast spinning disk.
pub(super) const SLOW_SYNC: Duration = Duration::from_micros(5400);

const TMPFS_MAGIC: u64 = 0x0102_1994;

#[derive(clap::Args)]
pub(super) struct Settings {
    /// Who takes part, each as `[LABEL=]PROGRAM [FLAGS]`: kvgroup, kvd, valkey, etcd, postgres, or
    /// the path of another kvgroup. Ratios are taken to the first [default: by scenario]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    entrants: Vec<Entrant>,
    /// Client counts, such as 1,8,64 [default: by scenario]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    clients: Vec<u32>,
    /// How many times each entrant takes its turn
    #[arg(long, default_value_t = 5, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The length of a turn, such as 2 or 0.5
    #[arg(long = "seconds", default_value = "2", value_name = "N", value_parser = seconds)]
    pub(super) turn: Duration,
    /// How many keys a store holds, and the work is spread over
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(2..=100_000_000))]
    pub(super) keys: u64,
    /// Key lengths; a scenario that has one length takes the first [default: 60, and in some 12]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    #[arg(value_parser = value_parser!(u16).range(i64::from(SHORT_KEY_BYTES)..=1024))]
    key_bytes: Vec<u16>,
    /// A directory on the disk to measure; the stores are made inside it and removed afterwards
    #[arg(long, default_value = "/var/tmp", value_name = "DIR")]
    scratch: PathBuf,
}

pub(super) struct Lab<'a> {
    pub(super) settings: &'a Settings,
    pub(super) scratch: TempDir,
    /// Each is added as soon as it is measured, so that a later error loses none.
    cases: Mutex<Vec<Case>>,
}

impl<'a> Lab<'a> {
    pub(super) fn new(settings: &'a Settings) -> Result<Self> {
        for (index, Entrant { label, .. }) in settings.entrants.iter().enumerate() {
            if settings.entrants[..index].iter().any(|other| other.label == *label) {
                let cure = "name them, as in old=PROGRAM";
                Err(Usage(format!("two entrants are called {label}; {cure}")))?;
            }
        }
        ensure!(cfg!(target_os = "linux"), "compare needs Linux, for /proc and LD_PRELOAD");
        let parent = settings.scratch.display();
        let scratch = tempfile::Builder::new().prefix("kvbench-").tempdir_in(&settings.scratch);
        let scratch = scratch.with_context(|| format!("cannot make a directory in {parent}"))?;
        // PostgreSQL may run as another user, who must be able to pass through.
        std::fs::set_permissions(&scratch, Permissions::from_mode(0o711))?;
        if rustix::fs::statfs(scratch.path())?.f_type as u64 == TMPFS_MAGIC {
            eprintln!("warning: {parent} is in memory, where a sync is free; see --scratch");
        }
        Ok(Self { settings, scratch, cases: Mutex::default() })
    }

    /// The client counts that the user chose, or else `default`.
    pub(super) fn clients(&self, default: &[u32]) -> Vec<u32> {
        chosen_or(&self.settings.clients, default)
    }

    /// The key lengths that the user chose, or else `default`.
    pub(super) fn key_bytes(&self, default: &[u16]) -> Vec<u16> {
        chosen_or(&self.settings.key_bytes, default)
    }

    /// The entrants that the user chose, or else `default`, less those that are not of these
    /// `kinds` or not installed.
    pub(super) fn entrants(&self, default: &[&str], kinds: &[Kind]) -> Result<Vec<Entrant>> {
        let default = default.iter().map(|text| text.parse()).collect::<Result<Vec<_>>>()?;
        let mut entrants = chosen_or(&self.settings.entrants, &default);
        entrants.retain(|entrant| {
            let fit = peers::locate(entrant).and_then(|_| {
                ensure!(kinds.contains(&entrant.kind), "this scenario is not for it");
                Ok(())
            });
            fit.inspect_err(|why| eprintln!("  leaving out {}: {why}", entrant.label)).is_ok()
        });
        ensure!(!entrants.is_empty(), "no entrant is left");
        Ok(entrants)
    }

    /// One turn of a closed loop on the standard data.
    pub(super) fn plan(&self, workload: Workload, clients: u32) -> Plan {
        Plan {
            keys: Some(self.settings.keys),
            key_prefix: key_prefix(self.key_bytes(&[KEY_BYTES])[0]),
            value_bytes: Some(VALUE_BYTES),
            ..Plan::new(workload, clients, Pace::For(self.settings.turn))
        }
    }

    /// The same on few keys, so that the stored data does not pass for what else is measured.
    pub(super) fn small_plan(&self, workload: Workload, clients: u32) -> Plan {
        Plan { keys: Some(FEW_KEYS), ..self.plan(workload, clients) }
    }

    /// A place for a new store on the real disk, or on one whose syncs take `sync_time`.
    pub(super) fn site(&self, entrant: &Entrant, sync_time: Option<Duration>) -> Result<Site> {
        let slow_disk = sync_time.map(|time| SlowDisk::build(self.scratch.path(), time));
        Ok(Site {
            entrant: entrant.clone(),
            directory: tempfile::tempdir_in(&self.scratch)?,
            slow_disk: slow_disk.transpose()?,
            group: None,
            token: None,
            max_clients: self.clients(&[256]).into_iter().max().unwrap_or_default(),
        })
    }

    /// Starts an entrant on an empty store.
    pub(super) fn start(&self, entrant: &Entrant) -> Result<Peer> {
        Peer::start(self.site(entrant, None)?)
    }

    /// The same in a control group with this much memory.
    pub(super) fn start_within(&self, entrant: &Entrant, limit_mib: u64) -> Result<Peer> {
        Peer::start(Site {
            group: Some(ControlGroup::new(limit_mib)?),
            ..self.site(entrant, None)?
        })
    }

    /// Starts an entrant, and stores every key of `plan`.
    pub(super) fn start_filled(&self, entrant: &Entrant, plan: &Plan) -> Result<Peer> {
        let mut peer = self.start(entrant)?;
        peer.fill(plan)?;
        Ok(peer)
    }

    /// Measures each row, by its index, once in every round.
    pub(super) fn rounds(
        &self,
        case: &str,
        rows: &mut [Row],
        mut measure: impl FnMut(usize) -> Result<Figures>,
    ) -> Result<()> {
        let mut order: Vec<_> = (0..rows.len()).collect();
        for round in 1..=self.settings.rounds {
            fastrand::shuffle(&mut order);
            for &index in &order {
                interrupt::check()?;
                let label = &rows[index].label;
                let figures = measure(index).with_context(|| format!("{case}: {label}"))?;
                if let Some(&(metric, value)) = figures.first() {
                    let (value, title) = (number(value), metric.title());
                    eprintln!("  {case}, round {round}: {label}: {value} {title}");
                }
                rows[index].add(figures);
            }
        }
        Ok(())
    }

    /// Measures the rows in [`Self::rounds`], and records them as a case.
    pub(super) fn race(
        &self,
        case: &str,
        mut rows: Vec<Row>,
        measure: impl FnMut(usize) -> Result<Figures>,
    ) -> Result<()> {
        self.rounds(case, &mut rows, measure)?;
        self.record(Case::new(case, rows));
        Ok(())
    }

    /// A [`Self::race`] for each client count, which `measure` gets after the row's index.
    pub(super) fn sweep(
        &self,
        subject: &str,
        default_clients: &[u32],
        rows: &[Row],
        mut measure: impl FnMut(usize, u32) -> Result<Figures>,
    ) -> Result<()> {
        self.clients(default_clients).into_iter().try_for_each(|clients| {
            self.race(&case_name(subject, clients), rows.to_vec(), |index| measure(index, clients))
        })
    }

    pub(super) fn record(&self, case: Case) {
        self.cases.lock().push(case);
    }

    pub(super) fn take_cases(&self) -> Vec<Case> {
        std::mem::take(&mut self.cases.lock())
    }
}

/// What makes a numbered key this long.
pub(super) fn key_prefix(key_bytes: u16) -> String {
    KEY_PATH.chars().cycle().take(usize::from(key_bytes) - KEY_DIGITS).collect()
}

/// The row of an entrant that is compared with other entrants.
pub(super) fn entrant_row(peer: &Peer) -> Row {
    let entrant = &peer.site.entrant;
    let role = if entrant.is_kvgroup() { Role::Variant } else { Role::Rival };
    row(peer, &entrant.label, role)
}

/// The rows of an entrant that is compared with itself.
pub(super) fn variant_rows(peer: &Peer, labels: &[&str]) -> Vec<Row> {
    labels.iter().map(|label| row(peer, label, Role::Variant)).collect()
}

pub(super) fn row(peer: &Peer, label: &str, role: Role) -> Row {
    Row { version: peer.version.clone(), ..Row::new(label, role) }
}

/// A case's name, such as "kvgroup, 64 clients".
pub(super) fn case_name(subject: &str, clients: u32) -> String {
    format!("{subject}, {clients} client{}", if clients == 1 { "" } else { "s" })
}

fn chosen_or<T: Clone>(chosen: &[T], default: &[T]) -> Vec<T> {
    if chosen.is_empty() { default } else { chosen }.to_vec()
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("it must be a number from 0.01 to 3600")
}
