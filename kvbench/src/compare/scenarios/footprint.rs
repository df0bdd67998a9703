//! What it costs to hold many keys, and to start with them.
//!
//! Memory is the resident size, as a container's limit sees it, and not the server's own estimate.

use std::thread::sleep;

use anyhow::Result;
use indicatif::HumanCount;

use crate::compare::lab::{KEY_BYTES, Lab, SHORT_KEY_BYTES, entrant_row, key_prefix};
use crate::compare::peers::gauges::directory_mib;
use crate::compare::peers::{Kind, Peer};
use crate::compare::report::{Figures, Metric};
use crate::generator::{Plan, Workload};

pub(super) fn restarts(lab: &Lab) -> Result<()> {
    let keys = lab.settings.keys;
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kind::Kv, Kind::Valkey])?;
    for key_bytes in lab.key_bytes(&[KEY_BYTES, SHORT_KEY_BYTES]) {
        let plan = Plan { key_prefix: key_prefix(key_bytes), ..lab.plan(Workload::Put, 1) };
        let peers = entrants.iter().map(|entrant| lab.start_filled(entrant, &plan));
        let mut peers = peers.collect::<Result<Vec<_>>>()?;
        // As loaded, each replays whatever part of its log it has not yet compacted by itself.
        for (state, compact) in [("as loaded", false), ("compacted", true)] {
            if compact {
                peers.iter_mut().try_for_each(Peer::compact)?;
            }
            let name = format!("{} keys of {key_bytes} bytes, {state}", HumanCount(keys));
            let rows = peers.iter().map(entrant_row).collect();
            lab.race(&name, rows, |index| restart(lab, &mut peers[index], keys))?;
        }
    }
    Ok(())
}

fn restart(lab: &Lab, peer: &mut Peer, keys: u64) -> Result<Figures> {
    let time = peer.restart(keys)?;
    peer.settle()?;
    // An allocator may keep what the start needed for a moment. The peak shows how much that was.
    sleep(lab.settings.turn);
    Ok(vec![
        (Metric::RestartSeconds, time.as_secs_f64()),
        (Metric::ResidentMib, peer.resident_mib()?),
        (Metric::PeakResidentMib, peer.peak_resident_mib()?),
        (Metric::DirectoryMib, directory_mib(&peer.site.data())?),
    ])
}
