//! A server with `--standby` that waits beside a [`Peer`], and can take its place.

use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::Result;
use kvctl::Client;
use rustix::process::Signal;

use super::launch::{free_ports, port_of, spawn_ours};
use super::{Peer, Site};
use crate::process::Process;

pub(crate) struct Standby {
    // The process comes first, so that it has ended before its directory goes.
    process: Process,
    site: Site,
    pub(crate) probes: Client,
}

impl Standby {
    /// Returns once it has all that `owner` has.
    pub(crate) fn start(mut site: Site, owner: &Peer) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_ports()?.0);
        site.entrant = owner.site.entrant.with("--probe-listen", &address);
        let (mut process, probes) = (spawn_ours(&site)?, Client::builder(address).build()?);
        let version = owner.client()?.status()?.version;
        process.wait_for(|_| has_reached(&probes, version).ok().filter(|it| *it))?;
        Ok(Self { process, site, probes })
    }

    /// How long the standby behind `probes` takes to get what the owner has now.
    pub(crate) fn lag(probes: &Client, owner: &Client) -> Result<Duration> {
        let (version, start) = (owner.status()?.version, Instant::now());
        while !has_reached(probes, version)? {
            thread::sleep(Duration::from_millis(20));
        }
        Ok(start.elapsed())
    }

    /// Sends `signal` to `owner`, and takes its place. Gives the time until a write is stored again,
    /// and the old owner's site.
    pub(crate) fn take_over(
        mut self,
        owner: &mut Peer,
        signal: Signal,
    ) -> Result<(Duration, Site)> {
        let start = Instant::now();
        owner.process.signal(signal)?;
        owner.port = port_of(&mut self.process)?;
        mem::swap(&mut owner.process, &mut self.process);
        owner.client()?.put("resumed", "")?;
        let time = start.elapsed();
        drop(self.process);
        Ok((time, mem::replace(&mut owner.site, self.site)))
    }
}

fn has_reached(probes: &Client, version: u64) -> Result<bool> {
    let health = probes.health()?;
    Ok(health.status == "standby" && health.last_sequence >= version)
}
