//! `kvctl repair`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{damage_in_json, in_json, in_words};
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::{output, progress};

/// Say what repairing a damaged store would lose; with --yes, repair it
///
/// A repair keeps the writes before the damage and drops those after it. The files as they were
/// stay in the directory under other names.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl repair --data data
  kvctl repair --data data --yes")]
pub(crate) struct Repair {
    /// The directory of the store, which must be stopped
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Do it, and accept the loss
    #[arg(long)]
    yes: bool,
}

impl Repair {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let Some(plan) = progress::during("reading", || kv::Repair::plan(&self.data))? else {
            return match settings.json {
                true => output::json(&json!({"damage": null, "repaired": null})),
                false => output::line("no damage, so nothing to repair"),
            };
        };
        let mut report = plan_in_json(&plan);
        // Neither the repair nor the exit code depends on whether anybody reads this.
        if !settings.json {
            let _ = output::text(plan_in_words(&plan));
        }
        if !self.yes {
            if settings.json {
                let _ = output::json(&report);
            }
            return Err(Failure::no(
                "nothing was changed; restore a backup, or add --yes to accept this loss",
            ));
        }
        let kv::Repaired { version, kept_aside, .. } =
            progress::during("repairing", || plan.apply())?;
        let kept_aside: Vec<_> = kept_aside.iter().map(|path| path.to_string_lossy()).collect();
        if settings.json {
            report["repaired"] = json!({"version": version.get(), "kept_aside": kept_aside});
            return output::json(&report);
        }
        kept_aside.iter().try_for_each(|path| output::line(format_args!("kept aside: {path}")))?;
        output::line(format_args!("repaired: the store goes on from version {version}"))
    }
}

/// The first and last version that is known to be lost.
fn lost(plan: &kv::Repair) -> Option<[u64; 2]> {
    (plan.last_seen > plan.kept.version)
        .then(|| [plan.kept.version.get() + 1, plan.last_seen.get()])
}

fn plan_in_words(plan: &kv::Repair) -> String {
    let lost = match lost(plan) {
        Some([first, last]) => {
            format!("versions {first} to {last}, and any later that cannot be read")
        }
        None => format!("any version after {}; none can be read", plan.kept.version),
    };
    let mut words = format!("{}\nkeeps: {}\nloses: {lost}\n", plan.damage, in_words(&plan.kept));
    if let Some(version) = plan.uncertain_up_to {
        words += &format!("may also lose: keys and log entries written up to version {version}\n");
    }
    words
}

fn plan_in_json(plan: &kv::Repair) -> Value {
    json!({
        "damage": damage_in_json(&plan.damage),
        "kept": in_json(&plan.kept),
        "lost_versions": lost(plan),
        "uncertain_up_to": plan.uncertain_up_to.map(kv::Version::get),
        "repaired": null,
    })
}
