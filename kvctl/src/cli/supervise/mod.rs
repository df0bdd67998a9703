//! Keeping the command and the lease alive together, and stopping the command first.
//!
//! Renewals run on a thread of their own, since a request can hang. The main thread only reads
//! clocks and events, so it meets its deadlines whatever the network does.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::acquire::TOO_SLOW;
use super::key::{HeldLock, LockKey, Moment, NotRenewed};
use super::watchdog::{FORWARDED, SWALLOWED, TICK, Watchdog};
use crate::failure::{Failure, Result};
use crate::signals;

enum Event {
    Signal(Signal),
    Renewal(Result<Moment, NotRenewed>),
}

/// Runs `command` to its end. When this returns, it is safe to release the lock.
pub(super) fn run(
    command: &[OsString],
    key: &LockKey,
    held: HeldLock,
    json: bool,
) -> Result<ExitCode> {
    if held.since.elapsed() >= key.ttl.get() / 2 {
        return Err(Failure::unfinished(TOO_SLOW));
    }
    let (events, inbox) = mpsc::channel();
    let from_signals = events.clone();
    let caught = FORWARDED.into_iter().chain(SWALLOWED).chain([Signal::CHILD]);
    signals::handle(caught, move |signal| {
        // Nobody listens once the command has ended.
        let _ = from_signals.send(Event::Signal(signal));
    })?;
    let mut watchdog = Watchdog::start(command, held.fencing_token, json)?;
    let kept = key.clone();
    thread::spawn(move || keep(&kept, held, &events));
    enforce_lease(&mut watchdog, &inbox, key.ttl.get(), held.since)
}

fn keep(key: &LockKey, mut held: HeldLock, events: &Sender<Event>) {
    loop {
        let renewal = key.keep(held);
        held.since = *renewal.as_ref().unwrap_or(&held.since);
        // After a success the watch resumes at once, so that no change goes unseen for long.
        let pause = if renewal.is_ok() { Duration::ZERO } else { 5 * TICK };
        if events.send(Event::Renewal(renewal)).is_err() {
            return;
        }
        thread::sleep(pause);
    }
}

fn enforce_lease(
    watchdog: &mut Watchdog,
    inbox: &Receiver<Event>,
    ttl: Duration,
    mut since: Moment,
) -> Result<ExitCode> {
    let mut renewal_error: Option<NotRenewed> = None;
    // When the command got SIGTERM, and why.
    let mut stopping: Option<(Instant, String)> = None;
    // Nothing is printed until the command is gone, since printing can block.
    let code = loop {
        match inbox.recv_timeout(TICK) {
            Ok(Event::Signal(signal)) if FORWARDED.contains(&signal) => watchdog.forward(signal),
            Ok(Event::Renewal(Ok(renewed))) => (since, renewal_error) = (renewed, None),
            Ok(Event::Renewal(Err(error))) => renewal_error = Some(error),
            _ => {}
        }
        if let Some(code) = watchdog.exit_code()? {
            break code;
        }
        let age = since.elapsed();
        let taken = matches!(renewal_error, Some(NotRenewed::Lost));
        if stopping.is_none() && (taken || age >= ttl * 2 / 3) {
            watchdog.forward(Signal::TERM);
            let reason = match &renewal_error {
                Some(NotRenewed::Lost) => "the lock has been deleted or taken over".to_owned(),
                Some(NotRenewed::Failed(error)) => {
                    format!("the lock could not be renewed ({error})")
                }
                None => "the lock could not be renewed in time".to_owned(),
            };
            stopping = Some((Instant::now(), reason));
        }
        if age >= ttl * 9 / 10 || stopping.as_ref().is_some_and(|(at, _)| at.elapsed() > ttl / 4) {
            watchdog.kill_job();
        }
    };
    let Some((_, reason)) = stopping else { return Ok(ExitCode::from(code)) };
    Err(Failure::unfinished(match watchdog.survivors().as_slice() {
        [] => format!("{reason}, so the command was stopped"),
        pids => format!("{reason}, and processes {pids:?} of the command ARE STILL RUNNING"),
    }))
}
