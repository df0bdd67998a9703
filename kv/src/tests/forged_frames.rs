//! Frames whose checksums are right and whose content is not.

use crate::format::{FrameBuilder, FrameKind, Record, Salt};
use crate::simulation::*;
use crate::{Entry, Error, Fault, Op, Repair, Write};

/// Makes the checksums of the frame at `start` fit whatever it holds now.
fn reseal(file: &mut [u8], start: usize, end: usize) {
    let checksum = crc32fast::hash(&file[start + 24..end]);
    file[start + 16..start + 20].copy_from_slice(&checksum.to_le_bytes());
    let covered = [&file[start..start + 20], &(start as u64).to_le_bytes()].concat();
    file[start + 20..start + 24].copy_from_slice(&crc32fast::hash(&covered).to_le_bytes());
}

#[test]
fn any_content_opens_or_is_refused_and_can_be_repaired() {
    for_each_seed(100, |seed| {
        let mut source = Trial::start(seed);
        source.commit_random(15);
        source.compact();
        (0..3).for_each(|_| drop(source.commit_random(5)));
        for _ in 0..20 {
            let (mut files, rng) = (source.disk.files(), &mut source.rng);
            let index = rng.usize(..files.len());
            let file = files.values_mut().nth(index).unwrap();
            let Some(frame) = rng.choice(frames(file)) else { continue };
            let offset = rng.usize(frame.start + 8..frame.end.min(frame.start + 120));
            file[offset] = rng.choice([0, 1, 2, 4, 5, 0xFF, file[offset].wrapping_add(1)]).unwrap();
            reseal(file, frame.start, frame.end);

            let trial = source.with_files(&files);
            let mut store = trial.open_unchecked().unwrap_or_else(|error| {
                assert!(matches!(error, Error::Damaged(_)), "{error}");
                let plan = Repair::plan_in(trial.disk.directory().unwrap(), small_options());
                plan.unwrap().unwrap().apply_from(version(0)).unwrap();
                trial.open_unchecked().unwrap()
            });
            store.commit(&[put("a", "1")]).remove(0).unwrap();
            store.housekeeper().compact().unwrap();
            drop(store);
            trial.open_unchecked().unwrap();
        }
    });
}

#[test]
fn a_length_past_the_end_of_the_file_is_not_believed() {
    let mut trial = Trial::start(0);
    trial.write(put("a", "1")).unwrap();
    let mut backup = trial.backup();
    let frame = frames(&backup).remove(1);
    backup[frame.start + 12..frame.start + 16].fill(0xFF);
    reseal(&mut backup, frame.start, frame.end);
    let loaded = trial.load_backup(&backup).map(drop);
    assert!(
        matches!(&loaded, Err(Error::Damaged(it)) if it.fault == Fault::CutShort),
        "{loaded:?}"
    );
}

#[test]
fn a_batch_that_skips_a_version_or_breaks_a_log_is_refused() {
    let mut trial = Trial::start(0);
    let close = Op::DeleteLog { log: key("closed"), forget: false };
    let ops = [append("l", 0..2).ops, append("closed", 0..1).ops, vec![close]];
    trial.write(Write::new(ops.concat())).unwrap();
    let entry = |number| Entry::plain(version(number), b"");
    for record in [
        Record::Key(key("a"), entry(1)),
        Record::Key(key("a"), entry(3)),
        Record::Append { log: key("l"), seqno: 3, entry: entry(2) },
        Record::Append { log: key("l"), seqno: 1, entry: entry(2) },
        Record::Append { log: key("new"), seqno: 1, entry: entry(2) },
        Record::Append { log: key("closed"), seqno: 0, entry: entry(2) },
        Record::Truncate { log: key("l"), below: 2, version: version(2) },
        Record::Truncate { log: key("new"), below: 0, version: version(2) },
    ] {
        let _note = OnFailure(format!("{record:?}"));
        let mut files = trial.disk.files();
        let segment = files.get_mut(FIRST_SEGMENT).unwrap();
        let (end, salt) = (frames(segment)[0].end, Salt(segment[20..28].try_into().unwrap()));
        let mut frame = FrameBuilder::default();
        frame.push(&record);
        let bytes = frame.seal(FrameKind::Batch, salt, end as u64, 0);
        segment[end..end + bytes.len()].copy_from_slice(bytes);
        assert_eq!(trial.refusal(&files).fault, Fault::Content);
    }
}
