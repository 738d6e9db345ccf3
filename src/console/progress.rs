//! A progress bar that appears only once a transfer has proved long, and only on a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::Console;

const LONG: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(crate) struct Progress {
    bar: ProgressBar,
    is_wanted: bool,
}

impl Console {
    pub(crate) fn progress(self, doing: &'static str, total: u64) -> Progress {
        let style = ProgressStyle::with_template(
            "toki: {msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
        );
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is well formed"))
            .with_message(doing)
            .with_finish(ProgressFinish::AndClear);
        Progress { bar, is_wanted: self.is_chatty() }
    }
}

impl Progress {
    pub(crate) fn reach(&self, bytes: u64) {
        if self.is_wanted && self.bar.is_hidden() && self.bar.elapsed() > LONG {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(bytes);
    }
}
