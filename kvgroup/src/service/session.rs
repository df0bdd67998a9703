//! One request's way into the store: who is calling, and whether this server may answer.

use futures_util::future::Either;
use futures_util::{FutureExt, TryFutureExt};
use kv::Key;
use kv::wire::Identity;

use super::access::{Caller, Certificate, Denied, Level};
use super::{Error, Service};

/// A session keeps only the hash of its token, and looks up the current grants at each check. So a
/// reload of the tokens also affects requests that are already running.
#[derive(Clone, Copy)]
pub(crate) struct Session {
    pub(crate) service: &'static Service,
    pub(super) caller: Caller,
}

impl Service {
    /// Opens a session, which checks nothing yet. `token` is called only if the server takes tokens.
    pub(crate) fn session<T: AsRef<[u8]>>(
        &'static self,
        certificate: Option<Certificate>,
        token: impl FnOnce() -> Option<T>,
    ) -> Session {
        Session { service: self, caller: self.access.caller(certificate, token) }
    }
}

impl Session {
    /// Refuses a caller whom the server does not know.
    pub(crate) fn authenticate(&self) -> Result<(), Denied> {
        self.caller.require([])
    }

    /// Refuses unless the caller has `level` over `name`, and so over all names that start with it.
    /// Reads and writes check this themselves. A protocol calls it to refuse before it reads a body.
    pub(crate) fn require(&self, level: Level, name: impl AsRef<[u8]>) -> Result<(), Denied> {
        self.caller.require([(level, name.as_ref())])
    }

    /// Refuses unless the caller has `level` over some prefix.
    pub(crate) fn require_somewhere(&self, level: Level) -> Result<(), Denied> {
        self.caller.require_somewhere(level)
    }

    /// What the metrics and the logs call the caller: its token's name, `#unnamed` or `#unknown`.
    /// It is `None` if the caller has shown nothing, or the server takes no tokens.
    pub(crate) fn caller_label(&self) -> Option<Key> {
        self.caller.label()
    }

    pub(crate) fn whoami(&self) -> Result<Identity, Denied> {
        let name = self.caller.name().map(|name| name.to_string());
        Ok(Identity { name, grants: self.caller.grants()? })
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.require(Level::Admin, "").is_ok()
    }

    /// Runs `serve`, and checks before and after it that this server owns its archive. A protocol
    /// wraps this around everything that decides an answer.
    ///
    /// As an `async fn` it would hold two copies of `serve`, and every request would pay to move them.
    pub(crate) fn while_owner<T, F: Future<Output = T>>(
        &self,
        serve: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F> {
        let service = self.service;
        let Some(ownership) = &service.ownership else { return Either::Left(serve.map(Ok)) };
        // Boxed, so that requests without an archive keep a small future.
        let answer = Box::pin(ownership.guard(serve));
        Either::Right(answer.map_err(|(not_owner, outcome)| Error::NotOwner(not_owner, outcome)))
    }
}
