//! One key, or those under a prefix, at one version, as a stream in key order.

use std::iter;

use crate::ListQuery;
use crate::wire::{KeyInfo, Name, Payload};
use jiff::Timestamp;

use crate::cli::FULL_PAGE;
use crate::cli::failure::{Failure, Result};
use crate::cli::view::View;

/// Which keys a rollback is about.
pub(crate) enum Scope {
    Key(String),
    Prefix(String),
}

impl Scope {
    /// What all of its keys start with.
    pub(super) fn prefix(&self) -> &str {
        let (Self::Key(start) | Self::Prefix(start)) = self;
        start
    }
}

/// One key in a state.
pub(super) struct Stored {
    pub(super) key: Name,
    pub(super) version: u64,
    pub(super) value: Payload,
    pub(super) deadline: Option<Timestamp>,
    pub(super) leased: bool,
    pub(super) claimed_until: Option<Timestamp>,
}

pub(super) struct State<'a> {
    pub(super) version: u64,
    rest: Box<dyn Iterator<Item = Result<Stored>> + 'a>,
    first: Option<Stored>,
}

impl<'a> State<'a> {
    /// Reads the first page at once, so that a view that cannot be read fails here.
    pub(super) fn read(view: View, scope: &'a Scope) -> Result<Self> {
        let is_one_key = matches!(scope, Scope::Key(_));
        let mut query = ListQuery::default();
        (query.prefix, query.values) = (scope.prefix().to_owned(), true);
        // A key sorts before all others that start with it.
        query.limit = Some(if is_one_key { 1 } else { FULL_PAGE });
        let first_page = view.list(&query)?;
        let version = first_page.version;
        let pages = iter::successors(Some(Ok(first_page)), move |page| {
            let page = page.as_ref().ok().filter(|page| !is_one_key || page.keys.is_empty())?;
            query.advance(page).then(|| view.list(&query))
        });
        let is_in_scope = move |info: &KeyInfo| !is_one_key || info.key == scope.prefix();
        let mut rest = Box::new(pages.flat_map(move |page| match page {
            Ok(page) => page.keys.into_iter().filter(is_in_scope).map(stored).collect(),
            Err(failure) => vec![Err(failure)],
        }));
        Ok(Self { version, first: rest.next().transpose()?, rest })
    }

    /// The lowest key that has not been taken.
    pub(super) fn first_key(&self) -> Option<&Name> {
        self.first.as_ref().map(|first| &first.key)
    }

    /// Takes `key` if it is there. It must not be above [`State::first_key`].
    pub(super) fn take(&mut self, key: &Name) -> Result<Option<Stored>> {
        let taken = self.first.take_if(|first| first.key == *key);
        if taken.is_some() {
            self.first = self.rest.next().transpose()?;
        }
        Ok(taken)
    }
}

fn stored(info: KeyInfo) -> Result<Stored> {
    let time = |text: Option<String>| text.map(|it| it.parse().map_err(Failure::unfinished));
    Ok(Stored {
        key: info.name(),
        version: info.version,
        value: info.value.ok_or_else(|| Failure::unfinished("the server sent no value"))?,
        deadline: time(info.expires_at).transpose()?,
        leased: info.lease.is_some(),
        claimed_until: time(info.claimed_until).transpose()?,
    })
}
