//! A log with any bytes gives a valid prefix, or a refusal that changes nothing.

use std::path::Path;

use crate::format::HEADER_BYTES;
use crate::simulation::*;
use crate::{Error, Fault, Write};

/// Three batches, with the model before each.
fn three_batches() -> (Trial, Vec<Model>) {
    let (mut trial, mut models) = (Trial::start(0), Vec::new());
    let second = [append("l", 0..2), Write::delete(key("a")).idempotent([1; 16], [0; 16])];
    for batch in [&[put("a", "1")][..], &second, &[put_for("b", 500), truncate("l", 1)]] {
        models.push(trial.model.clone());
        trial.commit(batch);
    }
    (trial, models)
}

#[test]
fn after_a_shutdown_any_flipped_bit_is_refused_or_loses_nothing() {
    let (mut trial, _) = three_batches();
    trial.close();
    let files = trial.disk.files();
    let frames = frames(&files[FIRST_SEGMENT]);
    let (batches, stop) = (&frames[..3], &frames[3]);
    for offset in 0..files[FIRST_SEGMENT].len() {
        // The zeros outside the frames are all alike, and one bit of each will do.
        let all_bits = offset < batches[2].end + 24 || stop.contains(&offset);
        for bit in (0..8).filter(|bit| all_bits || *bit == offset % 8) {
            let _note = OnFailure(format!("bit {bit} at offset {offset}"));
            let files = flipped(&files, FIRST_SEGMENT, offset, bit);
            if offset >= batches[2].end {
                assert_eq!(
                    trial.with_files(&files).open_unchecked().unwrap().recovered().records,
                    7
                );
                continue;
            }
            let damage = trial.refusal(&files);
            assert_eq!(damage.path, Path::new("data").join(FIRST_SEGMENT));
            match batches.iter().find(|frame| frame.contains(&offset)) {
                Some(frame) => assert_eq!(damage.offset, frame.start as u64),
                None => assert!(damage.offset < HEADER_BYTES),
            }
        }
    }
}

#[test]
fn after_a_crash_only_the_last_batch_passes_for_a_tear() {
    let (trial, models) = three_batches();
    let files = trial.disk.files();
    let frames = frames(&files[FIRST_SEGMENT]);
    for (index, frame) in frames.iter().enumerate() {
        for (offset, bit) in frame.clone().flat_map(|offset| (0..8).map(move |bit| (offset, bit))) {
            let files = flipped(&files, FIRST_SEGMENT, offset, bit);
            if index < 2 {
                let damage = trial.refusal(&files);
                assert_eq!((damage.offset, damage.fault), (frame.start as u64, Fault::Checksum));
            } else {
                let mut torn = trial.fork(SimulatedDisk::holding(0, &files), models[2].clone());
                torn.open().unwrap();
                assert!(torn.store().recovered().torn_bytes > 0);
            }
        }
    }
}

#[test]
fn a_segment_that_is_cut_anywhere_is_refused() {
    let (trial, _) = three_batches();
    let mut files = trial.disk.files();
    while files.get_mut(FIRST_SEGMENT).unwrap().pop().is_some() {
        let fault = trial.refusal(&files).fault;
        assert!(matches!(fault, Fault::CutShort | Fault::Header(_)), "{fault}");
    }
}

#[test]
fn a_log_that_turns_to_zeros_anywhere_keeps_the_batches_before() {
    let (trial, models) = three_batches();
    let mut files = trial.disk.files();
    let frames = frames(&files[FIRST_SEGMENT]);
    for offset in (frames[0].start..frames[2].end).rev() {
        if std::mem::take(&mut files.get_mut(FIRST_SEGMENT).unwrap()[offset]) != 0 {
            let whole = frames.iter().filter(|frame| frame.end <= offset).count();
            trial.fork(SimulatedDisk::holding(0, &files), models[whole].clone()).open().unwrap();
        }
    }
}

#[test]
fn a_write_survives_after_garbage_behind_the_last_frame() {
    for_each_seed(100, |seed| {
        let (trial, _) = three_batches();
        let (mut files, mut rng) = (trial.disk.files(), fastrand::Rng::with_seed(seed));
        let segment = files.get_mut(FIRST_SEGMENT).unwrap();
        let end = frames(segment)[2].end;
        segment.resize(segment.len() + [0, 7, 5000][seed as usize % 3], 0);
        let garbage = end..rng.usize(end..=segment.len());
        rng.fill(&mut segment[garbage]);

        let mut trial = trial.with_files(&files).opened();
        trial.write(put("c", "1")).unwrap();
        trial.restart(Crash::PowerCut);
        assert_eq!(trial.store().recovered().torn_bytes, 0);
    });
}

#[test]
fn a_stored_copy_of_the_log_cannot_pose_as_frames() {
    let (mut trial, _) = three_batches();
    let copy = trial.disk.files()[FIRST_SEGMENT][..1000].to_vec();
    let before = trial.model.clone();
    trial.write(put("copy", copy)).unwrap();
    let mut files = trial.disk.files();
    let segment = files.get_mut(FIRST_SEGMENT).unwrap();
    let start = frames(&segment[..]).into_iter().nth(3).unwrap().start;
    segment[start..start + 24].fill(0);
    trial.fork(SimulatedDisk::holding(0, &files), before).open().unwrap();
}

#[test]
fn a_missing_segment_or_a_lost_link_between_segments_is_refused() {
    let mut trial = Trial::start(0);
    (0..3).for_each(|_| drop(trial.write(put("a", [1; 3000]))));
    let files = trial.disk.files();
    assert!(files.len() > 1);
    for name in files.keys() {
        let mut files = files.clone();
        files.remove(name);
        let damage = trial.refusal(&files);
        let fault = if name == FIRST_SEGMENT { Fault::MissingStart } else { Fault::Missing };
        assert_eq!((damage.path, damage.fault), (Path::new("data").join(name), fault));
    }
    let next = frames(&files[FIRST_SEGMENT]).pop().unwrap();
    assert_eq!(
        trial.refusal(&flipped(&files, FIRST_SEGMENT, next.start, 1)).fault,
        Fault::Checksum
    );
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (trial, _) = three_batches();
    let mut files = trial.disk.files();
    let header = &mut files.get_mut(FIRST_SEGMENT).unwrap()[..40];
    header[8] = 4;
    let checksum = crc32fast::hash(&header[..36]);
    header[36..].copy_from_slice(&checksum.to_le_bytes());
    let opened = trial.with_files(&files).open_unchecked();
    assert!(matches!(opened, Err(Error::UnknownFormat { format: 4, .. })), "{opened:?}");
}
