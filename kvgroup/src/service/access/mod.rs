//! Who may do what.
//!
//! The tokens file ([`tokens`]) grants each token a level over a prefix of names. A [`Caller`] keeps
//! only its token's hash, and is judged against the grants in force each time that it asks. So a
//! reload also reaches the requests that are already running.

mod caller;
mod tokens;

pub(crate) use caller::{Access, Caller, Denied, Need};
pub(crate) use tokens::{Level, Tokens, TokensError};
