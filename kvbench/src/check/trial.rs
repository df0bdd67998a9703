//! Clients at work on a server that keeps being killed.
//!
//! Each client is a thread that records when it called and when it was answered. The main thread
//! kills and restarts the server at random counts of operations. A write that a kill left without
//! an answer is recorded as unknown, and a last pass reads everything back to expose lost writes.
//! Every second client uses etcd's protocol for all that it can.
//!
//! A paused server holds all its clients. So then there are two *sides*, each with a directory, a
//! gate and clients of its own, and each server is replaced by one on the other side.
//!
//! A pair with `--standby` has a directory on each side too, but one gate, which leads to the owner.

use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use indicatif::ProgressBar;
use kvctl::Error;
use kvctl::wire::ProblemKind;
use parking_lot::Mutex;
use rustix::process::Signal;

use super::args::{Args, Fault};
use super::deadline::Span;
use super::etcd;
use super::exchange::Translator;
use super::gate::Gate;
use super::history::{Answer, Event, LockRequest, Request};
use super::script::Script;
use super::servers::{Servers, Serving};
use crate::interrupt;
use crate::process::Process;

/// One request in this many follows a compaction, so that kills meet snapshots too.
const REQUESTS_PER_COMPACTION: u32 = 5000;
/// A successor does this many operations before the old server wakes, so that its data is stale.
const OPERATIONS_BEFORE_WAKING: u64 = 200;
/// How long the old server then lives: past its next look at the archive, or not.
const AWAKE_MS: std::ops::Range<u64> = 200..1500;
/// Keeps the clients of a server that refuses everything from using up the script.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(5);

struct Trial<'a> {
    args: &'a Args,
    servers: Servers<'a>,
    start: Instant,
    /// One for each side.
    gates: Vec<Gate>,
    translator: Translator,
    script: Mutex<Script>,
    history: Mutex<Vec<Event>>,
}

/// Runs the trial, and gives its history even if it could not be finished.
pub(super) fn run(
    args: &Args,
    seed: u64,
    program: &Path,
    directory: &Path,
) -> (Vec<Event>, Result<()>) {
    let trial = Trial {
        args,
        servers: Servers { args, program, directory, has_started: false.into() },
        start: Instant::now(),
        gates: (0..if args.fault == Fault::Pause { 2 } else { 1 })
            .map(|_| Gate::default())
            .collect(),
        translator: Translator::default(),
        script: Mutex::new(Script::new(seed, args.clients)),
        history: Mutex::default(),
    };
    let outcome = trial.run(Rng::with_seed(seed).fork());
    (trial.history.into_inner(), outcome)
}

impl Trial<'_> {
    fn run(&self, mut random: Rng) -> Result<()> {
        let mut server = self.servers.spawn(0)?;
        let is_pair = self.args.fault == Fault::Failover;
        if is_pair {
            // The first server has only begun the archive.
            self.serving(&mut server)?;
            server.stop();
            server = self.servers.spawn(0)?;
        }
        self.gates[0].open(self.serving(&mut server)?);
        let mut standby = is_pair.then(|| self.servers.spawn(1)).transpose()?;
        let outcome = thread::scope(|scope| {
            let clients: Vec<_> = (0..self.args.clients * self.gates.len() as u32)
                .map(|number| {
                    let random = random.fork();
                    scope.spawn(move || self.work(number, random).inspect_err(|_| self.end()))
                })
                .collect();
            let outcome = self.kill_at_random(&mut server, &mut standby, &mut random);
            self.end();
            let worked = clients.into_iter().map(|it| it.join().expect("a client does not panic"));
            worked.fold(outcome, Result::and)
        });
        interrupt::check()?;
        server.ensure_running().and(outcome)?;

        // Most groups have not been read for many restarts.
        server.kill();
        let restore = || self.servers.lose_disk_if_asked(0).and_then(|()| self.servers.spawn(0));
        server = standby.map_or_else(restore, Ok)?;
        let serving = self.serving(&mut server)?;
        let reads = self.script.lock().audit();
        reads.into_iter().try_for_each(|(group, request)| {
            let (event, error) = self.exchange(0, &serving, group, request);
            error.map_or(Ok(()), Err).context("in the final reads")?;
            self.history.lock().push(event);
            Ok(())
        })
    }

    /// Returns once all kills and all operations are done, or a client has given up.
    fn kill_at_random(
        &self,
        server: &mut Process,
        standby: &mut Option<Process>,
        random: &mut Rng,
    ) -> Result<()> {
        let total = self.args.operations;
        let mut kills: Vec<_> = (0..self.args.kills).map(|_| random.u64(..total)).collect();
        kills.sort_unstable();
        let bar = ProgressBar::new(total);
        for (count, at) in kills.into_iter().enumerate() {
            if !self.wait_for(at, &bar)? {
                return Ok(());
            }
            server.ensure_running()?;
            if let Some(standby) = standby {
                self.fail_over([server, standby], count % 2, random)?;
            } else if self.args.fault == Fault::Pause {
                self.replace(server, count % 2, random)?;
            } else {
                self.gates[0].close(|| server.kill());
                *server = self.restart(0, random)?;
            }
        }
        self.wait_for(total, &bar)?;
        bar.finish_and_clear();
        Ok(())
    }

    /// Waits until the history is this long. False if a client gives up first.
    fn wait_for(&self, operations: u64, bar: &ProgressBar) -> Result<bool> {
        while !self.gates[0].has_ended() {
            sleep(Duration::from_millis(1));
            interrupt::check()?;
            let recorded = self.history.lock().len() as u64;
            bar.set_position(recorded);
            if recorded >= operations {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Starts the next server, and lets that side's clients at it.
    fn restart(&self, side: usize, random: &mut Rng) -> Result<Process> {
        self.servers.lose_disk_if_asked(side)?;
        // Now and then the recovery is killed too. A takeover is the slower kind.
        if random.u8(..4) == 0 {
            let mut server = self.servers.spawn(side)?;
            let micros = if self.args.fault == Fault::Kill { 20_000 } else { 200_000 };
            sleep(Duration::from_micros(random.u64(..micros)));
            server.ensure_running()?;
            server.kill();
        }
        let mut server = self.servers.spawn(side)?;
        self.gates[side].open(self.serving(&mut server)?);
        Ok(server)
    }

    /// Kills the owner on `side`, and waits for the standby. The next standby then starts on that side,
    /// now and then without its disk.
    fn fail_over(&self, pair: [&mut Process; 2], side: usize, random: &mut Rng) -> Result<()> {
        let [owner, standby] = pair;
        self.gates[0].close(|| owner.kill());
        std::mem::swap(owner, standby);
        self.gates[0].open(self.serving(owner)?);
        if random.u8(..4) == 0 {
            self.servers.lose_disk_if_asked(side)?;
        }
        *standby = self.servers.spawn(side)?;
        Ok(())
    }

    /// Pauses the server on `side`, has one on the other side take over, and wakes it again.
    fn replace(&self, server: &mut Process, side: usize, random: &mut Rng) -> Result<()> {
        server.signal(Signal::STOP)?;
        let successor = self.restart(1 - side, random).and_then(|successor| {
            let recorded = self.history.lock().len() as u64;
            self.wait_for(recorded + OPERATIONS_BEFORE_WAKING, &ProgressBar::hidden())?;
            Ok(successor)
        });
        // Also if that failed, or the clients on this side would never return.
        self.gates[side].doom();
        server.signal(Signal::CONT)?;
        let mut old = std::mem::replace(server, successor?);
        sleep(Duration::from_millis(random.u64(AWAKE_MS)));
        let survived = old.ensure_running();
        self.gates[side].close(|| old.kill());
        survived
    }

    fn work(&self, number: u32, mut random: Rng) -> Result<()> {
        let gate = &self.gates[(number / self.args.clients) as usize];
        loop {
            if random.u32(..REQUESTS_PER_COMPACTION) == 0 {
                // It changes nothing that a client can see, whether it succeeds or not.
                gate.pass(|server| server.client.compact());
            }
            let Some(((mut event, error), doomed)) = gate.pass(|server| {
                let (group, request) = self.script.lock().next(self.now_ns());
                self.exchange(number, server, group, request)
            }) else {
                return Ok(());
            };
            let Some(error) = error else {
                self.script.lock().learn(event.group, &event.request, &event.answer);
                self.history.lock().push(event);
                continue;
            };
            let renews = matches!(event.request, Request::Lock(LockRequest::Renew { .. }));
            // Any other failure is left out of the history, and so must never show.
            if matches!(error, Error::Unknown(_)) || renews && matches!(error, Error::NoAnswer(_)) {
                // A server that is still in charge may yet carry it out, at any time.
                event.span.return_ns = if doomed { self.now_ns() } else { i64::MAX };
                self.history.lock().push(event.clone());
            }
            if !doomed && !error.is(ProblemKind::Overloaded) && !etcd::is_overload(&error) {
                let request = event.request;
                return Err(error).context(format!("{request:?} failed on a running server"));
            }
            sleep(PAUSE_AFTER_FAILURE);
        }
    }

    /// Sends a request and times it. If it fails, the event's answer is unknown.
    fn exchange(
        &self,
        client: u32,
        server: &Serving,
        group: u64,
        request: Request,
    ) -> (Event, Option<Error>) {
        let call_ns = self.now_ns();
        let by_etcd = (client % 2 == 1).then(|| etcd::exchange(&server.etcd, group, &request));
        let by_http = || self.translator.exchange(&server.client, group, &request);
        let result = by_etcd.flatten().unwrap_or_else(by_http);
        let span = Span { started_ns: server.started_ns, call_ns, return_ns: self.now_ns() };
        let (answer, error) = result.map_or_else(|it| (Answer::Unknown, Some(it)), |it| (it, None));
        (Event { client, group, span, request, answer }, error)
    }

    fn serving(&self, server: &mut Process) -> Result<Serving> {
        let (client, etcd) = Servers::clients_of(server)?;
        Ok(Serving { client, etcd, started_ns: self.now_ns() })
    }

    fn end(&self) {
        self.gates.iter().for_each(Gate::end);
    }

    fn now_ns(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }
}
