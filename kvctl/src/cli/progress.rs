//! Progress bars. They show only where standard error is a terminal, and vanish when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Counts things, such as `keys`, towards a total if one is known.
pub(crate) fn counting(things: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => bar(total, "{wide_bar} {human_pos}/{human_len} {msg}, {eta} left"),
        None => bar(total, "{spinner} {human_pos} {msg}"),
    }
    .with_message(things)
}

pub(crate) fn bytes() -> ProgressBar {
    bar(None, "{spinner} {bytes}, {bytes_per_sec}")
}

/// Shows that work of unknown length is going on.
pub(crate) fn during<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let bar = bar(None, "{spinner} {msg}, {elapsed}").with_message(doing);
    bar.enable_steady_tick(Duration::from_millis(100));
    work()
}

fn bar(total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style)
}
