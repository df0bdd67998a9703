//! A server that follows the archive until it may take over: a standby, or one with `--archive-restore`.
//! It takes over by writing a *fence*, the object that makes it the owner. This is when it tries:
//!
//! | the situation | as a standby | with `--archive-restore` |
//! |---|---|---|
//! | The owner has released the archive. | At once, unless it did so for another server. | At once. |
//! | The owner was this directory's last process. | At once. | |
//! | The owner is silent. | After `--failover-after`. | Soon after asking it to hand over. |
//!
//! This file decides only when to try. A wrong guess does no harm, because only one fence can win, and
//! the winner waits until the old owner must have stopped answering. If a fence's upload has an unknown
//! outcome, the successor goes on following, and finds the fence in the chain if it was stored.

use std::sync::Arc;
use std::time::Duration;

use super::candidate::{ANSWER_WITHIN, Candidate, start_up};
use super::follower::{Follower, Progress};
use super::messages::{BEAT_EVERY, Heartbeat, REPORT_EVERY, Report, Request, Want, machine_name};
use super::silence::{LOOK_EVERY, Silence};
use super::start::{another_store, gone_on_without};
use super::{Open, Owner};
use crate::archive::bucket::NEW;
use crate::archive::error::{Error, Result};
use crate::archive::object::{Body, Header};
use crate::shipping::Takeover;
use crate::wire::StandbyStatus;
use crate::{Health, Store};

/// A restore that met damage, or found no room, is too much work to repeat at each look.
const RESTORE_AGAIN_AFTER: Duration = Duration::from_secs(10);

pub(in crate::archive) struct Successor<'a> {
    candidate: Arc<Candidate>,
    open: Open<'a>,
    follower: Option<Follower>,
    /// Set when the directory cannot follow, until it has been restored.
    is_lost: bool,
    /// Set from a restore until the follower reaches the chain's end. If it needs another restore
    /// before then, that one leaves out the history, so that it can catch up.
    is_catching_up: bool,
    /// Whether the log has said what this follower holds, which it does at the chain's end.
    is_announced: bool,
    /// What was wrong with the newest snapshot.
    damage: Option<Error>,
    /// The owner when this process first looked.
    first_owner: Option<String>,
    heartbeat: Option<Heartbeat>,
    silence: Silence,
    caught_up_at: Duration,
    /// When this server last wrote a report or a request, and how many reports it has written.
    wrote_at: Option<Duration>,
    written: u64,
    error: Option<String>,
    problem: Option<String>,
}

pub(in crate::archive) enum Step {
    /// Take the next step after this long.
    After(Duration),
    Owns(Box<Store>, Arc<Owner>),
}

/// How a server that is not yet the owner is doing.
#[derive(Debug, Clone, Default)]
pub struct Following {
    pub status: StandbyStatus,
    pub keys: u64,
    /// The name of the owner's machine.
    pub owner: Option<String>,
}

impl<'a> Successor<'a> {
    pub(super) fn new(candidate: Arc<Candidate>, open: Open<'a>) -> Self {
        Self {
            caught_up_at: candidate.clock.now().steady,
            candidate,
            open,
            follower: None,
            is_lost: false,
            is_catching_up: false,
            is_announced: false,
            damage: None,
            first_owner: None,
            heartbeat: None,
            silence: Silence::default(),
            wrote_at: None,
            written: 0,
            error: None,
            problem: None,
        }
    }

    /// Takes one step. A standby returns an error only if it needs an operator. It reports any other
    /// error as its problem, and tries again.
    pub(in crate::archive) fn step(&mut self) -> Result<Step> {
        let stepped = self.try_step();
        if self.candidate.settings.failover_after.is_none() {
            return stepped;
        }
        self.error = stepped.as_ref().err().map(Error::to_string);
        let step = match stepped {
            Ok(owns @ Step::Owns(..)) => return Ok(owns),
            Ok(step) => step,
            Err(error) => Step::After(self.pause_after(error)?),
        };
        if let Err(error) = self.report() {
            self.error.get_or_insert(error.to_string());
            self.pause_after(error)?;
        }
        let problem = self.find_problem();
        match (&self.problem, &problem) {
            (None, Some(problem)) => tracing::warn!(problem, "this standby is not ready"),
            (Some(_), None) => tracing::info!("this standby is ready"),
            _ => {}
        }
        self.problem = problem;
        Ok(step)
    }

    pub(in crate::archive) fn following(&self) -> Following {
        let stats = self.follower.as_ref().map(|follower| follower.reader.stats());
        let (version, keys) = stats.map_or((0, 0), |it| (it.version.get(), it.keys));
        let lag_ms = (self.now() - self.caught_up_at).as_millis() as u64;
        let status =
            StandbyStatus { name: machine_name(), version, lag_ms, problem: self.find_problem() };
        Following { status, keys, owner: self.heartbeat.as_ref().map(|it| it.machine.clone()) }
    }

    fn pause_after(&mut self, error: Error) -> Result<Duration> {
        self.silence.note_outage();
        match error {
            Error::Storage(_) | Error::Empty(_) => Ok(LOOK_EVERY),
            Error::Refused(_) | Error::UnknownFormat(_) if self.follower.is_some() => {
                Ok(LOOK_EVERY)
            }
            Error::Store(ref cause) if cause.is_disk_full() => Ok(RESTORE_AGAIN_AFTER),
            Error::Missing(_) | Error::Damaged { .. } => Ok(RESTORE_AGAIN_AFTER),
            error => Err(error),
        }
    }

    fn try_step(&mut self) -> Result<Step> {
        let (candidate, began) = (self.candidate.clone(), self.now());
        let Some(follower) = &mut self.follower else { return self.prepare() };
        self.heartbeat = Heartbeat::read(&*candidate.chain.bucket)()?;
        match follower.step(&candidate.chain)? {
            Progress::Behind => return Ok(Step::After(Duration::ZERO)),
            Progress::Lost => return self.give_up_directory(),
            Progress::AtEnd => {}
        }
        if !std::mem::replace(&mut self.is_announced, true) {
            let (archive, held) = (candidate.chain.bucket.url(), follower.reader.stats());
            let (version, keys) = (held.version.get(), held.keys);
            tracing::info!(archive, version, keys, "following the archive");
        }
        let (last, is_level) =
            (follower.last.clone().expect("it read the head"), follower.is_level());
        if self.heartbeat.as_ref().is_some_and(|it| it.number > last.number)
            && self.look_for_later(&last)?
        {
            return Ok(Step::After(Duration::ZERO));
        }
        (self.caught_up_at, self.is_catching_up) = (began, false);
        let state = candidate.state().filter(|state| state.store == last.store).unwrap_or_default();
        let was_ours = state.was_owner_of(&last);
        if last.owner == candidate.name {
            if candidate.settle(&last)? {
                return self.serve(last);
            }
            self.look_for_later(&last)?;
            return Ok(Step::After(Duration::ZERO));
        }
        if is_level && !was_ours && !state.is_replica() {
            candidate.note_replica(&last.store)?;
        }
        let count = self.heartbeat.as_ref().filter(|it| it.owner == last.owner).map(|it| it.count);
        self.silence.note((last.number, count), self.now());
        let is_in_place = was_ours && candidate.state_file()?.restarts_in_place(&last);
        let is_due = match candidate.settings.failover_after {
            Some(_) if is_in_place => true,
            Some(_) if was_ours && !last.has_heartbeat => self.is_not_a_copy(&last)?,
            Some(after) => self.owner_is_gone(&last, after)?,
            None => self.owner_has_left(&last)?,
        };
        if !is_due {
            return Ok(Step::After(LOOK_EVERY.saturating_sub(self.now() - began)));
        }
        if !self.look_for_later(&last)? {
            let has_every_write = is_in_place || (was_ours && last.is_released);
            self.fence(&last, is_level && !has_every_write)?;
        }
        Ok(Step::After(Duration::ZERO))
    }

    /// Opens the directory as a follower, after restoring it if need be.
    fn prepare(&mut self) -> Result<Step> {
        let candidate = self.candidate.clone();
        let is_empty = candidate.holds_no_store()?;
        let Some(head) = candidate.chain.find_head()? else { return self.begin_archive(is_empty) };
        self.first_owner.get_or_insert_with(|| head.owner.clone());
        if is_empty || self.is_lost {
            self.damage = candidate.restore(&head, !self.is_catching_up)?;
            (self.is_lost, self.is_catching_up) = (false, true);
            // The chain has moved on meanwhile.
            return Ok(Step::After(Duration::ZERO));
        }
        let store = (self.open)()?;
        let reader = store.reader();
        if reader.mark().is_some_and(|mark| mark.store.to_string() == head.store) {
            let chain = candidate.chain.with(candidate.patience());
            self.follower = Some(Follower::new(&chain, &head, store)?);
            self.is_announced = false;
        } else if reader.version().get() == 0 {
            // Another server was quicker to begin the archive.
            self.is_lost = true;
        } else {
            return Err(another_store(&candidate));
        }
        Ok(Step::After(Duration::ZERO))
    }

    fn begin_archive(&mut self, is_empty: bool) -> Result<Step> {
        let (candidate, bucket) = (self.candidate.clone(), &self.candidate.chain.bucket);
        if is_empty && bucket.get(NEW, 0..1)()?.is_none() {
            return match candidate.chain.find_head()? {
                Some(_) => Ok(Step::After(Duration::ZERO)),
                None => Err(unmarked(bucket.url())),
            };
        }
        match Owner::resume(candidate, (self.open)()?) {
            Ok((store, owner)) => Ok(Step::Owns(Box::new(store), owner)),
            // This directory was fenced, and the archive has been emptied since.
            Err(error @ Error::NotOwner(_))
                if matches!(self.candidate.chain.find_head(), Ok(None)) =>
            {
                Err(error)
            }
            Err(error) => self.start_over(error),
        }
    }

    /// Goes on after `error` kept it from serving. Its fence may be in the chain, so it takes a new
    /// name. A standby that another has overtaken follows that one.
    fn start_over(&mut self, error: Error) -> Result<Step> {
        let Candidate { chain, clock, settings, .. } = &*self.candidate;
        self.candidate = Arc::new(Candidate::new(chain.clone(), clock.clone(), settings.clone())?);
        let is_standby = self.candidate.settings.failover_after.is_some();
        self.first_owner = None;
        match error {
            Error::NotOwner(_) if is_standby => Ok(Step::After(Duration::ZERO)),
            error => Err(error),
        }
    }

    fn give_up_directory(&mut self) -> Result<Step> {
        let reader = self.follower.take().expect("it was following").reader;
        let may_replace = self.candidate.state().is_some_and(|state| state.is_replaceable);
        if !may_replace && reader.version().get() > 0 {
            return Err(gone_on_without(&self.candidate));
        }
        tracing::info!(
            "the data directory cannot follow the archive, and will be restored from it"
        );
        self.is_lost = true;
        Ok(Step::After(if self.is_catching_up { LOOK_EVERY } else { Duration::ZERO }))
    }

    /// Whether a standby may take over from the owner of `last`.
    fn owner_is_gone(&mut self, last: &Header, failover_after: Duration) -> Result<bool> {
        if last.is_released {
            let request = Request::read(&*self.candidate.chain.bucket)?;
            let is_for_another =
                request.is_some_and(|it| it.owner == last.owner && it.want == Want::Handover);
            return Ok(!is_for_another || self.silence.has_lasted(failover_after));
        }
        let has_begun = self.heartbeat.as_ref().is_some_and(|it| it.owner == last.owner);
        let start_up = if has_begun { Duration::ZERO } else { start_up(last) };
        let is_silent = self.silence.has_lasted(failover_after + start_up);
        if is_silent && !last.has_heartbeat {
            self.look_for_later(last)?;
            self.silence.restart();
        }
        Ok(is_silent && last.has_heartbeat)
    }

    /// Tells the owner's own directory from a copy of it, when the owner writes no heartbeat. It asks
    /// the owner for a sign of life: an answer means that this is a copy.
    fn is_not_a_copy(&mut self, last: &Header) -> Result<bool> {
        match !last.is_released && self.candidate.gets_answer(last)? {
            true => self.candidate.note_replica(&last.store).map(|()| false),
            false => Ok(true),
        }
    }

    /// Asks the owner of `last` to hand over, and says whether it has, or does not answer.
    fn owner_has_left(&mut self, last: &Header) -> Result<bool> {
        if self.first_owner.as_ref() != Some(&last.owner) {
            return Err(self.candidate.contested());
        }
        if last.is_released {
            return Ok(true);
        }
        if self.wrote_at.is_none_or(|at| at + BEAT_EVERY <= self.now()) {
            match self.candidate.ask(last, Want::Handover) {
                // Some services take only one write a second to a name.
                Err(_) if self.wrote_at.is_some() => {}
                asked => asked.inspect_err(|_| self.candidate.free_room(last))?,
            }
            if self.wrote_at.replace(self.now()).is_none() {
                self.silence.restart();
            }
        }
        // An owner that waits for the archive loses nothing to a fence.
        let patience = if last.window_ms > 0 { ANSWER_WITHIN / 2 } else { ANSWER_WITHIN };
        Ok(self.silence.has_lasted(patience) || last.is_from_old_release())
    }

    /// Lists the archive, and says whether it has objects after `last`. A missing next object does not
    /// prove that the chain ends, since retention may have deleted it.
    fn look_for_later(&mut self, last: &Header) -> Result<bool> {
        let later = self.candidate.chain.numbers(last.number + 1..u64::MAX)?.into_iter().max();
        let follower = self.follower.as_mut().expect("it is following");
        Ok(later.inspect(|number| follower.note_reached(*number)).is_some())
    }

    /// Tries to write the fence after `last`. With `jumps`, it also moves the version far ahead. That
    /// is needed unless this store has every write that the last owner made.
    fn fence(&mut self, last: &Header, jumps: bool) -> Result<()> {
        let mark = self.follower.as_ref().and_then(|it| it.reader.mark()).expect("it has followed");
        let jump = Takeover::after(mark, self.candidate.clock.now().wall_ms)?;
        let body = if jumps { Body::of(jump.frame()) } else { Body::default() };
        self.candidate.fence(last, body).map(drop)
    }

    fn serve(&mut self, fence: Header) -> Result<Step> {
        let store = self.follower.take().expect("it was following").store;
        let (store, owner) = match Owner::take_over(self.candidate.clone(), store, fence) {
            Err(error) => return self.start_over(error),
            Ok(owned) => owned,
        };
        if let Some(cause) = self.damage.take() {
            tracing::warn!(%cause, "restored from an older snapshot; a new one will follow");
            owner.replace_snapshot();
        }
        Ok(Step::Owns(Box::new(store), owner))
    }

    /// Writes this standby's report, if one is due. It reports more often while the owner is silent,
    /// to learn whether the bucket takes writes.
    fn report(&mut self) -> Result<()> {
        let is_silent = self.silence.has_lasted(BEAT_EVERY + LOOK_EVERY);
        let every = if is_silent || self.problem.is_some() { BEAT_EVERY } else { REPORT_EVERY };
        let last = self.follower.as_ref().and_then(|follower| follower.last.as_ref());
        let Some(last) = last.filter(|it| it.owner != self.candidate.name) else { return Ok(()) };
        let every = if last.has_heartbeat { every } else { REPORT_EVERY };
        if self.wrote_at.is_some_and(|at| self.now() < at + every) {
            return Ok(());
        }
        let report = Report { status: self.following().status, count: self.written };
        let Candidate { chain, name, .. } = &*self.candidate;
        let written = self.candidate.probe().and_then(|()| report.write(&*chain.bucket, name));
        if written.is_err() {
            self.candidate.free_room(last);
        }
        written?;
        (self.wrote_at, self.written) = (Some(self.now()), self.written + 1);
        Ok(())
    }

    fn find_problem(&self) -> Option<String> {
        let Some(follower) = self.follower.as_ref().filter(|_| self.error.is_none()) else {
            return self.error.clone();
        };
        let heartbeat = self.heartbeat.as_ref();
        if follower.last.as_ref().is_some_and(|it| !it.has_heartbeat && !it.is_released) {
            Some("the owner runs without --standby, so nobody takes over if it fails".to_owned())
        } else if let Err(error) = self.candidate.require_memory(heartbeat) {
            Some(error.to_string())
        } else if follower.reader.stats().health == Health::DiskFull
            && heartbeat.is_some_and(|it| !it.is_disk_full)
        {
            Some("this standby's disk is too small for the store; give it a larger one".to_owned())
        } else {
            self.differing_flag()
        }
    }

    fn differing_flag(&self) -> Option<String> {
        let theirs = &self.heartbeat.as_ref()?.flags;
        self.candidate.settings.flags.iter().find_map(|(name, ours)| {
            let theirs = theirs.get(name).filter(|theirs| *theirs != ours)?;
            Some(format!("--{name} is {ours} here and {theirs} on the owner; give both the same"))
        })
    }

    fn now(&self) -> Duration {
        self.candidate.clock.now().steady
    }
}

pub(super) fn unmarked(url: &str) -> Error {
    Error::NotOwner(format!(
        "{url} holds no archive, so there is nothing to restore; see to its volume or its address, \
         or to begin a new store run: kvctl archive init {url}"
    ))
}
