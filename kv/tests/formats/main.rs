//! The frozen files of each format open whole.

mod format_1;
mod format_2;
mod format_3;
mod frozen;
