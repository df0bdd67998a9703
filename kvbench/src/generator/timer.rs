//! A timer that is finer than tokio's, whose rounding up to a millisecond would pass for latency.
//!
//! It is a thread that sleeps until each deadline in the order of asking. That needs no heap,
//! because the deadlines of one run only rise.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use tokio::sync::oneshot;

pub(super) struct Timer(mpsc::Sender<(Instant, oneshot::Sender<()>)>);

impl Timer {
    /// The thread ends when the timer is dropped.
    pub(super) fn start() -> Self {
        let (sender, deadlines) = mpsc::channel::<(Instant, oneshot::Sender<()>)>();
        thread::spawn(move || {
            for (deadline, sleeper) in deadlines {
                thread::sleep(deadline.saturating_duration_since(Instant::now()));
                let _ = sleeper.send(());
            }
        });
        Self(sender)
    }

    pub(super) async fn sleep_until(&self, deadline: Instant) {
        let (sleeper, wakeup) = oneshot::channel();
        if deadline > Instant::now() && self.0.send((deadline, sleeper)).is_ok() {
            let _ = wakeup.await;
        }
    }
}
