//! What it takes to keep a copy of the store elsewhere: a [`Backup`](crate::Backup), and then each
//! frame of the log.
//!
//! [`Store::identify`](crate::Store::identify) gives a store an identity, after which every frame
//! begins with a [`Mark`]. A [`Cursor`] reads frames once they are durable, and costs commits
//! nothing. A [`Mirror`] gets them at once, and commits wait for it. A [`Rebuild`] makes a store of a
//! backup and frames again.
//!
//! It is public only for the archive and its tests. With the hidden methods that go with it, it may change in any release.
//!
//! ```
//! use kv::shipping::{Keep, Rebuild};
//! use kv::{Key, Options, Store, Write};
//!
//! # let directory = tempfile::tempdir()?;
//! let mut store = Store::open(&directory, Options::default())?;
//! store.identify()?;
//! let mut cursor = store.cursor().expect("it has no other");
//! let mut copy = Rebuild::load(store.reader().backup()?, "backup", &Keep::Everything)?;
//!
//! store.commit(&[Write::put(Key::new("name")?, "ada")]).remove(0)?;
//! cursor.read(copy.mark().serial, 1 << 20, |frame| assert!(copy.apply(frame, None)))?;
//! assert_eq!(copy.summary().keys, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cursor;

pub use cursor::Cursor;

pub use crate::format::{Mark, MarkedFrame, StoreId};
pub use crate::offline::{EmptyDirectory, Keep, Rebuild, Takeover};
pub use crate::wal::Mirror;
