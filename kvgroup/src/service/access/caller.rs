//! Authorization: checking one request's token or certificate against the current grants.

use kv::{Key, wire};
use tokio::sync::watch;

use super::tokens::{self, Certificate, Credential, Grant, Level, Tokens};

/// A level over a key, a log, or all names that start with some text.
pub(crate) type Permission<'a> = (Level, &'a [u8]);

pub(crate) struct Access {
    /// The grants in force. Without them, a caller may do anything.
    tokens: Option<watch::Sender<Tokens>>,
    /// Whether only callers with a certificate are served. With tokens, a token will do as well.
    needs_certificate: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    access: &'static Access,
    /// `None` if the caller has shown nothing that the server takes.
    credential: Option<Credential>,
}

pub(crate) enum Denied {
    NoToken,
    UnknownToken,
    NoCertificate,
    /// No token has the certificate's name.
    UnknownCertificate,
    /// The token has no grant of this level over this name, which is cut short if no key is so long.
    NoGrant(Level, String),
    NoGrantAnywhere(Level),
}

impl Access {
    pub(crate) fn new(tokens: Option<Tokens>, needs_certificate: bool) -> Self {
        Self { tokens: tokens.map(watch::Sender::new), needs_certificate }
    }

    pub(crate) fn needs_tokens(&self) -> bool {
        self.tokens.is_some()
    }

    /// Replaces the grants of a server that was started with some.
    pub(crate) fn reload(&self, tokens: Tokens) {
        if let Some(in_force) = &self.tokens {
            in_force.send_replace(tokens);
        }
    }

    /// `token` is asked for only if the server takes tokens. It goes before a certificate.
    pub(crate) fn caller<T: AsRef<[u8]>>(
        &'static self,
        certificate: Option<Certificate>,
        token: impl FnOnce() -> Option<T>,
    ) -> Caller {
        let token = self.tokens.as_ref().and_then(|_| token());
        let token = token.map(|token| Credential::token(token.as_ref()));
        Caller { access: self, credential: token.or(certificate.map(Credential::Certificate)) }
    }
}

impl Caller {
    /// The hash of its token, which is empty if it has none.
    pub(crate) fn identity(&self) -> &[u8] {
        match &self.credential {
            Some(Credential::Token(hash)) => hash,
            _ => &[],
        }
    }

    /// The name that the tokens file gives its token.
    pub(crate) fn name(&self) -> Option<Key> {
        self.access.tokens.as_ref()?.borrow().name_of(self.credential.as_ref()?).cloned()
    }

    /// Its name, or else a word that starts with `#`, as no name does.
    pub(crate) fn label(&self) -> Option<Key> {
        let (credential, tokens) = (self.credential?, self.access.tokens.as_ref()?.borrow());
        tokens.name_of(&credential).cloned().or_else(|| {
            let is_known = tokens.grants_of(&credential).is_some();
            Key::new(if is_known { "#unnamed" } else { "#unknown" }).ok()
        })
    }

    /// A number that stands for its token, and is safe to store: it is a hash of the token's hash.
    pub(crate) fn fingerprint(&self) -> Option<u128> {
        let Some(Credential::Token(hash)) = &self.credential else { return None };
        Some(u128::from_be_bytes(*tokens::hash(hash).first_chunk()?))
    }

    /// Its grants in the order of their prefixes, each once.
    pub(crate) fn grants(&self) -> Result<Vec<wire::Grant>, Denied> {
        let describe = |level: Level, prefix: &str| wire::Grant {
            level: level.word().to_owned(),
            prefix: prefix.to_owned(),
        };
        // This stands only if the server takes no tokens.
        let mut all = vec![describe(Level::Admin, "")];
        self.check_grants(|grants| {
            all = grants.iter().map(|it| describe(it.level, &it.prefix)).collect();
            None
        })?;
        all.sort();
        all.dedup();
        Ok(all)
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
        let Some(tokens) = &self.access.tokens else {
            let is_welcome = !self.access.needs_certificate || self.credential.is_some();
            return is_welcome.then_some(()).ok_or(Denied::NoCertificate);
        };
        let (tokens, credential) = (tokens.borrow(), self.credential.ok_or(Denied::NoToken)?);
        let grants = tokens.grants_of(&credential).ok_or(match credential {
            Credential::Token(_) => Denied::UnknownToken,
            Credential::Certificate(_) => Denied::UnknownCertificate,
        })?;
        find_denial(grants).map_or(Ok(()), Err)
    }

    /// For a request that lasts: resolves when a reload takes `need` away.
    pub(crate) async fn revoked(&self, need: Permission<'_>) -> Denied {
        let Some(tokens) = &self.access.tokens else { return std::future::pending().await };
        let mut reloads = tokens.subscribe();
        loop {
            if let Err(denied) = self.require([need]) {
                return denied;
            }
            let _ = reloads.changed().await;
        }
    }
}
