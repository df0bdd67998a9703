//! Who may do what.
//!
//! The tokens file ([`tokens`]) grants each token a level over a prefix of names. A [`Caller`] is
//! checked against those grants.

mod caller;
mod tokens;

pub(crate) use caller::{Access, Caller, Denied, Permission};
pub(crate) use tokens::{Certificate, Level, Tokens, TokensError};
