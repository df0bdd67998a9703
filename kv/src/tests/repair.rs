//! A repair keeps what can be read, and says what cannot.

use crate::simulation::*;
use crate::{Fault, Repair, Version, Write};

const SNAPSHOT: &str = "snapshot-0000000002";
const SEGMENT: &str = "log-0000000002";

/// Six keys in a snapshot, then three batches and a shutdown; with the model before each batch.
fn stopped_store() -> (Trial, Vec<Model>) {
    let (mut trial, mut models) = (Trial::start(0), Vec::new());
    trial.commit(&["a", "b", "c", "d", "e", "f"].map(|name| put(name, [1; 50])));
    trial.compact();
    for name in ["x", "y", "z"] {
        models.push(trial.model.clone());
        trial.write(put(name, "1")).unwrap();
    }
    trial.close();
    (trial, models)
}

/// The version kept, the last one seen, and up to which the rest is uncertain.
type Forecast = (u64, u64, Option<u64>);

/// Repairs `files`, and returns what the plan said and the trial, which is not open yet.
fn repair(trial: &Trial, files: &Files) -> (Forecast, Trial) {
    let trial = trial.with_files(files);
    let plan = Repair::plan_in(trial.disk.directory().unwrap(), small_options()).unwrap().unwrap();
    assert_eq!(*plan.damage(), trial.refusal(files));
    assert!(trial.disk.files() == *files, "planning changed the files");
    let uncertain = plan.uncertain_up_to().map(Version::get);
    let forecast = (plan.kept().version.get(), plan.last_seen().get(), uncertain);
    let repaired = plan.apply_from(version(0)).unwrap();
    assert_eq!((repaired.version.get(), repaired.kept_aside.len()), (forecast.1 + 1, files.len()));
    (forecast, trial)
}

fn assert_repairs_to(trial: &Trial, files: &Files, expected: Forecast, model: &Model) {
    let (forecast, mut repaired) = repair(trial, files);
    assert_eq!(forecast, expected);
    repaired.model = model.clone();
    repaired.model.continue_from(version(forecast.1 + 1));
    repaired.restart(Crash::PowerCut);
    repaired.write(put("new", "1")).unwrap();
}

fn keys_after_repair(trial: &Trial, files: &Files) -> (Forecast, String) {
    let (forecast, repaired) = repair(trial, files);
    let reader = repaired.open_unchecked().unwrap().reader();
    let page = reader.list(&crate::List::new("")).unwrap();
    (forecast, page.entries.iter().map(|(key, _)| key.as_str()).collect())
}

#[test]
fn a_sound_store_needs_none() {
    let (trial, _) = stopped_store();
    assert!(Repair::plan_in(trial.disk.directory().unwrap(), small_options()).unwrap().is_none());
}

#[test]
fn damage_in_the_log_loses_that_batch_and_all_after_it() {
    let (trial, models) = stopped_store();
    let files = trial.disk.files();
    let frames = frames(&files[SEGMENT]);
    for (index, expected) in [(6, 9, None), (7, 9, None), (8, 8, None)].into_iter().enumerate() {
        for offset in [frames[index].start + 13, frames[index].end - 1] {
            assert_repairs_to(
                &trial,
                &flipped(&files, SEGMENT, offset, 0),
                expected,
                &models[index],
            );
        }
    }
}

#[test]
fn damage_in_a_header_loses_nothing() {
    let (trial, _) = stopped_store();
    for (name, offset) in [SEGMENT, SNAPSHOT].into_iter().flat_map(|it| [0, 8, 22].map(|n| (it, n)))
    {
        let files = flipped(&trial.disk.files(), name, offset, 2);
        assert_repairs_to(&trial, &files, (9, 9, None), &trial.model);
    }
}

#[test]
fn damage_in_a_snapshot_loses_only_that_frame() {
    let (trial, _) = stopped_store();
    let files = trial.disk.files();
    let frames = frames(&files[SNAPSHOT]);
    for (frame, kept) in [(&frames[1], "abefxyz"), (frames.last().unwrap(), "abcdefxyz")] {
        let files = flipped(&files, SNAPSHOT, frame.end - 1, 0);
        assert_eq!(keys_after_repair(&trial, &files), ((9, 9, Some(6)), kept.into()));
    }
}

#[test]
fn a_plan_counts_a_snapshots_unreadable_items_and_knows_whether_the_log_is_whole() {
    let (trial, _) = stopped_store();
    let loss = |files: &Files| {
        let directory = trial.with_files(files).disk.directory().unwrap();
        let plan = Repair::plan_in(directory, small_options()).unwrap().unwrap();
        (plan.unreadable_snapshot_bytes() as usize, plan.log_is_whole())
    };
    let files = trial.disk.files();
    let (items, batches) = (frames(&files[SNAPSHOT]), frames(&files[SEGMENT]));
    let holed = flipped(&files, SNAPSHOT, items[1].end - 1, 0);
    assert_eq!(loss(&holed), (items[1].len(), true));
    assert_eq!(loss(&flipped(&holed, SEGMENT, batches[2].end - 1, 0)), (items[1].len(), false));
    assert_eq!(loss(&flipped(&files, SEGMENT, batches[2].end - 1, 0)), (0, false));
    assert_eq!(loss(&flipped(&files, SNAPSHOT, files[SNAPSHOT].len() - 1, 0)), (0, true));
}

#[test]
fn a_missing_file_loses_only_what_it_held() {
    let (trial, _) = stopped_store();
    for (name, fault, forecast, kept) in [
        (SNAPSHOT, Fault::MissingStart, (9, 9, Some(6)), "xyz"),
        (SEGMENT, Fault::Missing, (6, 6, None), "abcdef"),
    ] {
        let mut files = trial.disk.files();
        files.remove(name);
        assert_eq!(trial.refusal(&files).fault, fault);
        assert_eq!(keys_after_repair(&trial, &files), (forecast, kept.into()));
    }
}

#[test]
fn an_answer_that_saw_a_lost_write_is_not_remembered() {
    let mut trial = Trial::start(0);
    trial.write(put("a", "1")).unwrap();
    let before = trial.model.clone();
    trial.write(Write::delete(key("a"))).unwrap();
    trial.write(Write::delete(key("a")).idempotent([1; 16], [0; 16])).unwrap();
    let files = trial.disk.files();
    let files = flipped(&files, FIRST_SEGMENT, frames(&files[FIRST_SEGMENT])[1].start, 1);
    assert_repairs_to(&trial, &files, (1, 2, None), &before);
}
