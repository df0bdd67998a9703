//! Reading a whole interval at one version, however many keys it holds.

use super::stretch::Walk;
use super::{ReadError, Reader};
use crate::state::Keys;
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
    /// block. Entries from memory are shared with the store, and take 24 bytes each.
    pub fn range(&self, range: &Range, at: Option<Version>) -> Result<Ranged, ReadError> {
        let mut found = Ranged { version: self.version(), ..Ranged::default() };
        let (rest, version) = (range.interval.clone(), at.unwrap_or(found.version));
        let mut walk = Walk { rest, version, reverse: false, only_claimed: false, may_block: true };
        let (mut loaded_bytes, max_bytes) = (0, self.shared.options.bulk_bytes());
        loop {
            let stretch = self.stretch(&walk, usize::MAX)?;
            for (key, entry) in &stretch.keys {
                let Some(entry) = entry else { continue };
                range.collect(&mut found, key, entry);
                loaded_bytes += if stretch.is_from_disk { Keys::cost(key, entry) } else { 0 };
            }
            if loaded_bytes > max_bytes {
                // The limit and the filters may have left most of that out.
                range.finish(&mut found);
                loaded_bytes =
                    found.entries.iter().map(|(key, entry)| Keys::cost(key, entry)).sum();
                if loaded_bytes > max_bytes {
                    return Err(ReadError::TooLarge);
                }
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
