//! Past a limit, a write is refused and changes nothing.

use crate::simulation::*;
use crate::{
    Health, Interval, Op, OpFailure, OpResult, Options, Range, ReadError, Step, Store, Txn, Write,
    WriteError,
};

fn store(options: Options) -> Store {
    Trial::new(0, options).open_unchecked().unwrap()
}

#[test]
fn one_write_deletes_at_most_ten_thousand_keys_by_prefix() {
    let mut store = store(Options::default());
    store.commit(&Vec::from_iter((0..=10_000).map(|n| put(&format!("k{n}"), ""))));
    let by_prefix = |prefixes: &[&str]| {
        Write::new(Vec::from_iter(prefixes.iter().map(|it| Op::DeletePrefix(it.to_string()))))
    };
    let writes =
        [by_prefix(&["k"]), by_prefix(&["k1", "k"]), by_prefix(&["k0"]), by_prefix(&["k"])];
    let mut answers = store.commit(&writes);
    assert_eq!(op_failure(&answers[0]), Some(OpFailure::TooManyKeys));
    assert_eq!(op_failure(&answers[1]), Some(OpFailure::TooManyKeys));
    assert_eq!(answers.remove(3).unwrap().results, [OpResult::Deleted(10_000)]);
}

#[test]
fn one_write_cannot_go_over_the_same_keys_again_and_again() {
    let mut store = store(Options::default());
    store.commit(&Vec::from_iter((0..1000).map(|n| put(&format!("k{n}"), ""))));
    let repeated = |times| Write::new(vec![Op::DeletePrefix("k".to_owned()); times]);
    let answers = store.commit(&[repeated(102), repeated(101)]);
    assert_eq!(op_failure(&answers[0]), Some(OpFailure::TooManyKeys));
    assert!(answers[1].is_ok());

    // What another write of the batch deleted does not count.
    store.commit(&Vec::from_iter((0..1000).map(|n| put(&format!("k{n}"), ""))));
    assert!(store.commit(&[repeated(1), repeated(102)]).iter().all(Result::is_ok));
}

#[test]
fn a_small_request_cannot_ask_for_unbounded_bytes() {
    let mut store = store(Options::default());
    store.commit(&[put("big", vec![1; 1 << 20])]);
    let gets = |count| Write::new(vec![Op::Get(key("big")); count]);
    let touches = Write::new(vec![Op::Touch { key: key("big"), ttl: None }; 65]);
    let answers =
        store.commit(&[gets(16), gets(17), gets(1).idempotent([1; 16], [1; 16]), touches]);
    assert!(answers[0].is_ok());
    let expected =
        [OpFailure::AnswerTooLarge, OpFailure::AnswerTooLargeToRemember, OpFailure::WriteTooLarge];
    assert_eq!(Vec::from_iter(answers.iter().filter_map(op_failure)), expected);
    assert_eq!(store.reader().version(), version(1));
}

#[test]
fn a_full_memory_budget_refuses_only_growth_and_never_blocks_a_start() {
    let mut trial = Trial::start(0);
    trial.commit(&[put("a", [1; 3000]), put("b", [1; 3000])]);
    trial.close();
    trial.options.max_memory_bytes = 2000;
    let mut store = trial.open_unchecked().unwrap();
    assert_eq!(store.reader().stats().health, Health::MemoryFull);

    let writes = [put("c", ""), put("a", "less"), Write::delete(key("b")), put("c", "")];
    let answers = store.commit(&writes);
    assert!(matches!(answers[..], [Err(WriteError::MemoryFull), Ok(_), Ok(_), Ok(_)]));
    assert_eq!(store.reader().stats().health, Health::Ok);
}

#[test]
fn expired_keys_count_against_a_delete_by_prefix() {
    let mut trial = Trial::new(0, Options::default());
    let mut store = trial.open_unchecked().unwrap();
    store.commit(&Vec::from_iter((0..20_000).map(|n| put_for(&format!("k{n}"), 1))));
    trial.pass_time(1);
    let repeated = |times| Write::new(vec![Op::DeletePrefix("k".to_owned()); times]);
    let answers = store.commit(&[repeated(300), repeated(5)]);
    assert!(matches!(answers[0], Err(WriteError::OpFailed { op: 5, .. })), "{:?}", answers[0]);
    assert!(answers[1].is_ok());
}

#[test]
fn health_agrees_with_the_last_write_that_asked_for_memory() {
    let mut store = store(Options { max_memory_bytes: 50_000, ..Options::default() });
    let mut health_after = |write| {
        let is_stored = store.commit(&[write])[0].is_ok();
        (is_stored, store.reader().stats().health)
    };
    assert_eq!(health_after(put("never fits", [1; 60_000])), (false, Health::Ok));
    assert_eq!(health_after(put("a", [1; 30_000])), (true, Health::Ok));
    assert_eq!(health_after(put("b", [1; 30_000])), (false, Health::MemoryFull));
    assert_eq!(health_after(put("a", [2; 30_000])), (true, Health::MemoryFull));
    assert_eq!(health_after(put("small", "1")), (true, Health::Ok));
    assert_eq!(health_after(put("b", [1; 30_000])), (false, Health::MemoryFull));
    assert_eq!(health_after(Write::delete(key("a"))), (true, Health::Ok));
}

#[test]
fn claims_empty_a_full_store_and_take_it_only_a_sixteenth_further() {
    let mut store = store(Options { max_memory_bytes: 160_000, ..Options::default() });
    store.commit(&Vec::from_iter((0..2000).map(|n| put(&format!("q/{n}"), ""))));
    let answers = store.commit(&vec![claim("q/", 10, 1000); 200]);
    assert!(matches!(answers[..], [Ok(_), .., Err(WriteError::MemoryFull)]));
    assert!((169_000..=170_000).contains(&store.reader().stats().memory_bytes));
}

#[test]
fn the_budget_counts_what_the_allocator_rounds_up() {
    let mut store = store(Options::default());
    store.commit(&[put("a", vec![1; 16_385])]);
    assert!(store.reader().stats().memory_bytes > 20_480);
}

#[test]
fn ranges_of_small_values_cannot_ask_for_an_unbounded_answer() {
    let mut store = store(Options::default());
    store.commit(&Vec::from_iter((0..1000).map(|n| put(&format!("k{n}"), ""))));
    let success = vec![Step::Range(Range::new(Interval::all()).into()); 200];
    let answers = store.commit(&[Write::new([Op::Txn(Txn { success, ..Txn::default() })])]);
    assert_eq!(op_failure(&answers[0]), Some(OpFailure::AnswerTooLarge));
}

#[test]
fn a_range_loads_no_more_of_the_past_than_half_the_budget() {
    let (history_bytes, history_disk_bytes) = (0, None);
    let mut store = store(Options {
        max_memory_bytes: 8 << 20,
        history_bytes,
        history_disk_bytes,
        ..Options::default()
    });
    store.commit(&Vec::from_iter((0..6).map(|n| put(&format!("k{n}"), vec![1; 1 << 20]))));
    (0..2).for_each(|_| drop(store.commit(&[put("later", "")])));
    let read = |limit| {
        store.reader().range(&Range { limit, ..Range::new(Interval::all()) }, Some(version(6)))
    };
    assert_eq!(read(usize::MAX), Err(ReadError::TooLarge));
    assert_eq!(read(2).map(|found| (found.entries.len(), found.count)), Ok((2, 6)));
}
