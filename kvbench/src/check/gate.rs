//! Lets clients through to the server while it lives, and holds them while it is dead.
//!
//! A restart waits until every request to the killed server has returned. That gives an unanswered
//! write a latest time at which it can have happened, without which the search would explode.

use kvctl::Client;
use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// A client of the running server, if there is one.
    client: Option<Client>,
    inside: usize,
    ended: bool,
}

impl Gate {
    pub(super) fn open(&self, client: Client) {
        self.state.lock().client = Some(client);
        self.changed.notify_all();
    }

    /// Runs `kill` with requests in flight, then waits for all their clients to come out. So every
    /// request belongs to one life of the server.
    pub(super) fn close(&self, kill: impl FnOnce()) {
        let mut state = self.state.lock();
        kill();
        state.client = None;
        self.changed.wait_while(&mut state, |state| state.inside > 0);
    }

    /// Turns every client away from now on.
    pub(super) fn end(&self) {
        self.state.lock().ended = true;
        self.changed.notify_all();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.lock().ended
    }

    /// Waits for a server, and runs `visit` on it. Gives its result and whether the server has been
    /// killed since, or `None` once the run has ended.
    pub(super) fn pass<T>(&self, visit: impl FnOnce(&Client) -> T) -> Option<(T, bool)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.client.is_none() && !state.ended);
        let client = state.client.clone().filter(|_| !state.ended)?;
        state.inside += 1;
        drop(state);

        let result = visit(&client);

        let mut state = self.state.lock();
        state.inside -= 1;
        let killed = state.client.is_none();
        if killed {
            self.changed.notify_all();
        }
        Some((result, killed))
    }
}
