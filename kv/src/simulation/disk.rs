//! The second implementation of [`Disk`]: calls on a [`Machine`].

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::image::Image;
use super::machine::{Machine, Mishap, Purpose};
use crate::Error;
use crate::disk::{Directory, Disk, DiskFile, FileId};
use crate::format::FrameKind;

/// The bytes of each file, by name.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

type Hook = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub(crate) struct SimulatedDisk {
    machine: Arc<Mutex<Machine>>,
    hook: Arc<Mutex<Option<Hook>>>,
}

struct SimulatedFile {
    disk: SimulatedDisk,
    file: usize,
    /// What a sync would be for, given the last write.
    purpose: Mutex<Purpose>,
}

impl SimulatedDisk {
    pub(crate) fn new(seed: u64) -> Self {
        Self { machine: Arc::new(Mutex::new(Machine::new(seed))), hook: Arc::default() }
    }

    /// A disk on which these files are durable.
    pub(crate) fn holding(seed: u64, files: &Files) -> Self {
        let disk = Self::new(seed);
        let mut machine = disk.machine();
        for (file, (name, bytes)) in files.iter().enumerate() {
            machine.images.push(Image::durable(bytes.clone()));
            machine.names.insert(name.clone(), file);
        }
        machine.sync_names();
        machine.exists_durably = true;
        drop(machine);
        disk
    }

    pub(crate) fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock()
    }

    pub(crate) fn directory(&self) -> Result<Directory, Error> {
        Directory::open(Box::new(self.clone()), Path::new("data"))
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.machine().names.keys().cloned().collect()
    }

    pub(crate) fn files(&self) -> Files {
        let Machine { names, images, .. } = &*self.machine();
        names.iter().map(|(name, &file)| (name.clone(), images[file].cached.clone())).collect()
    }

    /// Rots a file under a running store.
    pub(crate) fn flip_a_bit(&self, name: &str, offset: usize) {
        let Machine { names, images, .. } = &mut *self.machine();
        images[names[name]].cached[offset] ^= 1;
    }

    /// Holds the sync of the next batch for as long as `hook` runs.
    pub(crate) fn during_next_sync(&self, hook: impl FnOnce() + Send + 'static) {
        *self.hook.lock() = Some(Box::new(hook));
    }

    /// A call that has all of its effect or none, whether it fails or not.
    fn call<T>(&self, effect: impl FnOnce(&mut Machine) -> io::Result<T>) -> io::Result<T> {
        let mut machine = self.machine();
        if machine.call(None)?.is_none() {
            return effect(&mut machine);
        }
        if machine.rng.bool() {
            effect(&mut machine)?;
        }
        Err(failure())
    }

    fn sync_for(
        &self,
        purpose: Purpose,
        succeed: impl FnOnce(&mut Machine),
        fail: impl FnOnce(&mut Machine),
    ) -> io::Result<()> {
        let mut machine = self.machine();
        let mishap = machine.call(Some(purpose))?;
        match mishap {
            None if machine.skipped != Some(purpose) => succeed(&mut machine),
            Some(Mishap::Error) => fail(&mut machine),
            _ => {}
        }
        mishap.map_or(Ok(()), |_| Err(failure()))
    }

    fn handle(&self, file: usize, purpose: Purpose) -> Box<dyn DiskFile> {
        Box::new(SimulatedFile { disk: self.clone(), file, purpose: Mutex::new(purpose) })
    }
}

fn failure() -> io::Error {
    io::Error::other("a simulated fault")
}

fn find(machine: &Machine, name: &str) -> io::Result<usize> {
    machine.names.get(name).copied().ok_or(ErrorKind::NotFound.into())
}

fn by_kind(name: &str, segment: Purpose, snapshot: Purpose) -> Purpose {
    if name.starts_with("log") { segment } else { snapshot }
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        self.call(|Machine { names, images, .. }| {
            let length = |file: usize| images[file].cached.len() as u64;
            Ok(names.iter().map(|(name, &file)| (name.clone(), length(file))).collect())
        })
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.call(|machine| {
            let file = machine.images.len();
            machine.images.push(Image::default());
            machine.change_names(vec![(name.into(), Some(file))]);
            Ok(self.handle(file, by_kind(name, Purpose::SegmentContent, Purpose::SnapshotContent)))
        })
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn DiskFile>> {
        self.call(|machine| Ok(self.handle(find(machine, name)?, Purpose::ErasedTail)))
    }

    fn identify(&self, name: &str) -> io::Result<FileId> {
        self.call(|machine| Ok(FileId(find(machine, name)? as u64)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.call(|machine| {
            let file = find(machine, from)?;
            machine.change_names(vec![(from.into(), None), (to.into(), Some(file))]);
            machine.directory_purpose = by_kind(to, Purpose::SegmentName, Purpose::SnapshotName);
            Ok(())
        })
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        self.call(|machine| {
            if machine.names.contains_key(to) {
                return Err(ErrorKind::AlreadyExists.into());
            }
            machine.change_names(vec![(to.into(), Some(find(machine, from)?))]);
            Ok(())
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.call(|machine| {
            find(machine, name)?;
            machine.change_names(vec![(name.into(), None)]);
            machine.directory_purpose = Purpose::Removal;
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let purpose = self.machine().directory_purpose;
        self.sync_for(purpose, Machine::sync_names, |_| {})
    }

    fn sync_parents(&self) -> io::Result<()> {
        self.sync_for(Purpose::Parents, |machine| machine.exists_durably = true, |_| {})
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.call(|machine| match machine.hides_free_bytes {
            true => Ok(u64::MAX),
            false => Ok(machine.capacity_bytes.saturating_sub(machine.used_bytes())),
        })
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.machine().rng.u64(..))
    }
}

impl DiskFile for SimulatedFile {
    fn length(&self) -> io::Result<u64> {
        self.disk.call(|machine| Ok(machine.images[self.file].cached.len() as u64))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.disk.call(|machine| {
            let range = offset as usize..offset as usize + buffer.len();
            let bytes = machine.images[self.file].cached.get(range);
            buffer.copy_from_slice(bytes.ok_or(ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.disk.machine().written_bytes += bytes.len() as u64;
        self.change(bytes, offset)
    }

    fn allocate(&self, length: u64) -> io::Result<bool> {
        self.change(&vec![0; length as usize], 0).map(|()| true)
    }

    fn punch_hole(&self, offset: u64, length: u64) -> io::Result<()> {
        self.disk.call(|machine| {
            let image = &mut machine.images[self.file];
            let range = offset as usize..(offset + length) as usize;
            assert!(image.cached[range].iter().all(|byte| *byte == 0), "a hole would lose data");
            image.hole_bytes = length;
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        let purpose = *self.purpose.lock();
        let hook = self.disk.hook.lock().take_if(|_| purpose == Purpose::Batch);
        hook.into_iter().for_each(|hook| hook());
        self.disk.sync_for(
            purpose,
            |machine| machine.images[self.file].sync(),
            |machine| machine.images[self.file].fail_sync(&mut machine.rng),
        )
    }
}

impl SimulatedFile {
    fn change(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let machine = &mut *self.disk.machine();
        let mishap = machine.call(None)?;
        let free_bytes = machine.capacity_bytes.saturating_sub(machine.used_bytes());
        let image = &mut machine.images[self.file];
        if machine.names.iter().any(|(name, &file)| file == self.file && !name.ends_with(".tmp")) {
            *self.purpose.lock() = purpose_of(bytes, &image.cached[offset as usize..]);
        }
        let room = free_bytes.saturating_add(image.cached.len() as u64).saturating_sub(offset);
        let (length, result) = match mishap {
            Some(_) => (machine.rng.usize(..=bytes.len()), Err(failure())),
            None if room < bytes.len() as u64 => (bytes.len(), Err(ErrorKind::StorageFull.into())),
            None => (bytes.len(), Ok(())),
        };
        image.write(&bytes[..room.min(length as u64) as usize], offset as usize);
        machine.peak_bytes = machine.peak_bytes.max(machine.used_bytes());
        result
    }
}

/// Why `bytes` are written over `old` in a segment that has its name.
fn purpose_of(bytes: &[u8], old: &[u8]) -> Purpose {
    match bytes.get(8).copied() {
        None | Some(0) => Purpose::ErasedTail,
        _ if old.starts_with(bytes) => Purpose::RewrittenFrame,
        Some(kind) if kind == FrameKind::Stop as u8 => Purpose::StopFrame,
        Some(kind) if kind == FrameKind::Next as u8 => Purpose::NextFrame,
        Some(_) => Purpose::Batch,
    }
}
