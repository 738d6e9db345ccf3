//! Handles Ctrl-C and SIGTERM: the first asks for a graceful stop, the second for an immediate one.
//! A closed terminal asks for a graceful stop too.

use toki_model::{Problem, Result};
use toki_run::CANCEL_GRACE;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// Tokens that are cancelled as signals arrive.
#[derive(Clone, Default)]
pub(crate) struct Signals {
    /// Cancelled by the first signal: stop gracefully.
    pub(crate) first: CancellationToken,
    /// Cancelled by the second signal: stop at once.
    pub(crate) second: CancellationToken,
}

impl Signals {
    /// Installs the handlers. Afterwards none of these signals ends the process by itself.
    pub(crate) fn catch() -> Result<Self> {
        #[cfg(unix)]
        let (interrupt, terminate) = {
            use tokio::signal::unix::{SignalKind, signal};
            (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
        };
        #[cfg(windows)]
        let (interrupt, terminate) =
            (tokio::signal::windows::ctrl_c(), tokio::signal::windows::ctrl_break());

        let (mut interrupt, mut terminate) =
            (interrupt.map_err(Problem::internal)?, terminate.map_err(Problem::internal)?);
        let signals = Self::default();
        cancel_on_hangup(signals.first.clone()).map_err(Problem::internal)?;
        let Self { first, second } = signals.clone();
        tokio::spawn(async move {
            for token in [first, second] {
                tokio::select! {
                    _ = interrupt.recv() => token.cancel(),
                    _ = terminate.recv() => token.cancel(),
                }
            }
        });
        Ok(signals)
    }

    /// Waits until cancelled requests have had time to stop, or a second signal has come.
    pub(crate) async fn given_up(&self) {
        self.first.cancelled().await;
        self.second.run_until_cancelled(sleep(CANCEL_GRACE)).await;
    }
}

/// Cancels `token` when the terminal closes, unless this process was started to outlive it.
///
/// That never counts as a second signal: both the shell and the system may report one closing.
fn cancel_on_hangup(token: CancellationToken) -> std::io::Result<()> {
    #[cfg(unix)]
    let mut hangup = match toki_contain::is_hangup_ignored() {
        true => return Ok(()),
        false => tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
    };
    #[cfg(windows)]
    let mut hangup = tokio::signal::windows::ctrl_close()?;
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            token.cancel();
        }
    });
    Ok(())
}
