//! Reading a whole interval at one version, however many keys it holds.

use super::stretch::Walk;
use super::{ReadError, Reader};
use crate::{Range, Ranged, Version};

impl Reader {
    /// Reads `range` of the present, unless that is more than a moment's work. So async code can try
    /// this first.
    pub fn try_range(&self, range: &Range) -> Option<Ranged> {
        let state = self.shared.state.read();
        let mut found = Ranged { version: state.version, ..Ranged::default() };
        for (seen, (key, entry)) in state.keys.within(&range.interval).enumerate() {
            if seen >= self.shared.options.sizes.items_per_lock {
                return None;
            }
            range.collect(&mut found, key, entry);
        }
        drop(state);
        range.finish(&mut found);
        Some(found)
    }

    /// Reads `range` as it was `at` some version, or as it is. It takes time in proportion to the
    /// interval, or as long as [`Reader::get_at`] can, so async code should call it on a thread that may
    /// block. The entries are shared with the store, and take 24 bytes each.
    pub fn range(&self, range: &Range, at: Option<Version>) -> Result<Ranged, ReadError> {
        let mut found = Ranged { version: self.version(), ..Ranged::default() };
        let (rest, version) = (range.interval.clone(), at.unwrap_or(found.version));
        let mut walk = Walk { rest, version, reverse: false, only_claimed: false, may_block: true };
        loop {
            let stretch = self.stretch(&walk, usize::MAX)?;
            for (key, entry) in &stretch.keys {
                entry.iter().for_each(|entry| range.collect(&mut found, key, entry));
            }
            match stretch.keys.last() {
                Some((last, _)) if !stretch.is_last => {
                    walk.rest = walk.rest.beyond(last.as_bytes(), false)
                }
                _ => break,
            }
        }
        range.finish(&mut found);
        found.version = found.version.max(version);
        Ok(found)
    }
}
