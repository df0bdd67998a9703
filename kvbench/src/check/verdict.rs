//! The search for an order of each group's events that the model accepts.
//!
//! The problem is NP-complete, and `porcupine-rs` solves it by backtracking. So a search has a time
//! limit, and running out of time is a verdict of its own, never a pass.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressIterator;
use porcupine_rs::{CheckResult, Model, Operation};

use super::history::Event;
use super::model::Group;
use crate::interrupt;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Linearizable,
    /// The search ran out of time on this many groups, and found no fault in the rest.
    Inconclusive {
        groups: usize,
    },
    /// No order explains this group.
    Violation {
        group: u64,
    },
}

/// The model as the checker wants it. After a write with no answer a group may be in either of two
/// states, so the checker's state is the set of them all.
#[derive(Clone)]
struct Possibilities;

impl Model for Possibilities {
    type State = Vec<Group>;
    type Op = Event;
    type Metadata = ();

    fn init() -> Vec<Group> {
        vec![Group::default()]
    }

    fn step(
        states: &Vec<Group>,
        Event { request, answer, span, .. }: &Event,
    ) -> (bool, Vec<Group>) {
        let mut next: Vec<_> =
            states.iter().flat_map(|it| it.after(request, answer, *span)).collect();
        next.sort_unstable();
        next.dedup();
        (!next.is_empty(), next)
    }

    fn describe_operation(Event { request, answer, .. }: &Event) -> String {
        format!("{request:?} → {answer:?}")
    }
}

/// Judges a history, with `timeout` for each group. It leaves the events sorted by group and time.
pub(super) fn judge(history: &mut [Event], timeout: Duration) -> Result<Verdict> {
    history.sort_unstable_by_key(|event| (event.group, event.span.call_ns));
    let groups: Vec<_> = history.chunk_by(|a, b| a.group == b.group).collect();
    let mut undecided = 0;
    let bar = indicatif::ProgressBar::new(groups.len() as u64);
    for events in groups.into_iter().progress_with(bar) {
        interrupt::check()?;
        match porcupine_rs::check_operations_timeout(&operations(events), timeout) {
            CheckResult::Ok => {}
            CheckResult::Unknown => undecided += 1,
            CheckResult::Illegal => return Ok(Verdict::Violation { group: events[0].group }),
        }
    }
    Ok(if undecided > 0 {
        Verdict::Inconclusive { groups: undecided }
    } else {
        Verdict::Linearizable
    })
}

/// Writes a page that shows a group's events, and how far the best orders get.
pub(super) fn draw(history: &[Event], group: u64, timeout: Duration, path: &Path) -> Result<()> {
    let events: Vec<_> = history.iter().filter(|event| event.group == group).cloned().collect();
    // This search reports a timeout as a violation, which is why `judge` does not use it.
    let (_, orders) = porcupine_rs::check_operations_info_timeout(&operations(&events), timeout);
    Ok(porcupine_rs::visualize_path(&orders, path)?)
}

/// Writes a line of JSON for each event.
pub(super) fn save(history: &[Event], path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for event in history {
        serde_json::to_writer(&mut file, event)?;
        writeln!(file)?;
    }
    Ok(file.flush()?)
}

fn operations(events: &[Event]) -> Vec<Operation<Possibilities>> {
    let operation = |event: &Event| Operation {
        client_id: Some(event.client),
        call_time: event.span.call_ns,
        return_time: event.span.return_ns,
        op: event.clone(),
        metadata: None,
    };
    events.iter().map(operation).collect()
}
