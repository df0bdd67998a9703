//! Real owners and real stores, on a simulated bucket and in virtual time.
//!
//! There is one thread. Concurrency comes from nesting: before and after each request, and in each
//! sleep, the [`World`](world::World) may run steps of other tasks and other servers, for any length
//! of virtual time. To the process that made the request, that is a pause.
//!
//! | file | its task |
//! |---|---|
//! | [`bucket`] | A process's way to the bucket and the clock, and what can go wrong on it. |
//! | [`model`] | Every state that any store has been in, and the promises about them. |
//! | [`server`] | One process: a store and its owner. |
//! | [`world`] | All of these together, and the restores that audit them. |
//! | [`random`] | Seeded runs, and the proof that they find a broken protocol. |
//! | [`group`] | Three servers with `--standby`, which all run on while one of them sleeps. |
//! | [`failovers`] | Seeded runs and stories of such a group. |
//! | [`takeovers`], [`restores`] | Stories that chance would seldom tell. |

mod bucket;
mod failovers;
mod group;
mod model;
mod random;
mod restores;
mod server;
mod takeovers;
mod world;
