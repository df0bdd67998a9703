//! What every scenario shares: the settings, the scratch directory, and the taking of turns.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Args;
use super::entrant::{Entrant, Kind};
use super::report::{Figures, Row, number};
use crate::interrupt;

const TMPFS_MAGIC: u64 = 0x0102_1994;

pub(super) struct Lab<'a> {
    pub(super) args: &'a Args,
    pub(super) scratch: TempDir,
}

impl<'a> Lab<'a> {
    pub(super) fn new(args: &'a Args) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "compare needs Linux, for /proc and LD_PRELOAD");
        let parent = args.scratch.display();
        // PostgreSQL may run as another user, who must be able to pass through.
        let scratch = tempfile::Builder::new().prefix("kvbench-").tempdir_in(&args.scratch);
        let scratch = scratch.with_context(|| format!("cannot make a directory in {parent}"))?;
        std::fs::set_permissions(&scratch, Permissions::from_mode(0o711))?;
        if rustix::fs::statfs(scratch.path())?.f_type as u64 == TMPFS_MAGIC {
            eprintln!("warning: {parent} is in memory, where a sync is free; see --scratch");
        }
        Ok(Self { args, scratch })
    }

    /// The client counts that the user chose, or else `default`.
    pub(super) fn clients(&self, default: &[u32]) -> Vec<u32> {
        if self.args.clients.is_empty() { default } else { &self.args.clients }.to_vec()
    }

    /// The entrants that the user chose, or else `default`, less those that are not of these
    /// `kinds` or not installed.
    pub(super) fn entrants(&self, default: &[&str], kinds: &[Kind]) -> Result<Vec<Entrant>> {
        let mut entrants = self.args.entrants.clone();
        if entrants.is_empty() {
            entrants = default.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        }
        entrants.retain(|entrant| {
            let fit = entrant.locate().and_then(|_| {
                ensure!(kinds.contains(&entrant.kind), "this scenario is not for it");
                Ok(())
            });
            fit.inspect_err(|why| eprintln!("  leaving out {}: {why}", entrant.label)).is_ok()
        });
        ensure!(!entrants.is_empty(), "no entrant is left");
        Ok(entrants)
    }

    /// Measures each row once in every round, by its index. Each round starts one row further on,
    /// so that a drift in the machine's speed falls on all alike.
    pub(super) fn interleave(
        &self,
        case: &str,
        rows: &mut [Row],
        mut measure: impl FnMut(usize) -> Result<Figures>,
    ) -> Result<()> {
        for round in 0..self.args.rounds as usize {
            for turn in 0..rows.len() {
                interrupt::check()?;
                let index = (round + turn) % rows.len();
                let label = &rows[index].label;
                let figures = measure(index).with_context(|| label.clone())?;
                if let Some(&(metric, value)) = figures.first() {
                    let (value, title) = (number(value), metric.title());
                    eprintln!("  {case}, round {}: {label}: {value} {title}", round + 1);
                }
                rows[index].add(figures);
            }
        }
        Ok(())
    }
}
