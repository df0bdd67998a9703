//! Runs the real binaries for the end-to-end tests.

#![allow(dead_code, unused_imports, unreachable_pub, reason = "each test program uses a part")]
#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

mod archive;
mod disk;
mod http;
mod nginx;
pub mod relay;
mod server;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use archive::Archive;
pub use disk::Disk;
pub use http::{Answer, Connection, Request};
pub use nginx::Nginx;
pub use rustix::process::Signal;
pub use server::{Launch, Server};

/// How long a test waits for something before it calls that a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The path of one of the workspace's programs. `cargo test` does not build a sibling's, so this
/// does.
pub fn binary(name: &str) -> PathBuf {
    static BUILT: OnceLock<HashMap<String, PathBuf>> = OnceLock::new();
    let build = || {
        let cargo = escargot::CargoBuild::new().arg("--workspace").bins().current_release();
        // `cargo test` sets these for the test, and ring's build script runs again whenever they
        // change, after which everything that uses TLS is compiled again.
        let of_this_package = std::env::vars_os().map(|(name, _)| name).filter(|name| {
            let name = name.to_string_lossy();
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        });
        let cargo = of_this_package.fold(cargo, escargot::CargoBuild::env_remove);
        let programs = cargo.exec().unwrap().filter_map(|message| {
            let message: serde_json::Value = message.unwrap().decode_custom().unwrap();
            let name = message["target"]["name"].as_str()?.to_owned();
            Some((name, message["executable"].as_str()?.into()))
        });
        programs.collect()
    };
    BUILT.get_or_init(build)[name].clone()
}

/// An address that was free a moment ago, for a program that cannot pick its own.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A generator seeded from `KV_TEST_SEED` or at random. It prints the seed.
pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("KV_TEST_SEED").map_or(fastrand::u64(..), |it| it.parse().unwrap());
    eprintln!("KV_TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
