//! A backup is whole, or it is refused.

use std::io::Read;

use crate::Error;
use crate::simulation::*;

fn small_store() -> Trial {
    let mut trial = Trial::start(0);
    trial.commit(&[put_for("a", 500), append("l", 0..2).idempotent([1; 16], [0; 16])]);
    trial.compact();
    trial.write(put("b", "2")).unwrap();
    trial.write(truncate("l", 1)).unwrap();
    trial
}

#[test]
fn any_flipped_bit_and_any_other_length_is_refused() {
    let trial = small_store();
    let backup = trial.backup();
    let is_refused = |bytes: &[u8]| matches!(trial.load_backup(bytes), Err(Error::Damaged(_)));
    assert!(!is_refused(&backup));
    for bit in 0..8 * backup.len() {
        let mut bytes = backup.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(is_refused(&bytes), "bit {bit}");
    }
    assert!((0..backup.len()).all(|length| is_refused(&backup[..length])));
    assert!(is_refused(&[&backup[..], &[0]].concat()));
}

#[test]
fn a_large_frame_is_not_read_before_it_is_asked_for() {
    let mut trial = Trial::start(0);
    trial.write(put("large", vec![1; 2 << 20])).unwrap();
    let mut backup = trial.reader().backup().unwrap();
    backup.read_exact(&mut [0; 1000]).unwrap();
    trial.disk.flip_a_bit("log-0000000002", 1 << 20);
    assert!(backup.read_to_end(&mut Vec::new()).is_err());
}

#[test]
fn rot_on_the_disk_ends_the_stream_with_an_error() {
    let trial = small_store();
    for name in ["snapshot-0000000002", "log-0000000002"] {
        trial.disk.flip_a_bit(name, 70);
        let read = trial.reader().backup().unwrap().read_to_end(&mut Vec::new());
        let error = read.unwrap_err().downcast::<Error>().unwrap();
        assert!(matches!(&error, Error::Damaged(it) if it.path.ends_with(name)), "{error}");
        trial.disk.flip_a_bit(name, 70);
    }
}
