//! A progress bar that appears only for a slow transfer, and only on a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::Console;

const SHOW_AFTER: Duration = Duration::from_millis(300);

/// The progress bar of one transfer. Dropping it clears it.
pub(crate) struct TransferBar {
    bar: ProgressBar,
    is_enabled: bool,
}

impl Console {
    /// Returns a bar, hidden at first, for a transfer of `total` bytes.
    pub(crate) fn progress(self, label: &'static str, total: u64) -> TransferBar {
        let style = ProgressStyle::with_template(
            "toki: {msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
        );
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is well formed"))
            .with_message(label)
            .with_finish(ProgressFinish::AndClear);
        TransferBar { bar, is_enabled: self.is_chatty() }
    }
}

impl TransferBar {
    /// Records how many bytes are done, and shows the bar if the transfer has proved slow.
    pub(crate) fn set_position(&self, bytes: u64) {
        if self.is_enabled && self.bar.is_hidden() && self.bar.elapsed() > SHOW_AFTER {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(bytes);
    }
}
