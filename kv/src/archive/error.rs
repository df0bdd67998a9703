//! What can go wrong with an archive. Each error names the object or the cause, and no secret.

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write an archive.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL, or the variables that go with it, cannot be used.
    #[error("{0}")]
    Url(String),
    /// A request failed. Another try may work.
    #[error("{0}")]
    Storage(String),
    /// The storage refused a request, and will do so again until someone acts.
    #[error("{0}")]
    Refused(String),
    /// Nothing has been archived at this URL.
    #[error("{0} holds no archive")]
    Empty(String),
    /// This object is not there, though others show that it was.
    #[error("the archive's object {0} is missing")]
    Missing(String),
    /// An object is not as it was written.
    #[error("the archive's object {object} is damaged: {fault}")]
    #[non_exhaustive]
    Damaged {
        /// Its name.
        object: String,
        /// What is wrong with it.
        fault: String,
    },
    /// A newer release wrote this object.
    #[error("the archive's object {0} has a format that this release does not read; upgrade it")]
    UnknownFormat(String),
    /// The archive does not hold the version or the time that was asked for.
    #[error("{0}")]
    NotKept(String),
    /// The archive is not this server's to write.
    #[error("{0}")]
    NotOwner(String),
    /// The data directory failed.
    #[error(transparent)]
    Store(#[from] crate::Error),
}

impl Error {
    pub(super) fn damaged(object: &str, fault: impl ToString) -> Self {
        Self::Damaged { object: object.to_owned(), fault: fault.to_string() }
    }

    /// Whether an object is missing or damaged.
    pub(super) fn is_damage(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Damaged { .. })
    }
}
