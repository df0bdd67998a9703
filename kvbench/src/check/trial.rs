//! Clients at work on a server that keeps being killed.
//!
//! Each client is a thread that records when it called and when it was answered. The main thread
//! kills and restarts the server at random counts of operations. A write that a kill left without
//! an answer is recorded as unknown, and a last pass reads everything back to expose lost writes.

use std::path::Path;
use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use indicatif::ProgressBar;
use kvctl::wire::ProblemKind;
use kvctl::{Client, Error};
use parking_lot::Mutex;

use super::args::Args;
use super::exchange::exchange;
use super::gate::Gate;
use super::history::{Answer, Event};
use super::script::Script;
use crate::process::Process;
use crate::{interrupt, server};

/// One request in this many follows a compaction, so that kills meet snapshots too.
const REQUESTS_PER_COMPACTION: u32 = 5000;

struct Trial<'a> {
    args: &'a Args,
    program: &'a Path,
    directory: &'a Path,
    start: Instant,
    gate: Gate,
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
        program,
        directory,
        start: Instant::now(),
        gate: Gate::default(),
        script: Mutex::new(Script::new(seed, args.clients)),
        history: Mutex::default(),
    };
    let outcome = trial.run(Rng::with_seed(seed).fork());
    (trial.history.into_inner(), outcome)
}

impl Trial<'_> {
    fn run(&self, mut random: Rng) -> Result<()> {
        let mut server = self.spawn()?;
        self.gate.open(client_of(&mut server)?);
        let outcome = thread::scope(|scope| {
            let clients: Vec<_> = (0..self.args.clients)
                .map(|number| {
                    let random = random.fork();
                    scope.spawn(move || self.work(number, random).inspect_err(|_| self.gate.end()))
                })
                .collect();
            let outcome = self.kill_at_random(&mut server, &mut random);
            self.gate.end();
            let worked = clients.into_iter().map(|it| it.join().expect("a client does not panic"));
            worked.fold(outcome, Result::and)
        });
        interrupt::check()?;
        server.ensure_running().and(outcome)?;

        // Most groups have not been read for many restarts.
        server.kill();
        server = self.spawn()?;
        let client = client_of(&mut server)?;
        let reads = self.script.lock().audit();
        reads.into_iter().try_for_each(|(group, request)| {
            let call_ns = self.now_ns();
            let answer = exchange(&client, group, &request).context("in the final reads")?;
            self.record(Event {
                client: 0,
                group,
                call_ns,
                return_ns: self.now_ns(),
                request,
                answer,
            });
            Ok(())
        })
    }

    /// Returns once all kills and all operations are done, or a client has given up.
    fn kill_at_random(&self, server: &mut Process, random: &mut Rng) -> Result<()> {
        let total = self.args.operations;
        let mut kills: Vec<_> = (0..self.args.kills).map(|_| random.u64(..total)).collect();
        kills.sort_unstable();
        let bar = ProgressBar::new(total);
        for (at, kill) in kills.into_iter().map(|at| (at, true)).chain([(total, false)]) {
            loop {
                sleep(Duration::from_millis(1));
                interrupt::check()?;
                if self.gate.has_ended() {
                    return Ok(());
                }
                let recorded = self.history.lock().len() as u64;
                bar.set_position(recorded);
                if recorded >= at {
                    break;
                }
            }
            if kill {
                self.restart(server, random)?;
            }
        }
        bar.finish_and_clear();
        Ok(())
    }

    fn restart(&self, server: &mut Process, random: &mut Rng) -> Result<()> {
        server.ensure_running()?;
        self.gate.close(|| server.kill());
        // Now and then the recovery is killed too.
        if random.u8(..4) == 0 {
            *server = self.spawn()?;
            sleep(Duration::from_micros(random.u64(..20_000)));
            server.ensure_running()?;
            server.kill();
        }
        *server = self.spawn()?;
        self.gate.open(client_of(server)?);
        Ok(())
    }

    fn work(&self, number: u32, mut random: Rng) -> Result<()> {
        loop {
            if random.u32(..REQUESTS_PER_COMPACTION) == 0 {
                // It changes nothing that a client can see, whether it succeeds or not.
                self.gate.pass(Client::compact);
            }
            let Some(((group, request, call_ns, result), killed)) = self.gate.pass(|client| {
                let (group, request) = self.script.lock().next();
                let call_ns = self.now_ns();
                let result =
                    exchange(client, group, &request).map(|answer| (answer, self.now_ns()));
                (group, request, call_ns, result)
            }) else {
                return Ok(());
            };
            let event = |request, (answer, return_ns)| Event {
                client: number,
                group,
                call_ns,
                return_ns,
                request,
                answer,
            };
            let error = match result {
                Ok(answered) => {
                    self.script.lock().learn(group, &request, &answered.0);
                    self.record(event(request, answered));
                    continue;
                }
                Err(error) => error,
            };
            // Any other failure is left out of the history, and so must never show.
            if matches!(error, Error::Unknown(_)) {
                // A server that still runs may yet carry it out, at any time.
                let return_ns = if killed { self.now_ns() } else { i64::MAX };
                self.record(event(request.clone(), (Answer::Unknown, return_ns)));
            }
            if !killed && !error.is(ProblemKind::Overloaded) {
                return Err(error).context(format!("{request:?} failed on a running server"));
            }
        }
    }

    fn spawn(&self) -> Result<Process> {
        let mut command = Command::new(self.program);
        command.args(&self.args.server_flags);
        server::spawn(command, self.directory)
    }

    fn record(&self, event: Event) {
        self.history.lock().push(event);
    }

    fn now_ns(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }
}

fn client_of(server: &mut Process) -> Result<Client> {
    Ok(Client::builder(server::url(server)?).retries(false).build()?)
}
