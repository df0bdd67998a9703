//! Every release must read these files of format 3. They are frozen: never write them again.
//!
//! They hold what format 3 added, once under `early/` in the snapshot and once under `late/` in the log.
//! The directory also has the files before that snapshot. The clock stood in the year 2001.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use kv::{Key, OpResult, Options, Store, Version, Write};

use crate::frozen;

fn assert_holds_the_data(store: &mut Store) -> Result<(), Box<dyn Error>> {
    for (half, number) in [("early", 0), ("late", 1)] {
        let (reader, base) = (store.reader(), 6 * number);
        let odd = Key::from_bytes(&[half.as_bytes(), b"/\xFF\0"].concat())?;
        let entry = reader.get(&odd).ok_or("the odd key is gone")?;
        assert_eq!(entry.value(), b"second");
        assert_eq!(
            (entry.created().get(), entry.version().get(), entry.puts()),
            (base + 2, base + 3, 2)
        );
        let time = UNIX_EPOCH + Duration::from_millis(1_000_000_000_000 + number);
        assert_eq!((entry.written_at(), entry.written_by()), (Some(time), Some(Key::new("ada")?)));
        let alias = -7 - number.cast_signed();
        assert_eq!((entry.lease_alias(), entry.lease()), (alias, Version::new(base + 1)));
        assert_eq!(reader.lease_id(alias), entry.lease());

        assert_eq!(
            reader.get(&Key::new(format!("{half}/dead/job"))?).ok_or("no dead letter")?.value(),
            b"poison"
        );
        let id = [number as u8 + 1; 16];
        let answer = store.commit(&[Write::default().idempotent(id, id)]).remove(0)?;
        assert_eq!(answer.results, [OpResult::Claimed { jobs: Vec::new(), dead: 1 }]);
    }
    Ok(())
}

#[test]
fn the_data_directory_opens_with_its_history() {
    let copy = frozen::copy_of_directory("format-3").unwrap();
    let mut options = Options::default();
    options.history_disk_bytes = None;
    let mut store = Store::open(&copy, options).unwrap();
    let odd = Key::from_bytes(b"early/\xFF\0").unwrap();
    let first = store.reader().get_at(&odd, Version::new(2).unwrap()).unwrap();
    assert_eq!(first.unwrap().value(), b"first");
    assert_holds_the_data(&mut store).unwrap();
}

#[test]
fn the_backup_restores() {
    let (backup, directory) = (frozen::backup("format-3"), tempfile::tempdir().unwrap());
    assert_eq!(kv::restore(&backup, &directory).unwrap().keys, 4);
    assert_holds_the_data(&mut Store::open(&directory, Options::default()).unwrap()).unwrap();
}
