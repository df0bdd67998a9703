//! Authorization: checking one request's token against the current grants.

use kv::Key;
use tokio::sync::watch;

use super::tokens::{self, Grant, Level, TokenHash, Tokens};

/// A level over a key, a log, or all names that start with some text.
pub(crate) type Permission<'a> = (Level, &'a [u8]);

/// The grants in force, or `None` if anyone may do anything.
pub(crate) struct Access(Option<watch::Sender<Tokens>>);

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    access: &'static Access,
    /// `None` if the request has no token, or the server takes none.
    token: Option<TokenHash>,
}

pub(crate) enum Denied {
    NoToken,
    UnknownToken,
    /// The token has no grant of this level over this name, which is cut short if no key is so long.
    NoGrant(Level, String),
    NoGrantAnywhere(Level),
}

impl Access {
    pub(crate) fn new(tokens: Option<Tokens>) -> Self {
        Self(tokens.map(watch::Sender::new))
    }

    pub(crate) fn needs_tokens(&self) -> bool {
        self.0.is_some()
    }

    /// Replaces the grants of a server that was started with some.
    pub(crate) fn reload(&self, tokens: Tokens) {
        if let Some(in_force) = &self.0 {
            in_force.send_replace(tokens);
        }
    }

    /// `token` is asked for only if the server takes tokens.
    pub(crate) fn caller<T: AsRef<[u8]>>(
        &'static self,
        token: impl FnOnce() -> Option<T>,
    ) -> Caller {
        let token = self.0.as_ref().and_then(|_| token());
        Caller { access: self, token: token.map(|token| tokens::hash(token.as_ref())) }
    }
}

impl Caller {
    /// The hash of its token, which is empty if it has none.
    pub(crate) fn identity(&self) -> &[u8] {
        self.token.as_ref().map_or(&[], |hash| hash)
    }

    /// The name that the tokens file gives its token.
    pub(crate) fn name(&self) -> Option<Key> {
        self.access.0.as_ref()?.borrow().name_of(self.token.as_ref()?).cloned()
    }

    /// A number that stands for its token, and is safe to store: it is a hash of the token's hash.
    pub(crate) fn fingerprint(&self) -> Option<u128> {
        Some(u128::from_be_bytes(*tokens::hash(&self.token?).first_chunk()?))
    }

    /// Refuses unless the token is known, and has a grant for each of `needs`.
    pub(crate) fn require<'a>(
        &self,
        needs: impl IntoIterator<Item = Permission<'a>>,
    ) -> Result<(), Denied> {
        self.check_grants(|grants| {
            let granted = |(level, name): &Permission| {
                grants
                    .iter()
                    .any(|it| it.level.includes(*level) && name.starts_with(it.prefix.as_bytes()))
            };
            let (level, name) = needs.into_iter().find(|need| !granted(need))?;
            Some(Denied::NoGrant(level, format!("{:.1024}", String::from_utf8_lossy(name))))
        })
    }

    /// Refuses unless the token has `level` over some prefix.
    pub(crate) fn require_somewhere(&self, level: Level) -> Result<(), Denied> {
        self.check_grants(|grants| {
            let granted = grants.iter().any(|grant| grant.level.includes(level));
            (!granted).then_some(Denied::NoGrantAnywhere(level))
        })
    }

    fn check_grants(
        &self,
        find_denial: impl FnOnce(&[Grant]) -> Option<Denied>,
    ) -> Result<(), Denied> {
        let Some(tokens) = &self.access.0 else { return Ok(()) };
        let tokens = tokens.borrow();
        let grants = tokens.grants_of(&self.token.ok_or(Denied::NoToken)?);
        find_denial(grants.ok_or(Denied::UnknownToken)?).map_or(Ok(()), Err)
    }

    /// For a request that lasts: resolves when a reload takes `need` away.
    pub(crate) async fn revoked(&self, need: Permission<'_>) -> Denied {
        let Some(tokens) = &self.access.0 else { return std::future::pending().await };
        let mut reloads = tokens.subscribe();
        loop {
            if let Err(denied) = self.require([need]) {
                return denied;
            }
            let _ = reloads.changed().await;
        }
    }
}
