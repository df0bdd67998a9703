//! `kvctl work`.
//!
//! The main thread only handles events. One other thread at a time claims jobs for the free slots,
//! and each job has a thread that makes the [`Attempt`]. So no request can hold up a signal.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::wire::{KeyInfo, Name, Ttl, parse_duration};
use crate::{ClaimOptions, Client, Error};
use rustix::process::Signal;

use super::DeadLetters;
use super::attempt::{Attempt, Policy};
use crate::cli::failure::{Failure, Result};
use crate::cli::outage::Outage;
use crate::cli::settings::Settings;
use crate::cli::supervise::{self, Moment, SignalSender, Supervisor};
use crate::cli::{FULL_PAGE, hints, output};

/// How long a claim waits for a job. A worker that stops waits for that answer, which may hold one.
const POLL: Duration = Duration::from_secs(1);

/// Run a command for each job of a queue
///
/// The command gets the job's value on standard input, its key in KV_JOB, and the number of this
/// attempt in KV_ATTEMPTS. If it exits with 0, the job is deleted. Otherwise it is tried again.
///
/// The claim is extended while the command runs. If that fails, the command and its descendants are
/// stopped before another worker can get the job. The worker itself outlasts an outage.
///
/// At SIGTERM or Ctrl-C it finishes the jobs that it has, and exits with 0. A second signal is passed
/// on to the commands. Under systemd, set KillMode=mixed so that the first reaches only kvctl.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl work jobs/ -- ./resize.sh
  kvctl work mail/ --jobs 8 --max-attempts 5 --dead dead/mail/ -- sendmail -t
  kvctl work dead/mail/ --idle 0 -- kvctl push mail/")]
pub(crate) struct Work {
    /// The queue: a prefix that ends in a separator, such as jobs/
    prefix: String,
    /// Run this many jobs at once
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=FULL_PAGE))]
    jobs: u64,
    /// How long a failed job waits; it doubles with each attempt, up to an hour
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    backoff: Duration,
    #[command(flatten)]
    dead_letters: DeadLetters,
    /// Exit with 0 after this long with no job
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle: Option<Duration>,
    /// How long a claim outlives a worker that has vanished; at least 1s
    #[arg(long = "for", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = supervise::parse_ttl)]
    hold: Ttl,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

enum Event {
    Signal(Signal),
    /// The answer to a claim that was sent at this moment.
    Claimed(Moment, Result<Option<Vec<KeyInfo>>, Error>),
    /// The end of an attempt.
    Ended(AttemptId, Result),
}

/// A job's key, and the version that its claim gave it.
type AttemptId = (Name, u64);

struct Worker {
    flags: Work,
    client: Client,
    policy: Arc<Policy>,
    events: Sender<Event>,
    running: HashMap<AttemptId, SignalSender>,
    is_claiming: bool,
    /// When the first claim was sent that had no job running beside it.
    idle_since: Option<Instant>,
    outage: Outage,
    /// What ended the work, unless that was a signal or `--idle`.
    failure: Option<Failure>,
}

impl Work {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::prefix(Some(&self.prefix), settings);
        // A misspelt command would otherwise use up the attempts of every job.
        supervise::require_program(&self.command[0])?;
        let (events, inbox) = mpsc::channel();
        let from_signals = events.clone();
        supervise::catch_signals(move |signal| drop(from_signals.send(Event::Signal(signal))))?;
        let policy = Arc::new(Policy {
            command: self.command.clone(),
            hold: self.hold.get(),
            backoff: self.backoff.min(crate::wire::MAX_TTL),
            max_attempts: self.dead_letters.max_attempts,
            json: settings.json,
            is_stopping: false.into(),
        });
        let (running, is_claiming, idle_since, outage, failure) = Default::default();
        Worker {
            flags: self,
            client,
            policy,
            events,
            running,
            is_claiming,
            idle_since,
            outage,
            failure,
        }
        .run(&inbox)
    }
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Event>) -> Result {
        loop {
            let (is_stopping, free_slots) =
                (self.policy.is_stopping(), self.flags.jobs - self.running.len() as u64);
            if !is_stopping && !self.is_claiming && free_slots > 0 {
                self.claim(free_slots);
            }
            let event = match (is_stopping && self.running.is_empty(), self.is_claiming) {
                (false, _) => inbox.recv().ok(),
                (true, true) => inbox.recv_timeout(2 * POLL).ok(),
                (true, false) => None,
            };
            match event {
                Some(Event::Signal(signal)) => self.on_signal(signal),
                Some(Event::Claimed(sent, answer)) => self.on_answer(sent, answer),
                Some(Event::Ended(id, ended)) => {
                    self.running.remove(&id);
                    ended.unwrap_or_else(|failure| self.fail(failure));
                }
                None => return self.failure.map_or(Ok(()), Err),
            }
        }
    }

    fn claim(&mut self, limit: u64) {
        self.is_claiming = true;
        if self.running.is_empty() {
            self.idle_since.get_or_insert_with(Instant::now);
        }
        let wait = Some(self.idle_time_left().min(POLL)).filter(|wait| !wait.is_zero());
        let options = ClaimOptions::default().hold(self.policy.hold).limit(limit).wait(wait);
        let (client, events) = (self.client.clone(), self.events.clone());
        let (prefix, dead_letters) = (self.flags.prefix.clone(), self.flags.dead_letters.clone());
        thread::spawn(move || {
            let sent = Moment::now();
            events.send(Event::Claimed(sent, dead_letters.claim(&client, &prefix, options))).ok()
        });
    }

    fn idle_time_left(&self) -> Duration {
        let idle = self.flags.idle.zip(self.idle_since);
        idle.map_or(Duration::MAX, |(limit, since)| limit.saturating_sub(since.elapsed()))
    }

    fn on_answer(&mut self, sent: Moment, answer: Result<Option<Vec<KeyInfo>>, Error>) {
        self.is_claiming = false;
        match answer {
            Ok(Some(jobs)) if jobs.is_empty() => {
                self.outage.end();
                if self.idle_time_left().is_zero() {
                    self.policy.stop();
                }
                return;
            }
            Ok(jobs) => {
                self.outage.end();
                jobs.into_iter().flatten().for_each(|job| self.start(job, sent));
            }
            Err(error) if self.outage.explains(&error) => self.outage.pause(&error),
            Err(error) => self.fail(error.into()),
        }
        self.idle_since = None;
    }

    fn start(&mut self, job: KeyInfo, claimed: Moment) {
        let (id, supervisor) = ((job.name(), job.version), Supervisor::new());
        self.running.insert(id.clone(), supervisor.signal_sender());
        let attempt = Attempt::new(self.client.clone(), self.policy.clone(), job);
        let events = self.events.clone();
        thread::spawn(move || events.send(Event::Ended(id, attempt.run(supervisor, claimed))).ok());
    }

    fn on_signal(&mut self, signal: Signal) {
        if !supervise::ends_a_job(signal) || self.policy.is_stopping() {
            return self.running.values().for_each(|supervisor| supervisor.send(signal));
        }
        self.policy.stop();
        if !self.running.is_empty() {
            output::note("finishing the jobs that are running; signal again to stop them");
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.policy.stop();
        self.failure.get_or_insert(failure);
    }
}
