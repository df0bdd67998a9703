//! The library and the program against scripted servers, for what a real one cannot be made to do.
//! The tests against a real server are in `kvgroup/tests/kvctl`.

#![allow(clippy::unwrap_used)]

mod dotenv;
mod edit;
mod folder;
mod import;
mod mock;
mod offline;
mod program;
mod retries;
mod streams;
