//! Shows the progress of a wait: a bar for a slow transfer, and what a queued request waits behind.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use toki_model::RequestId;
use toki_wire::Blocker;

use super::Console;

const SHOW_AFTER: Duration = Duration::from_millis(300);
/// The least time between two lists of blockers, so that a long wait on a busy fleet stays readable.
const MIN_LIST_INTERVAL: Duration = Duration::from_secs(30);

/// The progress bar of one transfer, which appears only on a terminal. Dropping it clears it.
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

/// Chooses the lists of blockers that are worth printing: the first, and later ones that name
/// another request.
#[derive(Default)]
pub(crate) struct BlockerNotes {
    /// When the last list was printed, and its requests.
    last: Option<(Instant, Vec<RequestId>)>,
}

impl BlockerNotes {
    /// Returns the lines to print for this list, if any.
    pub(crate) fn lines(&mut self, blockers: &[Blocker]) -> Vec<String> {
        if let Some((at, printed)) = &self.last
            && (at.elapsed() < MIN_LIST_INTERVAL
                || blockers.iter().all(|blocker| printed.contains(&blocker.request)))
        {
            return Vec::new();
        }
        self.last = Some((Instant::now(), blockers.iter().map(|it| it.request.clone()).collect()));
        blockers.iter().map(|it| format!("waiting behind {}", describe_blocker(it))).collect()
    }
}

/// Describes a blocker, as in ``shop: `cargo test`, running for 3m 5s on big1 (req-…)``.
pub(crate) fn describe_blocker(blocker: &Blocker) -> String {
    let Blocker { request, project, command, worker, running_ms, .. } = blocker;
    let running = humantime::format_duration(Duration::from_secs(running_ms / 1000));
    format!("{project}: `{command}`, running for {running} on {worker} ({request})")
}
