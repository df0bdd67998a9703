//! Many watches that share one stream to a client.
//!
//! Each watch has a bell, which a change rings, and which then queues the watch's id. So a stream
//! with thousands of watches looks only at those that may have something.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::task::{Wake, Waker};

use kv::{Topic, Version};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Changes, Charge, Error, Session, Watch};

/// About what a watch takes, besides the bounds of its topic.
const WATCH_BYTES: usize = 512;

/// The protocol keeps a `T` with each watch.
pub(crate) struct Watches<T> {
    session: Session,
    members: HashMap<i64, Member<T>>,
    ring: UnboundedSender<i64>,
    rung: UnboundedReceiver<i64>,
}

struct Member<T> {
    watch: Watch,
    bell: Arc<Bell>,
    data: T,
    _room: [Charge; 2],
}

struct Bell {
    id: i64,
    is_queued: AtomicBool,
    ring: UnboundedSender<i64>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if !self.is_queued.swap(true, AcqRel) {
            let _ = self.ring.send(self.id);
        }
    }
}

impl<T> Member<T> {
    /// Whether it has given every event so far. If so, the next change rings its bell.
    fn is_idle(&mut self) -> bool {
        self.watch.is_idle(&Waker::from(self.bell.clone()))
    }
}

impl Session {
    pub(crate) fn watches<T>(&self) -> Watches<T> {
        let (ring, rung) = unbounded_channel();
        Watches { session: *self, members: HashMap::new(), ring, rung }
    }
}

impl<T> Watches<T> {
    /// Follows `topic` after the version `after`. `topic_bytes` is the size of its bounds.
    pub(crate) async fn add(
        &mut self,
        id: i64,
        topic: Topic,
        after: Version,
        with_previous: bool,
        topic_bytes: usize,
        data: T,
    ) -> Result<(), Error> {
        let _room =
            self.session.service.budget.admit_waiting((WATCH_BYTES + topic_bytes) as u64)?;
        let watch = self.session.watch(topic, Some(after)).await?;
        let watch = if with_previous { watch.with_previous() } else { watch };
        let bell = Arc::new(Bell { id, is_queued: false.into(), ring: self.ring.clone() });
        bell.wake_by_ref();
        self.members.insert(id, Member { watch, bell, data, _room });
        Ok(())
    }

    /// Says whether there was such a watch.
    pub(crate) fn remove(&mut self, id: i64) -> bool {
        self.members.remove(&id).is_some()
    }

    pub(crate) fn contains(&self, id: i64) -> bool {
        self.members.contains_key(&id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Each watch's id, its data, and whether it has given every event so far.
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (i64, &mut T, bool)> {
        self.members.iter_mut().map(|(id, member)| {
            let is_idle = member.is_idle();
            (*id, &mut member.data, is_idle)
        })
    }

    /// Whether the watch may still have an event up to `version`.
    pub(crate) fn is_before(&mut self, id: i64, version: Version) -> bool {
        self.members.get_mut(&id).is_some_and(|it| it.watch.version() < version && !it.is_idle())
    }

    /// Waits for a watch that may have something to [take](Self::take). Dropping the future loses nothing.
    pub(crate) async fn ready(&mut self) -> i64 {
        let id = self.rung.recv().await.expect("it holds a sender itself");
        if let Some(member) = self.members.get(&id) {
            member.bell.is_queued.swap(false, AcqRel);
        }
        id
    }

    /// Makes a watch [ready](Self::ready) again, for events that were held back.
    pub(crate) fn ring(&self, id: i64) {
        self.members.get(&id).inspect(|member| member.bell.wake_by_ref());
    }

    /// Takes some of a watch's events, none of them past `up_to`. It fails as [`Watch::next`] does.
    pub(crate) async fn take(
        &mut self,
        id: i64,
        up_to: Version,
    ) -> Result<Option<(Changes, &mut T)>, Error> {
        let Some(member) = self.members.get_mut(&id) else { return Ok(None) };
        let changes = member.watch.next_up_to(up_to, &member.bell.clone().into()).await?;
        Ok(Some((changes, &mut member.data)))
    }
}
