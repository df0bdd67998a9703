//! The simulated bucket, and one process's link to it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::world::{EPOCH, World};
use crate::archive::bucket::{Bucket, Pending};
use crate::archive::clock::{Clock, Now};
use crate::archive::error::{Error, Result};
use crate::archive::object::{self, Header, Kind};
use crate::archive::owner::Owner;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Get,
    Create,
    Put,
    Delete,
    List,
}

/// What can befall a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Refused,
    LostAnswer,
    /// It fails, and takes effect some time later.
    Late,
    /// A create is told that the name is taken, and then finds nothing there.
    Conflict,
    DeathBefore,
    DeathAfter,
}

#[derive(Default)]
pub(super) struct Objects {
    /// Each with a number that tells the order of creation, which unlike names is the same each run.
    pub(super) by_name: BTreeMap<String, (u64, Bytes)>,
    created: u64,
    /// The hash of the first object that had each number.
    winners: HashMap<u64, String>,
    pub(super) deleted: u64,
    /// Whether a snapshot has ever been deleted that the chain had yet to give up.
    pub(super) has_deleted_ahead: bool,
    /// When each snapshot's folder got its first part.
    pub(super) begun_at: HashMap<String, Duration>,
    /// Faults of the bucket itself, or of the protocol, that tests plant.
    pub(super) ignores_conditions: bool,
    pub(super) loses_fences: bool,
}

impl Objects {
    pub(super) fn bytes(&self) -> usize {
        self.by_name.values().map(|(_, bytes)| bytes.len()).sum()
    }

    pub(super) fn put(&mut self, name: &str, bytes: Bytes) {
        self.created += 1;
        self.by_name.insert(name.to_owned(), (self.created, bytes));
    }

    fn create(&mut self, name: &str, bytes: Bytes) -> bool {
        if self.by_name.contains_key(name) && !self.ignores_conditions {
            return false;
        }
        if let Some(Header { number, kind, hash, .. }) = header(name, &bytes) {
            let winner = self.winners.entry(number).or_insert(hash.clone());
            // A taker cannot know before it tries, and must find out afterwards.
            assert!(*winner == hash || kind == Kind::Fence, "number {number} was won twice");
        }
        self.put(name, bytes);
        true
    }

    fn delete(&mut self, name: &str) {
        let head = self.by_name.iter().rev().find_map(|(name, (_, bytes))| header(name, bytes));
        self.has_deleted_ahead |= head.is_some_and(|it| name.starts_with(&it.oldest.folder()));
        self.deleted += u64::from(self.by_name.remove(name).is_some());
        if self.loses_fences && name.starts_with(object::FOLDER) {
            self.by_name.retain(|it, _| !it.starts_with(object::FOLDER) || it.as_str() > name);
        }
    }

    /// What follows `folder/` in each name, in an order that is neither by name nor by age.
    fn under(&self, folder: &str) -> Vec<String> {
        let folder = format!("{folder}/");
        let rest = |(name, (order, _)): (&String, &(u64, _))| {
            Some((order.reverse_bits(), name.strip_prefix(&folder)?.to_owned()))
        };
        self.by_name.iter().filter_map(rest).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

fn header(name: &str, bytes: &[u8]) -> Option<Header> {
    let number = name.strip_prefix("log/")?.parse().ok()?;
    Some(Header::decode(number, bytes).ok()?.0)
}

pub(super) struct Link {
    pub(super) world: Weak<World>,
    /// Whether its requests meet faults and pauses. An auditor's do not.
    pub(super) is_exposed: bool,
    pub(super) owner: OnceLock<Weak<Owner>>,
    pub(super) is_dead: AtomicBool,
    /// Its requests are refused until then.
    pub(super) cut_off_until: Mutex<Duration>,
    /// How far its time of day is ahead.
    pub(super) skew_ms: AtomicI64,
}

impl Link {
    pub(super) fn kill(&self) {
        self.is_dead.store(true, Relaxed);
        self.owner.get().and_then(Weak::upgrade).inspect(|owner| owner.stop());
    }

    fn world(&self) -> Arc<World> {
        self.world.upgrade().expect("the world outlives its processes")
    }

    fn request<T: Default + 'static>(
        &self,
        (verb, name, bytes): (Verb, &str, usize),
        effect: impl FnOnce(&mut Objects, &str) -> T + Send + 'static,
    ) -> Result<T> {
        let (world, name) = (self.world(), name.to_owned());
        let failure = |what| Err(Error::Storage(format!("simulated: {what}")));
        if !self.is_exposed {
            return Ok(effect(&mut world.objects.lock(), &name));
        }
        let fault = world.before_request(verb, &name);
        match fault {
            _ if self.is_dead.load(Relaxed) => return Err(Error::Refused("dead".to_owned())),
            _ if world.now() < *self.cut_off_until.lock() => return failure("cut off"),
            _ if !world.has_room_for(bytes) => return failure("full"),
            Some(Fault::DeathBefore) => {
                self.kill();
                return failure("dead");
            }
            Some(Fault::Conflict) if verb == Verb::Create => return Ok(T::default()),
            Some(Fault::Refused | Fault::Conflict) => return failure("refused"),
            Some(Fault::Late) => {
                world.late.lock().push(Box::new(move |objects| drop(effect(objects, &name))));
                return failure("no answer");
            }
            Some(Fault::DeathAfter) => self.kill(),
            Some(Fault::LostAnswer) | None => {}
        }
        let answer = effect(&mut world.objects.lock(), &name);
        world.perhaps_pause();
        if fault.is_some() || self.is_dead.load(Relaxed) {
            failure("no answer")
        } else {
            Ok(answer)
        }
    }
}

fn answered<T: 'static>(answer: Result<T>) -> Pending<T> {
    Box::new(|| answer)
}

impl Bucket for Link {
    fn url(&self) -> &str {
        "simulated"
    }

    fn get(&self, name: &str, range: Range<u64>) -> Pending<Option<Bytes>> {
        answered(self.request((Verb::Get, name, 0), move |objects, name| {
            let (_, bytes) = objects.by_name.get(name)?;
            let clamp = |offset| bytes.len().min(offset as usize);
            Some(bytes.slice(clamp(range.start)..clamp(range.end)))
        }))
    }

    fn create(&self, name: &str, chunks: Vec<Bytes>) -> Pending<bool> {
        let bytes = chunks.iter().map(Bytes::len).sum();
        let create =
            move |objects: &mut Objects, name: &str| objects.create(name, chunks.concat().into());
        answered(self.request((Verb::Create, name, bytes), create))
    }

    fn put(&self, name: &str, chunks: Vec<Bytes>) -> Pending<()> {
        let (world, bytes) = (self.world(), chunks.iter().map(Bytes::len).sum());
        if let Some((folder, _)) = name.rsplit_once('/') {
            world.objects.lock().begun_at.entry(folder.to_owned()).or_insert(world.now());
        }
        let put =
            move |objects: &mut Objects, name: &str| objects.put(name, chunks.concat().into());
        answered(self.request((Verb::Put, name, bytes), put))
    }

    fn delete(&self, name: &str) -> Pending<()> {
        answered(self.request((Verb::Delete, name, 0), Objects::delete))
    }

    fn list(&self, folder: &str, between: Range<String>) -> Result<Vec<String>> {
        let mut names = self.request((Verb::List, folder, 0), |objects, it| objects.under(it))?;
        names.retain(|name| between.start < *name && *name < between.end);
        Ok(names)
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let names = self.request((Verb::List, folder, 0), |objects, it| objects.under(it))?;
        let mut folders = Vec::new();
        for (folder, _) in names.iter().filter_map(|it| it.split_once('/')) {
            folders.extend((!folders.iter().any(|it| it == folder)).then(|| folder.to_owned()));
        }
        Ok(folders)
    }
}

impl Clock for Link {
    fn now(&self) -> Now {
        let steady = self.world().now();
        let wall_ms = (EPOCH + steady).as_millis() as u64;
        Now { steady, wall_ms: wall_ms.saturating_add_signed(self.skew_ms.load(Relaxed)) }
    }

    fn sleep(&self, time: Duration) {
        let world = self.world();
        let end = world.now() + time;
        world.perhaps_pause();
        world.chance.get().inspect(|chance| chance.run_others_until(&world, end));
        world.pass_time(end.saturating_sub(world.now()));
    }
}
