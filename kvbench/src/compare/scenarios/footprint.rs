//! What it costs to hold many keys.

use anyhow::Result;
use indicatif::HumanCount;

use super::{case_name, entrant_row, standard_job, variant_row};
use crate::compare::drivers::Job;
use crate::compare::entrant::{Entrant, Kind};
use crate::compare::gauges::directory_mib;
use crate::compare::lab::Lab;
use crate::compare::peers::Peer;
use crate::compare::report::{Case, Figures, Metric};

pub(super) fn restarts(lab: &Lab, cases: &mut Vec<Case>) -> Result<()> {
    let keys = lab.args.keys;
    let entrants = lab.entrants(&["kvgroup", "valkey"], &[Kind::Kv, Kind::Valkey])?;
    let peers = entrants.iter().map(|entrant| filled(lab, entrant, keys));
    let mut peers = peers.collect::<Result<Vec<_>>>()?;
    // As loaded, each replays whatever part of its log it has not yet compacted by itself.
    for (state, compact) in [("as loaded", false), ("compacted", true)] {
        if compact {
            peers.iter_mut().try_for_each(Peer::compact)?;
        }
        let name = format!("{} keys, {state}", HumanCount(keys));
        let mut rows: Vec<_> = peers.iter().map(entrant_row).collect();
        lab.interleave(&name, &mut rows, |index| restart(&mut peers[index], keys))?;
        cases.push(Case::new(name, rows));
    }
    Ok(())
}

pub(super) fn scale(lab: &Lab, entrant: &Entrant, cases: &mut Vec<Case>) -> Result<()> {
    let sizes = [lab.args.keys, 10 * lab.args.keys];
    let mut peers = [filled(lab, entrant, sizes[0])?, filled(lab, entrant, sizes[1])?];
    for clients in lab.clients(&[64]) {
        peers.iter_mut().try_for_each(Peer::compact)?;
        let name = case_name(entrant, clients);
        let mut rows =
            [0, 1].map(|i| variant_row(&peers[i], &format!("{} keys", HumanCount(sizes[i]))));
        lab.interleave(&name, &mut rows, |index| restart(&mut peers[index], sizes[index]))?;
        lab.interleave(&name, &mut rows, |index| {
            Job { keys: sizes[index], ..standard_job(lab, clients) }.run(&mut peers[index])
        })?;
        cases.push(Case::new(name, rows.into()));
    }
    Ok(())
}

fn filled(lab: &Lab, entrant: &Entrant, keys: u64) -> Result<Peer> {
    let mut peer = Peer::start(lab, entrant, None)?;
    peer.fill(keys)?;
    Ok(peer)
}

fn restart(peer: &mut Peer, keys: u64) -> Result<Figures> {
    let time = peer.restart(keys)?;
    peer.settle()?;
    Ok(vec![
        (Metric::RestartSeconds, time.as_secs_f64()),
        (Metric::ResidentMib, peer.resident_mib()?),
        (Metric::DirectoryMib, directory_mib(&peer.site.data())?),
    ])
}
