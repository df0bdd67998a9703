//! What tests often have a [`Trial`] do, besides writing.

use std::io::Read;

use super::{Files, SimulatedDisk, Trial};
use crate::{Damage, Error, Version};

impl Trial {
    pub(crate) fn compact(&mut self) -> Version {
        self.store().housekeeper().compact().unwrap()
    }

    /// Does all the housekeeping that is due.
    pub(crate) fn keep_house(&mut self) {
        let housekeeper = self.store().housekeeper();
        let steps = (0..100_000).take_while(|_| self.excuse(housekeeper.step()) == Some(true));
        assert!(steps.count() < 100_000, "the work never ends");
    }

    pub(crate) fn backup(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.reader().backup().unwrap().read_to_end(&mut bytes).unwrap();
        bytes
    }

    /// A trial of the same model on a disk that holds `files`.
    pub(crate) fn with_files(&self, files: &Files) -> Self {
        self.fork(SimulatedDisk::holding(self.rng.get_seed(), files), self.model.clone())
    }

    /// The damage for which a store of these files refuses to open, changing none of them.
    pub(crate) fn refusal(&self, files: &Files) -> Damage {
        let trial = self.with_files(files);
        let opened = trial.open_unchecked();
        assert!(trial.disk.files() == *files, "the files changed");
        match opened {
            Err(Error::Damaged(damage)) => damage,
            other => panic!("{other:?}"),
        }
    }
}
