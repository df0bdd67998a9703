//! `kvctl repair`. A repair gives up acknowledged writes, so it has two steps: a plan that says what
//! would be lost and changes nothing, and with `--yes`, applying that plan.

use std::path::PathBuf;

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::{damage_in_json, in_json, in_words};
use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::{output, progress};

/// Say what repairing a damaged store would lose; with --yes, repair it
///
/// A repair keeps the writes before the damage and drops those after it. Of a damaged snapshot it
/// drops each frame that cannot be read, with all its keys. The files as they were stay in the
/// directory under other names.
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
    (plan.last_seen() > plan.kept().version)
        .then(|| [plan.kept().version.get() + 1, plan.last_seen().get()])
}

fn plan_in_words(plan: &kv::Repair) -> String {
    let mut losses = Vec::new();
    if let Some([first, last]) = lost(plan) {
        losses
            .push(format!("loses: versions {first} to {last}, and any later that cannot be read"));
    } else if !plan.log_is_whole() {
        losses.push(format!("loses: any version after {}; none can be read", plan.kept().version));
    }
    let (unreadable, fault) = (plan.unreadable_snapshot_bytes(), plan.damage().fault);
    if unreadable > 0 {
        losses.push(format!(
            "WILL LOSE: every key and log entry in the {} of the snapshot that cannot be read, \
             unless it was written again since",
            HumanBytes(unreadable)
        ));
    }
    if fault == kv::Fault::MissingStart {
        losses.push(
            "WILL LOSE: all that the missing file held, unless it was written again since"
                .to_owned(),
        );
    } else if let Some(version) = plan.uncertain_up_to()
        && (unreadable == 0 || fault == kv::Fault::CutShort)
    {
        losses.push(format!("may lose: any key or log entry written up to version {version}"));
    }
    let losses = if losses.is_empty() { "loses: nothing".to_owned() } else { losses.join("\n") };
    format!("{}\nkeeps: {}\n{losses}\n", plan.damage(), in_words(plan.kept()))
}

fn plan_in_json(plan: &kv::Repair) -> Value {
    json!({
        "damage": damage_in_json(plan.damage()),
        "kept": in_json(plan.kept()),
        "lost_versions": lost(plan),
        "uncertain_up_to": plan.uncertain_up_to().map(kv::Version::get),
        "unreadable_snapshot_bytes": plan.unreadable_snapshot_bytes(),
        "log_is_whole": plan.log_is_whole(),
        "repaired": null,
    })
}
