//! Ties the store to its Lean model: replays the runs that the model printed, and expects the same
//! answers. `docs/proof.md` describes the model and the file.

mod answer;
mod request;

use kv::{Options, Scan, Store, Write};
use request::{key, number};
use tempfile::TempDir;

const VECTORS: &str = include_str!("../../proof/vectors.txt");

#[test]
fn the_store_answers_as_the_lean_model_does() {
    let mut run: Option<Run> = None;
    let mut compared = 0;
    for (text, number) in VECTORS.lines().zip(1..).filter(|(text, _)| !text.starts_with('#')) {
        if let Some(seed) = text.strip_prefix("seed ") {
            run = Some(Run::new(seed));
            continue;
        }
        let (request, expected) = text.split_once(" -> ").expect("a request and its answer");
        let run = run.as_mut().expect("a seed comes first");
        for (line, actual) in run.play(Line { number, request, expected }) {
            let Line { number, request, expected } = line;
            assert_eq!(actual, expected, "vectors.txt:{number}, seed {}: {request}", run.seed);
            compared += 1;
        }
    }
    assert!(compared > 0, "there are no vectors");
    assert_eq!(compared, VECTORS.matches(" -> ").count(), "some writes were never committed");
}

struct Line {
    number: usize,
    request: &'static str,
    expected: &'static str,
}

/// One seed's store, and the writes that wait for its next commit.
struct Run {
    seed: &'static str,
    store: Option<Store>,
    directory: TempDir,
    waiting: Vec<(Line, Write)>,
}

impl Run {
    fn new(seed: &'static str) -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        Self { seed, store: None, directory, waiting: Vec::new() }
    }

    fn store(&mut self) -> &mut Store {
        let open = || Store::open(&self.directory, Options::default()).expect("the store opens");
        self.store.get_or_insert_with(open)
    }

    /// The lines that `line` settles, each with the store's answer.
    fn play(&mut self, line: Line) -> Vec<(Line, String)> {
        let (verb, rest) = line.request.split_once(' ').unwrap_or((line.request, ""));
        let reader = self.store().reader();
        let actual = match (verb, &rest.split(' ').collect::<Vec<_>>()[..]) {
            ("write", _) => {
                self.waiting.push((line, request::write(rest)));
                return Vec::new();
            }
            ("commit", _) => return self.commit(line),
            ("reopen", _) => {
                self.store.take().expect("it is open").close().expect("the store closes");
                format!("v{}", self.store().recovered().version)
            }
            ("query", _) => answer::write(&reader.query(&request::write(rest))),
            ("get", [name]) => answer::or_none(reader.get(&key(name)).as_ref().map(answer::entry)),
            ("head", [log]) => {
                answer::or_none(reader.log_head(&key(log)).as_ref().map(answer::numbered))
            }
            ("scan", [log, from, limit]) => {
                let mut scan = Scan::new(number(from));
                scan.limit = number(limit) as usize;
                answer::page(&reader.scan_log(&key(log), &scan).expect("the present is not gone"))
            }
            _ => panic!("vectors.txt:{}: unknown request", line.number),
        };
        vec![(line, actual)]
    }

    fn commit(&mut self, line: Line) -> Vec<(Line, String)> {
        let (lines, writes): (Vec<_>, Vec<_>) = self.waiting.drain(..).unzip();
        let store = self.store();
        let results = store.commit(&writes);
        let sync = if store.sync_time().is_some() { "sync" } else { "no sync" };
        let summary = (line, format!("{sync} v{}", store.reader().version()));
        lines.into_iter().zip(results.iter().map(answer::write)).chain([summary]).collect()
    }
}
