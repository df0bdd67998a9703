//! Lets clients through to the server while it lives, and holds them while it is dead.
//!
//! A restart waits until every request to the killed server has returned. That gives an unanswered
//! write a latest time at which it can have happened, without which the search would explode.

use parking_lot::{Condvar, Mutex};

use super::servers::Serving;

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    server: Option<Serving>,
    /// Whether that server has been killed or replaced, and so may fail.
    doomed: bool,
    inside: usize,
    ended: bool,
}

impl Gate {
    pub(super) fn open(&self, server: Serving) {
        let mut state = self.state.lock();
        (state.server, state.doomed) = (Some(server), false);
        self.changed.notify_all();
    }

    /// Notes that the server has been replaced, but goes on letting clients through to it.
    pub(super) fn doom(&self) {
        self.state.lock().doomed = true;
    }

    /// Runs `kill` with requests in flight, then waits for all their clients to come out. So every
    /// request belongs to one life of the server.
    pub(super) fn close(&self, kill: impl FnOnce()) {
        let mut state = self.state.lock();
        kill();
        (state.server, state.doomed) = (None, true);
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
    /// killed or replaced, or `None` once the run has ended.
    pub(super) fn pass<T>(&self, visit: impl FnOnce(&Serving) -> T) -> Option<(T, bool)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.server.is_none() && !state.ended);
        let server = state.server.clone().filter(|_| !state.ended)?;
        state.inside += 1;
        drop(state);

        let result = visit(&server);

        let mut state = self.state.lock();
        state.inside -= 1;
        if state.server.is_none() {
            self.changed.notify_all();
        }
        Some((result, state.doomed))
    }
}
