//! Running a command for only as long as kvctl holds something that lapses: a lock, or a claim.
//!
//! The time to live is counted from when the last successful renewal was *sent*, which is no later
//! than the server's own count began:
//!
//! | share of the time to live | what happens |
//! |---|---|
//! | 1/4 | the next renewal is sent, and repeated until one succeeds |
//! | 2/3 | the command gets SIGTERM |
//! | 9/10 | the command gets SIGKILL |
//!
//! Renewals run on a thread of their own, since a request can hang. The [`Supervisor`] only reads
//! clocks and events, so it meets its deadlines whatever the network does. Two processes share the
//! work, so that the command never runs on if one of them is killed:
//!
//! ```text
//! kvctl                 this module keeps the table above
//! └─ watchdog           `watchdog` passes signals on, and kills the job if kvctl dies
//!    └─ the command     `job`: it leads a process group, and may have `descendants` outside it
//! ```

mod descendants;
mod job;
mod terminal;
mod watchdog;

use std::ffi::OsString;
use std::fs::File;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use crate::Error;
use crate::wire::Ttl;
use rustix::process::{Pid, Signal};

use crate::cli::failure::Result;
use crate::cli::signals;
pub(crate) use job::{ends_a_job, require_program};
use watchdog::{FORWARDED, SWALLOWED, TICK, Watchdog};

/// A moment on two clocks: one cannot be set back, and the other goes on while the machine sleeps.
#[derive(Clone, Copy)]
pub(crate) struct Moment(Instant, SystemTime);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub(crate) fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }

    /// How long until the next renewal is due, if the last one was sent at this moment.
    pub(crate) fn until_renewal(self, ttl: Duration) -> Duration {
        (ttl / 4).saturating_sub(self.elapsed())
    }
}

/// The command to run.
pub(crate) struct Task<'a> {
    pub(crate) command: &'a [OsString],
    pub(crate) variables: &'a [(&'a str, String)],
    /// Its standard input, if that is not kvctl's own.
    pub(crate) input: Option<File>,
    /// Whether a failure to start it is reported as JSON.
    pub(crate) json: bool,
}

/// What kvctl holds for the command. It is kvctl's for `ttl` from the moment `since`.
pub(crate) struct Hold {
    /// What messages call it, such as "the lock".
    pub(crate) what: &'static str,
    pub(crate) ttl: Duration,
    pub(crate) since: Moment,
}

/// Why a hold was not renewed.
pub(crate) enum NotRenewed {
    /// It is no longer ours.
    Lost,
    /// It may still be.
    Failed(Error),
}

pub(crate) enum Ending {
    /// The command ended under its hold, with this exit code.
    Exited(u8),
    /// The hold was lost, so the command was stopped. The text says why.
    Stopped(String),
}

enum Event {
    Signal(Signal),
    Renewal(Result<Moment, NotRenewed>),
}

/// Runs one command.
pub(crate) struct Supervisor {
    events: Sender<Event>,
    inbox: Receiver<Event>,
}

/// Tells a supervisor of the signals from [`catch_signals`]. It forwards those meant for the command.
pub(crate) struct SignalSender(Sender<Event>);

impl SignalSender {
    pub(crate) fn send(&self, signal: Signal) {
        // Nobody listens once the command has ended.
        let _ = self.0.send(Event::Signal(signal));
    }
}

impl Supervisor {
    pub(crate) fn new() -> Self {
        let (events, inbox) = mpsc::channel();
        Self { events, inbox }
    }

    pub(crate) fn signal_sender(&self) -> SignalSender {
        SignalSender(self.events.clone())
    }

    /// Runs `task` to its end. When this returns, it is safe to give the hold up.
    ///
    /// `renew` is called again and again, with the moment of the last renewal. It waits until the next
    /// is due, makes one attempt, and gives the moment at which that was sent.
    pub(crate) fn run(
        self,
        task: Task,
        hold: Hold,
        mut renew: impl FnMut(Moment) -> Result<Moment, NotRenewed> + Send + 'static,
    ) -> Result<Ending> {
        let (Self { events, inbox }, mut since) = (self, hold.since);
        let mut watchdog = Watchdog::start(task)?;
        thread::spawn(move || {
            loop {
                let renewal = renew(since);
                since = *renewal.as_ref().unwrap_or(&since);
                let pause = if renewal.is_ok() { Duration::ZERO } else { 5 * TICK };
                if events.send(Event::Renewal(renewal)).is_err() {
                    return;
                }
                thread::sleep(pause);
            }
        });
        enforce(&mut watchdog, &inbox, hold)
    }
}

fn enforce(watchdog: &mut Watchdog, inbox: &Receiver<Event>, hold: Hold) -> Result<Ending> {
    let Hold { what, ttl, mut since } = hold;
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
                Some(NotRenewed::Lost) => format!("{what} has been deleted or taken over"),
                Some(NotRenewed::Failed(error)) => format!("{what} could not be renewed ({error})"),
                None => format!("{what} could not be renewed in time"),
            };
            stopping = Some((Instant::now(), reason));
        }
        if age >= ttl * 9 / 10 || stopping.as_ref().is_some_and(|(at, _)| at.elapsed() > ttl / 4) {
            watchdog.kill_job();
        }
    };
    let Some((_, reason)) = stopping else { return Ok(Ending::Exited(code)) };
    Ok(Ending::Stopped(match watchdog.survivors().as_slice() {
        [] => format!("{reason}, so the command was stopped"),
        pids => format!("{reason}, and processes {pids:?} of the command ARE STILL RUNNING"),
    }))
}

/// Calls `handler` for each signal that a supervisor needs to hear of, or that would suspend it.
pub(crate) fn catch_signals(handler: impl FnMut(Signal) + Send + 'static) -> Result {
    signals::handle(FORWARDED.into_iter().chain(SWALLOWED).chain([Signal::CHILD]), handler)
}

/// Plays the part of a helper process, if a supervisor started this process as one.
pub(crate) fn run_if_helper() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    match arguments.next()?.to_str()? {
        watchdog::FLAG => watchdog::main(arguments),
        terminal::FLAG => terminal::main(arguments),
        _ => None,
    }
}

fn parse_pid(argument: OsString) -> Option<Pid> {
    Pid::from_raw(argument.to_str()?.parse().ok().filter(|&pid| pid > 0)?)
}

pub(crate) fn parse_ttl(text: &str) -> Result<Ttl, String> {
    match text.parse::<Ttl>() {
        Ok(ttl) if ttl.get() < Duration::from_secs(1) => {
            Err("under 1s leaves no time to renew it".to_owned())
        }
        ttl => ttl.map_err(|error| error.to_string()),
    }
}
