//! Keeping the command and the lock alive together, and stopping the command first.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use kvctl::Error;
use kvctl::wire::ProblemKind;
use nix::sys::signal::Signal::{self, *};

use super::job::{Job, ends_a_job};
use super::lease::{Grant, Lease, Moment};
use crate::failure::{Failure, Result};
use crate::signals;

/// How often the clocks are read.
const TICK: Duration = Duration::from_millis(20);

/// How long the children of a command that a signal ended get to follow it.
const STRAGGLERS: Duration = Duration::from_secs(5);

const FORWARDED: [Signal; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH];

/// These would suspend kvctl and its renewals, and leave the command running.
const SWALLOWED: [Signal; 2] = [SIGTSTP, SIGTTIN];

enum Event {
    Signal(Signal),
    Renewal(Result<Moment, Error>),
}

/// Runs `command` to its end. When this returns, it is safe to release the lock.
pub(super) fn run(command: &[OsString], lease: &Lease, grant: Grant) -> Result<ExitCode> {
    if grant.since.elapsed() >= lease.ttl() / 2 {
        return Err(Failure::unfinished(
            "the server is too slow for this --ttl; pass a longer one",
        ));
    }
    let (events, inbox) = mpsc::channel();
    let from_signals = events.clone();
    signals::handle(FORWARDED.into_iter().chain(SWALLOWED).chain([SIGCHLD]), move |signal| {
        // Nobody listens once the command has ended.
        let _ = from_signals.send(Event::Signal(signal));
    })?;
    let mut job = Job::start(command, grant.fencing_token)?;
    let renewed = lease.clone();
    thread::spawn(move || renew(&renewed, grant.since, &events));
    watch_over(&mut job, &inbox, lease.ttl(), grant.since).inspect_err(|_| job.signal(SIGKILL))
}

fn renew(lease: &Lease, mut since: Moment, events: &Sender<Event>) {
    loop {
        thread::sleep((lease.ttl() / 4).saturating_sub(since.elapsed()).max(5 * TICK));
        let renewal = lease.renew();
        since = *renewal.as_ref().unwrap_or(&since);
        if events.send(Event::Renewal(renewal)).is_err() {
            return;
        }
    }
}

fn watch_over(
    job: &mut Job,
    inbox: &Receiver<Event>,
    ttl: Duration,
    mut since: Moment,
) -> Result<ExitCode> {
    let mut trouble: Option<Error> = None;
    let mut stopping: Option<(Instant, String)> = None;
    let mut ended: Option<(Instant, u8)> = None;
    let mut interrupted = false;
    let code = loop {
        match inbox.recv_timeout(TICK) {
            Ok(Event::Signal(signal)) if FORWARDED.contains(&signal) => {
                interrupted |= ends_a_job(signal);
                job.signal(signal);
            }
            Ok(Event::Renewal(Ok(renewed))) => (since, trouble) = (renewed, None),
            Ok(Event::Renewal(Err(error))) => trouble = Some(error),
            _ => {}
        }
        if ended.is_none() {
            ended = job.poll()?.map(|code| (Instant::now(), code));
        }
        if let Some((at, code)) = ended {
            // What a command leaves running when it ends of its own accord is its own business.
            if !(interrupted || stopping.is_some()) || !job.lingers() {
                break code;
            }
            if at.elapsed() > STRAGGLERS {
                job.signal(SIGKILL);
                break code;
            }
        }
        let age = since.elapsed();
        let taken = trouble.as_ref().is_some_and(|error| error.is(ProblemKind::ConditionFailed));
        if stopping.is_none() && (taken || age >= ttl * 2 / 3) {
            job.signal(SIGTERM);
            let reason = match &trouble {
                _ if taken => "the lock has been deleted or taken over".to_owned(),
                Some(error) => format!("the lock could not be renewed ({error})"),
                None => "the lock could not be renewed in time".to_owned(),
            };
            stopping = Some((Instant::now(), reason));
        }
        // Nothing is printed until the command is gone, since printing can block.
        if age >= ttl * 9 / 10 || stopping.as_ref().is_some_and(|(at, _)| at.elapsed() > ttl / 4) {
            job.signal(SIGKILL);
            if let Some((_, code)) = ended {
                break code;
            }
        }
    };
    match stopping {
        Some((_, reason)) => {
            Err(Failure::unfinished(format!("{reason}, so the command was stopped")))
        }
        None => Ok(ExitCode::from(code)),
    }
}
