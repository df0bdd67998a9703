//! Locks and queues while the server is killed with SIGKILL at random moments.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use jiff::Timestamp;
use kvctl::wire::ProblemKind;
use kvctl::{ClaimOptions, Client};

use crate::harness::{PATIENCE, eventually, seeded};
use crate::rig::Rig;

#[test]
fn a_lock_never_has_two_holders() {
    const RIVALS: usize = 6;
    let (mut rig, mut random) = (Rig::start(&[]), seeded());
    let script = "echo $KV_FENCING_TOKEN >> tokens
        until [ -e done-$KV_FENCING_TOKEN ]; do sleep 0.005; done";
    let lock = ["lock", "l", "--ttl", "20s", "--wait", "--", "sh", "-c", script];
    let rivals = [(); RIVALS].map(|()| rig.spawn(&lock));
    let file = rig.path("tokens");
    let tokens = || -> Vec<u64> {
        fs::read_to_string(&file)
            .unwrap_or_default()
            .lines()
            .map(|it| it.parse().unwrap())
            .collect()
    };
    for turn in 1..=RIVALS {
        eventually("the lock is handed over", || tokens().len() >= turn);
        rig.await_line_of(RIVALS - turn);
        if random.bool() {
            rig.kill();
            rig.restart();
            rig.await_line_of(RIVALS - turn);
        }
        // All the others have been told to wait, and the holder's command is still running.
        assert_eq!(tokens().len(), turn);
        fs::write(rig.path(&format!("done-{}", tokens()[turn - 1])), "").unwrap();
        thread::sleep(Duration::from_micros(random.u64(..40_000)));
        rig.kill();
        rig.restart();
    }
    for rival in rivals {
        let (code, errors) = rival.finish();
        assert_eq!(code, 0, "{errors}");
    }
    assert!(tokens().is_sorted_by(|earlier, later| earlier < later), "{:?}", tokens());
}

const HOLD: Duration = Duration::from_millis(400);

/// A claim that a worker was told of.
#[derive(Debug)]
struct Claim {
    attempts: u32,
    until: Timestamp,
    given_back: bool,
    finished: bool,
}

/// The claims on each job.
type Claims = Mutex<BTreeMap<String, Vec<Claim>>>;

/// Claims jobs, of which it finishes most, gives some back and drops some.
fn work(client: &Client, claims: &Claims, mut random: fastrand::Rng) {
    let options = ClaimOptions::default().hold(HOLD).wait(Duration::from_millis(50));
    for job in client.claim("jobs/", options.limit(random.u64(1..4))).unwrap() {
        let accepted = |result: Result<bool, kvctl::Error>| match result {
            Err(error) if error.is(ProblemKind::ConditionFailed) => false,
            Err(error) if error.is(ProblemKind::KeyNotFound) => false,
            result => result.unwrap(),
        };
        let choice = random.u8(..10);
        let claim = Claim {
            attempts: job.attempts.unwrap(),
            until: job.claimed_until.unwrap().parse().unwrap(),
            given_back: choice == 0
                && accepted(client.give_back(&job.key, job.version).map(|()| true)),
            finished: choice > 1 && accepted(client.delete_if(&job.key, job.version)),
        };
        claims.lock().unwrap().entry(job.key).or_default().push(claim);
    }
}

#[test]
fn no_job_is_lost_or_has_two_running_claims() {
    let (mut rig, mut random) = (Rig::start(&[]), seeded());
    let client = rig.client().with_timeout(PATIENCE);
    let (pushed, claims) =
        (Mutex::new(vec![client.push("jobs/", "").unwrap().0]), Claims::default());
    // The threads work until this is dropped, as it is by a panic too.
    let crashing = Arc::new(());
    let go_on = Arc::downgrade(&crashing);
    thread::scope(|scope| {
        let (client, claims, go_on, _crashing) = (&client, &claims, &go_on, crashing);
        scope.spawn(|| {
            while go_on.strong_count() > 0 {
                let (key, _) = client.push("jobs/", "").unwrap();
                pushed.lock().unwrap().push(key);
            }
        });
        for mut random in [(); 4].map(|()| random.fork()) {
            scope.spawn(move || {
                while go_on.strong_count() > 0 {
                    work(client, claims, random.fork());
                }
            });
        }
        for _ in 0..5 {
            let enough = claims.lock().unwrap().len() + random.usize(10..40);
            eventually("more jobs are claimed", || claims.lock().unwrap().len() >= enough);
            rig.restart();
        }
    });
    eventually("the queue is empty", || {
        work(&client, &claims, random.fork());
        client.status().unwrap().keys == 0
    });

    let (pushed, claims) = (pushed.into_inner().unwrap(), claims.into_inner().unwrap());
    assert!(claims.keys().eq(&pushed), "the jobs that were claimed are not those that were pushed");
    for (job, mut claims) in claims {
        claims.sort_by_key(|claim| claim.attempts);
        assert!(claims.last().unwrap().finished, "{job} was lost: {claims:?}");
        for (earlier, later) in claims.iter().zip(&claims[1..]) {
            let lapsed = later.until.duration_since(earlier.until) >= HOLD.try_into().unwrap();
            let over = !earlier.finished && (earlier.given_back || lapsed);
            assert!(over && earlier.attempts < later.attempts, "{job}: {claims:?}");
        }
    }
}
