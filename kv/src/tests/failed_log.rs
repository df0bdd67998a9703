//! A failed write or sync of the log ends all writing, and reads go on.

use crate::WriteError::{ConditionFailed, OutcomeUnknown, Unavailable};
use crate::simulation::*;
use crate::{Condition, Error, Health, Op, Write};

#[test]
fn every_answer_that_leaned_on_a_failed_sync_is_an_error() {
    let mut trial = Trial::start(0);
    trial.write(put("old", "1")).unwrap();
    trial.plan(Trigger::Sync(Purpose::Batch), Mishap::Error);
    let create = |name| put(name, "2").check(key(name), Condition::Absent);
    let read = Write::new([Op::Get(key("k")), Op::Delete(key("absent"))]);
    let answers = trial.commit(&[create("old"), create("k"), create("k"), read]);
    assert!(
        matches!(
            answers[..],
            [
                Err(ConditionFailed { .. }),
                Err(OutcomeUnknown(_)),
                Err(Unavailable(_)),
                Err(Unavailable(_))
            ]
        ),
        "{answers:?}"
    );
}

#[test]
fn after_a_short_write_or_a_failed_sync_nothing_touches_the_disk() {
    for_each_seed(50, |seed| {
        let mut trial = Trial::start(seed);
        trial.write(put("a", "1")).unwrap();
        trial.plan(Trigger::Call(seed % 2), Mishap::Error);
        assert!(matches!(trial.write(put("a", [2; 900])), Err(OutcomeUnknown(_))));
        let files = trial.disk.files();

        assert!(matches!(trial.write(put("a", "3")), Err(Unavailable(_))));
        assert_eq!(trial.reader().stats().health, Health::Failed);
        assert_eq!(trial.reader().get(&key("a")).unwrap().value(), b"1");
        assert!(!trial.store().housekeeper().step().unwrap());
        assert!(matches!(trial.store().housekeeper().compact(), Err(Error::Failed(_))));
        assert_eq!(trial.load_backup(&trial.backup()).unwrap().state.version, version(1));
        trial.close();
        assert!(trial.disk.files() == files);

        // What the next start shows, perhaps out of the cache alone, outlasts a power cut.
        trial.restart(Crash::Kill);
        trial.restart(Crash::PowerCut);
        trial.write(put("a", "4")).unwrap();
    });
}
