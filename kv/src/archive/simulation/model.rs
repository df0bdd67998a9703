//! Every state that any store has been in, as a tree.
//!
//! Each write also stores its own number under [`LAST`], so any store or restore says which state it
//! claims to be, and its other keys must then be exactly that state's.

use std::collections::BTreeMap;

use crate::{Entry, Key, Op, Write};

pub(super) const LAST: &str = "last";

/// The number of the write that led to a state. The empty store is 0.
pub(super) type StateId = usize;

#[derive(Clone, Default)]
struct State {
    parent: StateId,
    version: u64,
    /// With the version of each.
    keys: BTreeMap<String, (String, u64)>,
}

pub(super) struct Model {
    states: Vec<State>,
    /// The newest state that a client of a server with `--archive-wait` has been told of.
    pub(super) shown: StateId,
    /// The newest that a restore has found in the archive.
    pub(super) archived: StateId,
}

pub(super) fn state_in(last: Option<&Entry>) -> StateId {
    last.map_or(0, |entry| str::from_utf8(entry.value()).unwrap().parse().unwrap())
}

impl Model {
    pub(super) fn new() -> Self {
        Self { states: vec![State::default()], shown: 0, archived: 0 }
    }

    /// Makes up the write that will take a store from `parent` to `version`.
    pub(super) fn write(&mut self, parent: StateId, version: u64) -> (StateId, Write) {
        let id = self.states.len();
        let mut state = State { parent, version, keys: self.states[parent].keys.clone() };
        let (stored, deleted) = (format!("k{}", id % 7), format!("k{}", (id + 3) % 7));
        let mut ops = Vec::new();
        for (name, value) in [(LAST.to_owned(), id.to_string()), (stored, "v".repeat(id % 200))] {
            ops.push(Op::Put {
                key: Key::new(&name).unwrap(),
                value: value.clone().into(),
                ttl: None,
            });
            state.keys.insert(name, (value, version));
        }
        state.keys.remove(&deleted);
        ops.push(Op::Delete(Key::new(deleted).unwrap()));
        self.states.push(state);
        (id, Write::new(ops))
    }

    /// Which state `entries` are. They must be exactly one.
    pub(super) fn recognize(&self, entries: &[(Key, Entry)]) -> StateId {
        let id = state_in(entries.iter().find(|it| it.0.as_str() == LAST).map(|it| &it.1));
        let keys = entries.iter().map(|(key, entry)| {
            let value = String::from_utf8(entry.value().to_vec()).unwrap();
            (key.to_string(), (value, entry.version().get()))
        });
        assert_eq!(BTreeMap::from_iter(keys), self.states[id].keys, "no store was ever like this");
        id
    }

    /// `id` and the states before it, newest first, each with its version.
    pub(super) fn past(&self, id: StateId) -> impl Iterator<Item = (StateId, u64)> {
        let ids = std::iter::successors(Some(id), |id| (*id > 0).then(|| self.states[*id].parent));
        ids.map(|id| (id, self.states[id].version))
    }

    pub(super) fn includes(&self, id: StateId, earlier: StateId) -> bool {
        self.past(id).any(|(id, _)| id == earlier)
    }

    /// A client is told of state `id`, having asked when `shown_before` was the newest.
    pub(super) fn show(&mut self, id: StateId, shown_before: StateId) {
        assert!(self.includes(id, shown_before), "an answer lacks what an earlier one showed");
        if !self.includes(self.shown, id) {
            assert!(self.includes(id, self.shown), "an answer lacks what an earlier one showed");
            self.shown = id;
        }
    }

    /// A restore of the newest version, with nothing going on meanwhile, gave state `id`.
    pub(super) fn note_archived(&mut self, id: StateId) {
        assert!(self.includes(id, self.archived), "the archive has gone back, or holds a fork");
        assert!(self.includes(id, self.shown), "the archive lacks an acknowledged write");
        self.archived = id;
    }
}
