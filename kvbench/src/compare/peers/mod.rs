//! A running entrant, with a store of its own.

pub(super) mod etcd;
pub(super) mod postgres;
pub(super) mod valkey;

use std::env;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::drivers::{VALUE_BYTES, valkey_benchmark};
use super::entrant::{Entrant, Kind};
use super::gauges;
use super::lab::Lab;
use super::slow_disk::SlowDisk;
use crate::generator::{Endpoint, Pace, Plan, Workload};
use crate::process::{Process, output_of};
use crate::{interrupt, server};

/// The longest wait for a server to finish its background work.
const SETTLE_TIME: Duration = Duration::from_secs(60);

pub(super) struct Peer {
    // The process comes first, so that it has ended before its directory goes.
    process: Process,
    pub(super) port: u16,
    pub(super) site: Site,
}

/// All that it takes to start a peer, and to start it again.
pub(super) struct Site {
    pub(super) entrant: Entrant,
    pub(super) directory: TempDir,
    pub(super) slow_disk: Option<SlowDisk>,
    program: PathBuf,
    max_clients: u32,
}

impl Peer {
    pub(super) fn start(lab: &Lab, entrant: &Entrant, slow: Option<&SlowDisk>) -> Result<Self> {
        let site = Site {
            entrant: entrant.clone(),
            directory: tempfile::tempdir_in(&lab.scratch)?,
            slow_disk: slow.cloned(),
            program: entrant.locate()?,
            max_clients: lab.clients(&[256]).into_iter().max().unwrap_or_default(),
        };
        if entrant.kind == Kind::Postgres {
            postgres::create(&site)?;
        }
        let (process, port) = site.launch()?;
        Ok(Self { process, port, site })
    }

    /// Stops it cleanly, starts it, and gives the time from that start to its first answer, which
    /// must be that it holds `keys` keys.
    pub(super) fn restart(&mut self, keys: u64) -> Result<Duration> {
        self.process.stop();
        let start = Instant::now();
        (self.process, self.port) = self.site.launch()?;
        let found = match self.site.entrant.kind {
            Kind::Valkey => valkey::count_keys(self.port)?,
            _ => self.endpoint()?.client.status()?.keys,
        };
        ensure!(found == keys, "it holds {found} keys after a restart, not {keys}");
        Ok(start.elapsed())
    }

    /// Stores the first `keys` keys of the standard work.
    pub(super) fn fill(&mut self, keys: u64) -> Result<()> {
        eprintln!("  storing {keys} keys in {}", self.site.entrant.label);
        match self.site.entrant.kind {
            Kind::Valkey => valkey_benchmark::fill(self.port, keys)?,
            _ => {
                let plan = Plan::new(Workload::Fill, 1, Pace::Each(1));
                let (keys, value_bytes) = (Some(keys), Some(VALUE_BYTES));
                Plan { keys, value_bytes, progress: true, ..plan }.fill(&self.endpoint()?)?;
            }
        }
        self.settle()
    }

    /// Has it replace its log by a snapshot.
    pub(super) fn compact(&mut self) -> Result<()> {
        match self.site.entrant.kind {
            Kind::Valkey => valkey::rewrite_log(&mut self.process, self.port)?,
            _ => _ = self.endpoint()?.client.compact()?,
        }
        self.settle()
    }

    /// Waits until it uses no CPU, so that what it put off does not fall into another's turn.
    pub(super) fn settle(&mut self) -> Result<()> {
        let start = Instant::now();
        let mut used = self.cpu_time()?;
        while start.elapsed() < SETTLE_TIME {
            sleep(Duration::from_millis(50));
            interrupt::check()?;
            if std::mem::replace(&mut used, self.cpu_time()?) == used {
                return self.process.ensure_running();
            }
        }
        bail!("it is still busy {SETTLE_TIME:?} after its work ended")
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint> {
        Endpoint::new(&format!("127.0.0.1:{}", self.port), None, None)
    }

    pub(super) fn cpu_time(&self) -> Result<Duration> {
        gauges::cpu_time(self.process.id())
    }

    pub(super) fn resident_mib(&self) -> Result<f64> {
        gauges::resident_mib(self.process.id())
    }

    /// The first line of its `--version`.
    pub(super) fn version(&self) -> String {
        let output = output_of(bare_command(&self.site.program).arg("--version"));
        output.unwrap_or_default().lines().next().unwrap_or_default().to_owned()
    }
}

impl Site {
    pub(super) fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    fn log(&self) -> PathBuf {
        self.directory.path().join("server.log")
    }

    /// Starts the server, and gives its port once it serves.
    fn launch(&self) -> Result<(Process, u16)> {
        let mut command = bare_command(&self.program);
        if let Some(disk) = &self.slow_disk {
            disk.put_under(&mut command);
        }
        match self.entrant.kind {
            Kind::Kv => {
                command.args(&self.entrant.flags);
                let mut process = server::spawn(command, self.directory.path())?;
                let url = server::url(&mut process)?;
                let port = url.rsplit(':').next().and_then(|port| port.parse().ok());
                Ok((process, port.with_context(|| format!("{url} has no port"))?))
            }
            Kind::Valkey => valkey::launch(command, self),
            Kind::Etcd => etcd::launch(command, self),
            Kind::Postgres => postgres::launch(command, self),
        }
    }
}

/// A command that no variable of the user's can tune, or point at another server.
fn bare_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
    command.env_clear().envs(kept);
    command
}

/// Ports that were free a moment ago, for servers that cannot pick their own.
fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
