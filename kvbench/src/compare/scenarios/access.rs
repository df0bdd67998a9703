//! What it costs to know who is calling: tokens with their counters, and the access log.
//!
//! The store has few keys. That makes the cheapest requests, which show the cost most. The counters
//! cannot be switched off, so their own cost shows beside a build that has tokens without them.

use std::fs;

use anyhow::Result;

use crate::compare::lab::{Lab, case_name, entrant_row};
use crate::compare::peers::{Entrant, Kind, Peer, Site};
use crate::compare::turn;
use crate::generator::Workload;

const TOKENS: usize = 100;

/// Every entrant runs with tokens. The first also runs with the access log, and without tokens.
pub(super) fn run(lab: &Lab) -> Result<()> {
    let entrants = lab.entrants(&["kvgroup"], &[Kind::Kv])?;
    let first = &entrants[0];
    let mut sites = entrants.iter().map(|it| with_tokens(lab, it)).collect::<Result<Vec<_>>>()?;
    let mut logging = with_tokens(lab, first)?;
    logging.entrant.label += " --access-log";
    logging.entrant.flags.push("--access-log".into());
    sites.extend([logging, lab.site(first, None)?]);

    let mut peers = sites.into_iter().map(Peer::start).collect::<Result<Vec<_>>>()?;
    peers.iter_mut().try_for_each(|peer| peer.fill(&lab.small_plan(Workload::Put, 1)))?;
    for (subject, workload) in [("GETs", Workload::Get), ("PUTs", Workload::Put)] {
        for clients in lab.clients(&[64]) {
            let rows = peers.iter().map(entrant_row).collect();
            lab.race(&case_name(subject, clients), rows, |index| {
                turn::measure(&mut peers[index], &[lab.small_plan(workload, clients)])
            })?;
        }
    }
    Ok(())
}

/// The client has the last token of the file.
fn with_tokens(lab: &Lab, entrant: &Entrant) -> Result<Site> {
    let token = |_| format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
    let mut tokens: Vec<_> = (0..TOKENS).map(token).collect();
    let site = lab.site(entrant, None)?;
    let file = site.directory.path().join("tokens");
    let lines = tokens.iter().enumerate().map(|(n, token)| format!("client-{n}: {token} admin\n"));
    fs::write(&file, lines.collect::<String>())?;
    let mut entrant = entrant.with("--tokens", &file.to_string_lossy());
    entrant.label += " --tokens";
    Ok(Site { entrant, token: tokens.pop(), ..site })
}
