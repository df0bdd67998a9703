//! Lines of waiters, one for each name, in order of arrival.
//!
//! A waiter holds a [`Ticket`], and leaves by dropping it. So however a request ends, be it by a
//! hang-up, its turn passes on. Joining and leaving take logarithmic time and wake one waiter at
//! most, and a line exists only while someone stands in it.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(super) struct Lines<Name>(Mutex<HashMap<Name, Line>>);

/// By the number of each member's ticket.
type Line = BTreeMap<u64, Member>;

struct Member {
    wakeup: Arc<Notify>,
    /// How many items it would take.
    demand: usize,
}

pub(super) struct Ticket<'a, Name: Eq + Hash> {
    lines: &'a Lines<Name>,
    pub(super) name: Name,
    number: u64,
    wakeup: Arc<Notify>,
}

impl<Name> Default for Lines<Name> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Name: Clone + Eq + Hash> Lines<Name> {
    pub(super) fn join(&self, name: Name, demand: usize) -> Ticket<'_, Name> {
        let (wakeup, mut lines) = (Arc::<Notify>::default(), self.0.lock());
        let line = lines.entry(name.clone()).or_default();
        let number = line.last_key_value().map_or(0, |(last, _)| last + 1);
        line.insert(number, Member { wakeup: wakeup.clone(), demand });
        Ticket { lines: self, name, number, wakeup }
    }
}

impl<Name: Eq + Hash> Ticket<'_, Name> {
    pub(super) fn is_head(&self) -> bool {
        self.lines.0.lock()[&self.name].keys().next() == Some(&self.number)
    }

    pub(super) async fn reach_head(&self) {
        while !self.is_head() {
            self.woken().await;
        }
    }

    /// Resolves when it has become the head, or the head has [woken](Self::wake_for) it.
    pub(super) async fn woken(&self) {
        self.wakeup.notified().await;
    }

    /// Wakes as many waiters from the front as it takes to use up `supply` items.
    pub(super) fn wake_for(&self, mut supply: usize) {
        for member in self.lines.0.lock()[&self.name].values() {
            member.wakeup.notify_one();
            supply = supply.saturating_sub(member.demand);
            if supply == 0 {
                return;
            }
        }
    }
}

impl<Name: Eq + Hash> Drop for Ticket<'_, Name> {
    fn drop(&mut self) {
        let mut lines = self.lines.0.lock();
        let line = lines.get_mut(&self.name).expect("a ticket is in its line");
        line.remove(&self.number);
        match line.first_key_value() {
            Some((number, head)) if *number > self.number => head.wakeup.notify_one(),
            Some(_) => {}
            None => drop(lines.remove(&self.name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn woken<const N: usize>(tickets: [&Ticket<&str>; N]) -> [bool; N] {
        tickets.map(|ticket| ticket.woken().now_or_never().is_some())
    }

    #[test]
    fn leaving_wakes_only_a_new_head_and_the_last_removes_the_line() {
        let lines = Lines::default();
        let [first, second, third, fourth] = [(); 4].map(|()| lines.join("a", 1));
        let other = lines.join("b", 1);
        drop(second);
        assert_eq!(woken([&first, &third, &fourth, &other]), [false; 4]);
        drop(first);
        assert_eq!(woken([&third, &fourth, &other]), [true, false, false]);
        assert_eq!([&third, &fourth, &other].map(Ticket::is_head), [true, false, true]);
        drop((third, fourth, other));
        assert!(lines.0.lock().is_empty());
    }

    #[test]
    fn a_supply_wakes_no_more_than_can_use_it() {
        let lines = Lines::default();
        let tickets = [1, 3, 1, 1].map(|demand| lines.join("a", demand));
        for (supply, count) in [(1, 1), (2, 2), (4, 2), (5, 3), (9, 4)] {
            tickets[0].wake_for(supply);
            assert_eq!(woken(tickets.each_ref()), std::array::from_fn(|index| index < count));
        }
    }
}
