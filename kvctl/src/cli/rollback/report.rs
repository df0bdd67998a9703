//! Printing a rollback's steps as they come, and their sum at the end.
//!
//! A failure to print is kept until the end, so that `| head` cannot stop a rollback halfway and
//! have it exit with 0.

use crate::wire::Payload;
use serde_json::json;

use super::plan::{Action, Reason, Step};
use crate::cli::failure::{Failure, Result};
use crate::cli::output::{self, Buffered};

pub(super) struct Report {
    out: Buffered,
    printed: Result,
    to: u64,
    applied: bool,
    json: bool,
    with_values: bool,
    created: u64,
    updated: u64,
    deleted: u64,
    skipped: u64,
}

impl Report {
    pub(super) fn start(to: u64, seen: u64, applied: bool, json: bool, with_values: bool) -> Self {
        let mut out = Buffered::default();
        let head = format!(r#"{{"to":{to},"seen":{seen},"applied":{applied},"keys":["#);
        let printed = if json { out.push(&[&head]) } else { Ok(()) };
        Self {
            out,
            printed,
            to,
            applied,
            json,
            with_values,
            created: 0,
            updated: 0,
            deleted: 0,
            skipped: 0,
        }
    }

    pub(super) fn add(&mut self, Step { key, action, old, .. }: &Step) {
        let new = if let Action::Put { value, .. } = action { Some(value) } else { None };
        let separator = if self.changes() + self.skipped == 0 { "" } else { "," };
        let (count, action, reason) = match action {
            Action::Put { over: None, .. } => (&mut self.created, "create", None),
            Action::Put { .. } => (&mut self.updated, "update", None),
            Action::Delete { .. } => (&mut self.deleted, "delete", None),
            Action::Skip(reason) => (&mut self.skipped, "skip", Some(word_for(*reason))),
        };
        *count += 1;
        let mut line = json!(key);
        line["action"] = action.into();
        let details = match reason {
            Some(reason) => {
                line["reason"] = reason.into();
                format!("\t{reason}")
            }
            None if self.with_values => {
                (line["old"], line["new"]) = (json!(old), json!(new));
                let field = |it: &Payload| output::field(it.as_bytes());
                let [old, new] = [old.as_ref(), new].map(|it| it.map(field).unwrap_or_default());
                format!("\t{old}\t{new}")
            }
            None => String::new(),
        };
        self.print(&match self.json {
            true => format!("{separator}{line}"),
            false => format!("{action}\t{key}{details}\n"),
        });
    }

    /// `command` is the one that makes a preview's changes, or previews undoing those that were made.
    pub(super) fn end(mut self, command: &str) -> Result {
        let Self { to, created, updated, deleted, skipped, .. } = self;
        let command = Some(command).filter(|_| self.changes() > 0);
        let end = if self.json {
            let name = if self.applied { "undo" } else { "command" };
            let counts = format!(r#""created":{created},"updated":{updated},"deleted":{deleted}"#);
            format!("],{counts},\"skipped\":{skipped},\"{name}\":{}}}\n", json!(command))
        } else if self.applied {
            let undo = command.map(|command| format!("To undo this:\n{command}\n"));
            format!("Rolled back to version {to}: {}.\n{}", self.sum(), undo.unwrap_or_default())
        } else if let Some(command) = command {
            format!(
                "Rolling back to version {to} would create {created}, update {updated}, delete \
                 {deleted} and skip {skipped}. To do it:\n{command}\n"
            )
        } else {
            format!("Rolling back to version {to} would change nothing, and skip {skipped}.\n")
        };
        self.print(&end);
        self.printed.and_then(|()| self.out.flush())
    }

    /// Prints the steps that were taken before `failure`, and has it say how far they got.
    pub(super) fn broken_off(mut self, failure: Failure, command: &str) -> Failure {
        // The failure to write matters more than one to print.
        let _ = self.out.flush();
        let failure = failure.midway(format_args!("it broke off after {}", self.sum()));
        let message = format!("{}; to finish it: {command}", failure.message);
        failure.reworded(message)
    }

    fn changes(&self) -> u64 {
        self.created + self.updated + self.deleted
    }

    fn sum(&self) -> String {
        let Self { created, updated, deleted, skipped, .. } = self;
        format!("{created} created, {updated} updated, {deleted} deleted, {skipped} skipped")
    }

    fn print(&mut self, text: &str) {
        if self.printed.is_ok() {
            self.printed = self.out.push(&[text]);
        }
    }
}

fn word_for(reason: Reason) -> &'static str {
    match reason {
        Reason::Changed => "changed",
        Reason::Leased => "leased",
        Reason::Claimed => "claimed",
        Reason::Expired => "expired",
        Reason::Lock => "lock",
        Reason::Locked => "locked",
    }
}
