//! Who may do what.

mod browsers;
mod caller;
mod tokens;

pub(crate) use browsers::refuse_foreign_pages;
pub(crate) use caller::{Caller, Need};
pub(crate) use tokens::{Level, Tokens, TokensError};
