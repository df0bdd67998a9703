//! Macros that compile only while an item has the shape that it was released with, and the names
//! that those shapes need.

pub(crate) use std::borrow::Borrow;
pub(crate) use std::error::Error as StdError;
pub(crate) use std::fmt::{Debug, Display};
pub(crate) use std::hash::Hash;
pub(crate) use std::io::{self, BufRead, Read};
pub(crate) use std::num::NonZeroUsize;
use std::panic::{RefUnwindSafe, UnwindSafe};
pub(crate) use std::path::{Path, PathBuf};
pub(crate) use std::process::ExitCode;
pub(crate) use std::str::FromStr;
pub(crate) use std::sync::{Arc, mpsc::Receiver};
pub(crate) use std::task::{Context, Poll};
pub(crate) use std::time::{Duration, Instant, SystemTime};

pub(crate) use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

macro_rules! trait_alias {
    ($name:ident = $($bounds:tt)+) => {
        pub(crate) trait $name: $($bounds)+ {}
        impl<T: $($bounds)+> $name for T {}
    };
}
trait_alias!(Shared = Send + Sync + Unpin + Debug + 'static);
trait_alias!(Plain = Shared + UnwindSafe + RefUnwindSafe);
trait_alias!(Value = Plain + Clone + Eq);
trait_alias!(Json = Value + Serialize + DeserializeOwned);

/// The types implement the traits.
macro_rules! implement {
    ($($type:ty),+: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

/// A struct, or a `non_exhaustive` variant, has these fields with exactly these types.
macro_rules! fields {
    ($struct:ident { $($field:ident: $type:ty),+ $(,)? }) => {
        const _: fn($struct) = |it| { $(let _: *const $type = &raw const it.$field;)+ };
    };
    ($enum:ident::$variant:ident { $($field:ident: $type:ty),* }) => {
        const _: fn($enum) = |it| {
            if let $enum::$variant { $($field,)* .. } = it {
                $(let _: *const $type = &raw const $field;)*
            }
        };
    };
}

/// Each variant can be built from these fields, so it has no others.
macro_rules! variants {
    ($enum:ident {
        $($variant:ident $(($($part:ty),+))? $({ $($field:ident: $type:ty),+ })?),+ $(,)?
    }) => {
        $(variants!(@ $enum $variant $(($($part),+))? $({ $($field: $type),+ })?);)+
    };
    (@ $enum:ident $variant:ident) => {
        const _: fn() -> $enum = || $enum::$variant;
    };
    (@ $enum:ident $variant:ident ($($part:ty),+)) => {
        const _: fn($($part),+) -> $enum = $enum::$variant;
    };
    (@ $enum:ident $variant:ident { $($field:ident: $type:ty),+ }) => {
        const _: fn($($type),+) -> $enum = |$($field),+| $enum::$variant { $($field),+ };
    };
}

/// The functions of a type or a module take all that these signatures take, and return the same.
macro_rules! functions {
    ($($owner:ident)::+ {
        $(fn $name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?;)+
    }) => {
        const _: () = {
            use $($owner)::+ as owner;
            $(fn $name($($argument: $type),*) $(-> $output)? { owner::$name($($argument),*) })+
        };
    };
}
