//! What tokens and TLS cost.
//!
//! The work is reads of a few keys. That is the cheapest request, so it shows the cost most.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::compare::lab::{Lab, variant_rows};
use crate::compare::peers::{Entrant, Peer, Site};
use crate::compare::turn;
use crate::generator::{Plan, Workload};
use crate::process::{find_program, output_of};

pub(super) fn tokens(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let sites = vec![
        ("1 token", with_tokens(lab, entrant, 1)?),
        ("1,000 tokens", with_tokens(lab, entrant, 1000)?),
    ];
    race(lab, entrant, sites, &[64], true)
}

pub(super) fn tls(lab: &Lab, entrant: &Entrant) -> Result<()> {
    let sites = vec![
        ("no TLS", lab.site(entrant, None)?),
        ("RSA-2048", with_certificate(lab, entrant, "rsa:2048")?),
        ("P-256", with_certificate(lab, entrant, "ec -pkeyopt ec_paramgen_curve:P-256")?),
    ];
    race(lab, entrant, sites, &[1, 16], false)
}

fn race(
    lab: &Lab,
    entrant: &Entrant,
    sites: Vec<(&str, Site)>,
    clients: &[u32],
    keep_alive: bool,
) -> Result<()> {
    let plan = |clients| Plan { keep_alive, ..lab.small_plan(Workload::Get, clients) };
    let (labels, sites): (Vec<_>, Vec<_>) = sites.into_iter().unzip();
    let mut peers = sites.into_iter().map(Peer::start).collect::<Result<Vec<_>>>()?;
    peers.iter_mut().try_for_each(|peer| peer.fill(&plan(1)))?;
    lab.sweep(&entrant.label, clients, &variant_rows(&peers[0], &labels), |index, clients| {
        turn::measure(&mut peers[index], &[plan(clients)])
    })
}

/// The client has the last token of the file.
fn with_tokens(lab: &Lab, entrant: &Entrant, count: usize) -> Result<Site> {
    let token = |_| format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
    let mut tokens: Vec<_> = (0..count).map(token).collect();
    let site = lab.site(entrant, None)?;
    let file = site.directory.path().join("tokens");
    fs::write(&file, tokens.join(" admin\n") + " admin\n")?;
    let entrant = entrant.with("--tokens", &file.to_string_lossy());
    Ok(Site { entrant, token: tokens.pop(), ..site })
}

/// `key` is what follows `-newkey` in openssl's command.
fn with_certificate(lab: &Lab, entrant: &Entrant, key: &str) -> Result<Site> {
    let openssl = find_program("openssl").context("TLS needs openssl (apt install openssl)")?;
    let site = lab.site(entrant, None)?;
    let words = format!(
        "req -x509 -newkey {key} -nodes -keyout key.pem -out cert.pem -subj /CN=kvbench \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    );
    output_of(Command::new(openssl).args(words.split(' ')).current_dir(&site.directory))?;
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| site.directory.path().join(name));
    let entrant = entrant.with("--tls-cert", &cert.to_string_lossy());
    let entrant = entrant.with("--tls-key", &key.to_string_lossy());
    Ok(Site { entrant, certificate: Some(fs::read(cert)?), ..site })
}
